"""The demo runs on real data, so its figures double as quality floors."""

import re


def last_row(text, name):
    """After the last lesson: finetune and ours on the first lesson's rows, then on all rows."""
    row = [line for line in text.splitlines() if line.strip().startswith(name)][-1]
    return [int(cell) for cell in re.findall(r"\d+", row)[-4:]]


def test_icon_keeps_the_digits_that_fine_tuning_forgets(everlearn):
    plain_first, icon_first, plain_all, icon_all = last_row(
        everlearn("demo", "label").out, "digits"
    )
    assert icon_first >= 75 > 40 >= plain_first
    assert icon_all >= max(80, plain_all + 20)


def test_magr_keeps_the_grades_that_fine_tuning_forgets(everlearn):
    text = everlearn("demo", "score").out
    plain_first, magr_first, plain_all, magr_all = last_row(text, "scores")
    assert magr_first < 0.7 * plain_first
    assert magr_all < 0.75 * plain_all
    assert float(text.partition(", magr ")[2].split()[0]) > 0.55
