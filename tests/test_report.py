import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from synthetic import coloured_images, labelled_features, scored_features

from everlearn import Learner, benchmark

HOSTILE = ["<script>alert(1)</script>", "$x^{$", "_東京\x1b"]
BROWSER = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)


def plots_of(page):
    """By title, the words in each plot."""
    found = re.findall(r'<img src="data:image/svg\+xml;base64,(.*?)" alt="(.*?)"', page.read_text())
    return {
        html.unescape(title): [
            text.text
            for text in ElementTree.fromstring(base64.b64decode(svg)).findall(".//{*}text")
        ]
        for svg, title in found
    }


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    labeller = Learner().learn(labelled_features(HOSTILE), name=HOSTILE[0])
    inputs, labels = labelled_features(HOSTILE, seed=1)
    labels[0] = HOSTILE[1]
    labeller.report(folder / "labels.html", {"x": inputs, "label": labels, "domain": [*"ab"] * 18})
    train, test = (
        dict(zip(("x", "score"), scored_features(40, seed=s), strict=True)) for s in (0, 1)
    )
    options = {"epochs": 1, "width": 8, "grades": 2, "shots": 8, "test_shots": 5}
    arguments = {"options": options, "sweep": {"memory_size": [3, 5]}, "out": folder / "run"}
    benchmark(train, test, scenario="grade", methods="magr,joint", seeds=2, **arguments)
    return folder


def test_a_scoring_report_has_the_measured_figures_and_the_worst_mistake(tmp_path):
    learner, (inputs, scores) = Learner().learn(scored_features(60)), scored_features(30, seed=1)
    scores[17] = 250
    learner.report(page := tmp_path / "page.html", (inputs, scores), plots=tmp_path / "plots")
    metrics, text = learner.evaluate(inputs, scores), page.read_text()
    assert f"<strong>{metrics['mae']:.3g}</strong>" in text
    assert f"<strong>{metrics['spearman']:.2f}</strong>" in text
    assert re.search(r"<td>250</td>.*<td>17</td></tr>", text.split("<tr>")[2])
    error = 250 - learner.predict(inputs)[17].score
    assert {"250 (1)", f"{error:.3g}"} < set(plots_of(page)["Error by range of score"])
    assert len(list((tmp_path / "plots").glob("*.svg"))) == len(plots_of(page)) == 3


def test_labels_stay_text_on_the_page_and_in_its_plots(pages):
    text, plots = (pages / "labels.html").read_text(), plots_of(pages / "labels.html")
    assert "<script" not in text
    assert html.escape(HOSTILE[0]) in text
    assert {HOSTILE[0], HOSTILE[1], r"_東京\x1b", "92%"} < set(plots["Accuracy by class"])
    assert {"11", "1", "12"} < set(plots["What it took for what"])
    assert {"a", "94%", "b", "100%"} < set(plots["Accuracy by domain"])


def test_pictures_of_inputs_appear_only_on_request(vit, tmp_path):
    images, labels = coloured_images(["red", "blue"])
    learner = Learner(encoder=vit).learn(images, labels)
    for wanted in (False, True):
        learner.report(page := tmp_path / "page.html", (images, labels[::-1]), thumbnails=wanted)
        assert page.read_text().count("data:image/jpeg") == 8 * wanted


def test_a_benchmark_writes_its_page_and_the_command_writes_the_same(pages, everlearn, tmp_path):
    everlearn("report", pages / "run", "--output", tmp_path / "again.html")
    text, plots = (tmp_path / "again.html").read_text(), plots_of(tmp_path / "again.html")
    assert text == (pages / "run/report.html").read_text()
    figure = json.loads((pages / "run/results.json").read_text())["methods"]["joint"]["rho_avg"]
    assert f"{figure['mean']:.3f} ± {figure['std']:.3f}" in text
    assert {"Over the lessons", "Against time", "Against bytes stored", "By memory_size"} < {*plots}
    assert {"Forgetting of magr:memory_size=3", "Scores of joint"} < {*plots}
    assert "remembered" in plots["Features of magr:memory_size=3"]
    assert "remembered" not in plots["Features of joint"]
    assert len(list((pages / "run/plots").iterdir())) == len(plots)


def test_what_cannot_be_reported_on_is_named(pages, everlearn, tmp_path):
    assert "neither a model nor" in everlearn("report", tmp_path, status=2).err
    run = shutil.copytree(pages / "run", tmp_path / "run")
    (run / "matrices.csv").write_text("method\nedited\n")
    assert "they were changed" in everlearn("report", run, status=2).err


def test_a_report_without_data_shows_the_lessons(everlearn, tmp_path):
    Learner(options={"separate": "sample"}).learn(np.eye(3), [1.0, 2, 4], name="day one").save(
        tmp_path / "model"
    )
    everlearn("report", tmp_path / "model", "--output", tmp_path / "page.html")
    assert re.search("<td>day one</td>.*scores 1 to 4", (tmp_path / "page.html").read_text())


@pytest.mark.skipif(not BROWSER, reason="neither chromium nor google-chrome is installed")
def test_in_a_browser_every_plot_loads_and_nothing_overflows(pages, tmp_path):
    frames = "".join(
        f'<iframe style="width: {width}px" srcdoc="{html.escape((pages / name).read_text())}">'
        "</iframe>"
        for name in ("labels.html", "run/report.html")
        for width in (360, 1280)
    )
    script = """onload = () => document.body.textContent = JSON.stringify(
        [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => [
            page.documentElement.scrollWidth <= page.documentElement.clientWidth,
            page.images.length > 3 && [...page.images].every(image => image.naturalWidth > 0),
            page.scripts.length == 0]))"""
    (host := tmp_path / "host.html").write_text(
        f"<meta charset=utf-8>{frames}<script>{script}</script>"
    )
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", *quiet]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.check_output([BROWSER, *flags, "--dump-dom", host.as_uri()], timeout=120)
    assert json.loads(re.search(rb"<body>(.*)</body>", shown)[1]) == [[True] * 3] * 4
