"""The demo runs on real data, so its figures double as quality floors."""

import re


def last_row(text, name):
    """After the last lesson: finetune, the paper's and keep on the first lesson, then on all."""
    row = [line for line in text.splitlines() if line.strip().startswith(name)][-1]
    figures = [int(cell) for cell in re.findall(r"\d+", row)[-6:]]
    return figures[:3], figures[3:]


def test_icon_and_keep_hold_the_digits_that_fine_tuning_forgets(everlearn, tmp_path):
    text = everlearn("demo", "label", "--output", tmp_path / "demo.html").out
    (plain_first, icon_first, keep_first), (plain, icon, keep) = last_row(text, "digits")
    assert min(icon_first, keep_first) >= 75 > 40 >= plain_first
    assert icon >= max(80, plain + 20)
    assert keep >= 95
    assert (tmp_path / "demo.html").read_text().count("<figure>") == 2


def test_magr_and_keep_hold_the_grades_that_fine_tuning_forgets(everlearn, tmp_path):
    text = everlearn("demo", "score", "--output", tmp_path / "demo.html").out
    (plain_first, *guarded_first), (plain, *guarded) = last_row(text, "scores")
    assert max(guarded_first) < 0.7 * plain_first
    assert max(guarded) < 0.75 * plain
