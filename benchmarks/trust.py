"""How right `keep` is on the real data sets, and how truthful about itself.

python benchmarks/trust.py DATA CACHE [TRIAL ...]

Each picture is encoded once, and its features are kept in the folder CACHE.
"""

import argparse
import csv
import hashlib
import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import binom, spearmanr
from sklearn.datasets import make_friedman1, make_moons
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.model_selection import GroupKFold

from everlearn import EverlearnClassifier, EverlearnRegressor, Learner, tune
from everlearn.data.sample import Sample
from everlearn.encoders.encoder import Encoder
from everlearn.encoders.readers import PixelReader
from everlearn.report.verdicts import verdict

TRIALS: dict[str, Callable[[Path], None]] = {}
Rows = dict[str, np.ndarray]


def trial(function: Callable[[Path], None]) -> Callable[[Path], None]:
    TRIALS[function.__name__] = function
    return function


def remember_features(folder: Path) -> None:
    plain = Encoder.stem

    def stem(self: Encoder, batch: torch.Tensor, augment: bool = False) -> torch.Tensor:
        if not (len(self.backbone) and self.options.descriptors):
            return plain(self, batch, augment)
        maker = (
            f"{self.fingerprint} {self.options.descriptor_version} {self.options.adapt}".encode()
        )
        files = [
            folder / f"{hashlib.sha256(maker + x.numpy().tobytes()).hexdigest()}.npy" for x in batch
        ]
        if new := [row for row, file in enumerate(files) if not file.exists()]:
            for row, features in zip(new, plain(self, batch[new]), strict=True):
                np.save(files[row], features.cpu().numpy())
        return torch.from_numpy(np.stack([np.load(file) for file in files]))

    def read(self: PixelReader, sample: Sample, decode: Any = PixelReader.read) -> torch.Tensor:
        if (key := (sample.content, self.canvas)) not in pictures:
            pictures[key] = decode(self, sample)
        return pictures[key]

    pictures: dict[Any, torch.Tensor] = {}
    folder.mkdir(parents=True, exist_ok=True)
    Encoder.stem, PixelReader.read = stem, read


@contextmanager
def warnings_given() -> Iterator[list[logging.LogRecord]]:
    handler, logger = BufferingHandler(10**6), logging.getLogger("everlearn")
    logger.addHandler(handler)
    yield handler.buffer
    logger.removeHandler(handler)


def rows_of(*places: Path) -> Rows:
    """Of tables with paths, or of domain/class/file folders."""
    found: list[dict[str, Any]] = []
    for place in places:
        if place.is_dir():
            files = sorted(place.glob("*/*/*"))
            found += [{"x": str(f), "label": f.parent.name, "domain": f.parts[-3]} for f in files]
        else:
            with place.open() as file:
                found += [
                    row | {"x": str(place.parent / row["path"])} for row in csv.DictReader(file)
                ]
    return {
        key: np.array([row[key] for row in found], float if key == "score" else object)
        for key in found[0]
    }


def some(rows: Rows, chosen: Any) -> Rows:
    return {key: column[chosen] for key, column in rows.items()}


def show(name: str, figures: dict[str, Any]) -> None:
    texts = (f"{k} {v:.3f}" if isinstance(v, float) else f"{k} {v}" for k, v in figures.items())
    print(f"{name}: {', '.join(texts)}", flush=True)


def spread(values: Any) -> str:
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def against_the_test_rows(name: str, train: Path, test: Path, **options: Any) -> None:
    with warnings_given() as warnings:
        learner = Learner(options=options).learn(train)
    found = learner.evaluate(test)
    if shares := found.pop("per_class", None):
        found["mean over classes"] = float(np.mean([*shares.values()]))
    found["unfamiliar"] = float(np.mean([row.unfamiliar for row in learner.predict(test)]))
    print(f"{name}: {verdict(learner.info())}")
    show(f"{name}, test rows", {key: found[key] for key in found if key != "per_domain"})
    print(f"{name}: {learner.info()['bytes'] / 1e6:.0f} MB, {len(warnings)} warnings")
    for warning in warnings[:4]:
        print(" ", warning.getMessage())


for _name in ("tiles", "leaves", "rehab", "diving"):
    TRIALS[_name] = lambda data, name=_name: against_the_test_rows(
        name, data / name / "train.csv", data / name / "test.csv"
    )


@trial
def twins(data: Path) -> None:
    """With no subjects named."""
    for name, table in (("tiles", "tiles/train.csv"), ("push-up poses", "pushups/poses.csv")):
        rows = rows_of(data / table)
        learner = Learner().learn({key: rows[key] for key in ("x", "label")})
        own = learner.info()["held_out"]
        show(f"{name}, own figure", {key: own[key] for key in ("accuracy", "subjects")})
        if name == "tiles":
            found = learner.evaluate(data / "tiles/test.csv")
            show("tiles, test rows", {key: found[key] for key in ("accuracy", "calibration_error")})


@trial
def asking(data: Path) -> None:
    learner, test = Learner().learn(data / "tiles/train.csv"), rows_of(data / "tiles/test.csv")
    defects = int((test["label"] != "free").sum())
    for misses in (0.999, 0.1, 0.05):
        learner.set(passing="free", misses=misses)
        found = learner.evaluate(test)
        show(f"asked for {misses}, foreseen", learner.info()["held_out"]["asking"])
        figures = {key: found[key] for key in ("missed", "asked", "held_back")}
        interval = np.divide(binom.interval(0.95, defects, misses), defects).round(3)
        show(f"  on {defects} test defects", figures | {"binomial interval": interval})


@trial
def pacs(data: Path) -> None:
    against_the_test_rows("pacs", data / "pacs/train", data / "pacs/test")


@trial
def digits(data: Path) -> None:
    for options in ({"size": 56}, {}):
        against_the_test_rows(
            f"digits {options}", data / "digits/train", data / "digits/test", **options
        )


@trial
def review(data: Path) -> None:
    """From 25 random labels to 200, chosen 25 at a time among 800 training pictures."""

    def curve(pool: Rows, test: Rows, options: dict[str, Any], by_review: bool) -> list[float]:
        learner, left, accuracies = Learner(options=options), [*pool["x"]], []
        labels = dict(zip(pool["x"], pool["label"], strict=True))
        for _ in counts:
            if by_review and accuracies:
                left = [row["input"] for row in learner.predict_rows(left, review=True)]
            chosen, left = left[:25], left[25:]
            learner.learn(chosen, [labels[path] for path in chosen])
            accuracies.append(learner.evaluate(test)["accuracy"])
        return accuracies

    counts = np.arange(25, 201, 25)
    for name, options in (("pacs", {}), ("digits", {"size": 56})):
        train, test = rows_of(data / name / "train"), rows_of(data / name / "test")
        orders = (np.random.default_rng(seed).permutation(len(train["x"])) for seed in range(5))
        pools = [some(train, order[:800]) for order in orders]
        chance, chosen = (
            np.array([curve(pool, test, options, by) for pool in pools]) for by in (False, True)
        )
        for column, count in enumerate(counts):
            show(
                f"{name}, {count} labels",
                {"random": spread(chance[:, column]), "review": spread(chosen[:, column])},
            )
        for column in (3, -1):
            needed = [
                int(counts[own >= goal][0]) if own.max() >= goal else "more"
                for own, goal in zip(chosen, chance[:, column], strict=True)
            ]
            show(name, {f"labels that match {counts[column]} random ones, by seed": needed})


@trial
def resnet_on_leaves(data: Path) -> None:
    options = {"depth": "all", "epochs": 6, "batch_size": 16, "smallest_crop": 0.9, "flip": True}
    options |= {"learning_rate": 1e-3, "pretrained_rate": 2e-4}
    learner = Learner("score", "finetune", "timm/resnet18.a1_in1k", options=options)
    show(
        "ResNet-18 on leaves",
        learner.learn(data / "leaves/train.csv").evaluate(data / "leaves/test.csv"),
    )


@trial
def tuned_on_tiles(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        show("tiles, by tune's own test", tune(folder, data / "tiles/train.csv"))
        learner = Learner(encoder=folder).learn(data / "tiles/train.csv")
        show("tiles, tuned, own figure", learner.info()["held_out"])
        show("tiles, tuned, test rows", learner.evaluate(data / "tiles/test.csv"))


def cross_validated(rows: Rows, groups: Any, seed: int, folds: int = 5) -> np.ndarray:
    """Each row's prediction from a model that was taught the other folds."""
    predictions = np.empty(len(groups), object)
    for train, test in GroupKFold(folds, shuffle=True, random_state=seed).split(
        groups, groups=groups
    ):
        predictions[test] = Learner().learn(some(rows, train)).predict(some(rows, test))
    return predictions


def scores_in_folds(name: str, rows: Rows, groups: Any, seeds: int, folds: int) -> None:
    figures, true = [], rows["score"]
    for seed in range(seeds):
        predictions = cross_validated(rows, groups, seed, folds)
        score, low, high = np.array([(p.score, p.low, p.high) for p in predictions]).T
        figures.append(
            (
                spearmanr(score, true)[0],
                np.abs(score - true).mean(),
                np.mean((low <= true) & (true <= high)),
            )
        )
    show(
        name,
        dict(zip(("spearman", "mae", "coverage"), map(spread, np.transpose(figures)), strict=True)),
    )


@trial
def rehab_folds(data: Path) -> None:
    rows = rows_of(data / "rehab/train.csv", data / "rehab/test.csv")
    scores_in_folds("all of rehab, 5 folds by subject", rows, rows["subject"], seeds=3, folds=5)


@trial
def diving_folds(data: Path) -> None:
    rows = rows_of(data / "diving/train.csv")
    scores_in_folds("training dives, 10 folds", rows, np.arange(len(rows["x"])), seeds=2, folds=10)


@trial
def pushups(data: Path) -> None:
    rows = rows_of(data / "pushups/poses.csv")
    by_clip = {key: rows[key] for key in ("x", "label")}
    for name, taught, groups in (("scene", rows, rows["subject"]), ("clip", by_clip, rows["x"])):
        runs = (cross_validated(taught, groups, seed) for seed in range(3))
        accuracies = [np.mean([p.label for p in run] == rows["label"]) for run in runs]
        own = Learner().learn(taught).info()["held_out"]["accuracy"]
        show(f"push-up poses by {name}", {"5 folds": spread(accuracies), "own figure": own})


def shots_of(rows: Rows, classes: Any, count: int | None, random: np.random.Generator) -> Rows:
    chosen = [random.permutation(np.flatnonzero(rows["label"] == name))[:count] for name in classes]
    return some(rows, np.concatenate(chosen))


@trial
def unfamiliar(data: Path) -> None:
    train, test = rows_of(data / "pacs/train"), rows_of(data / "pacs/test")
    sources = {"photos": some(train, train["domain"] == "photo"), "all domains": train}
    for (source, rows), count in product(sources.items(), (5, 20, None)):
        shares: dict[str, list[float]] = {}
        for seed in range(20 if count else 5):
            random = np.random.default_rng(seed)
            classes = random.permutation(np.unique(rows["label"]))[:4]
            learner = Learner().learn(shots_of(rows, classes, count, random))
            flagged = np.array([answer.unfamiliar for answer in learner.predict(test)])
            for domain, known in product(np.unique(test["domain"]), (False, True)):
                chosen = (test["domain"] == domain) & (np.isin(test["label"], classes) == known)
                shares.setdefault(f"{domain} {'known' if known else 'untaught'}", []).append(
                    flagged[chosen].mean()
                )
        show(
            f"flagged, {count or 'all'} per class from {source}",
            {key: spread(each) for key, each in shares.items()},
        )


@trial
def one_image(data: Path) -> None:
    train, test = (rows_of(data / "pacs" / split) for split in ("train", "test"))
    train, test = (some(rows, rows["domain"] == "photo") for rows in (train, test))
    figures: dict[str, list[float]] = {"keep": [], "nearest mean": []}
    for seed in range(10):
        lesson = shots_of(train, np.unique(train["label"]), 1, np.random.default_rng(seed))
        learner = Learner().learn(lesson)
        figures["keep"].append(learner.evaluate(test)["accuracy"])
        known, new = (main_features(learner, rows) for rows in (lesson, test))
        figures["nearest mean"].append(
            np.mean(lesson["label"][(new @ known.T).argmax(1)] == test["label"])
        )
    show("pacs photos, one per class", {key: spread(each) for key, each in figures.items()})


def main_features(learner: Learner, rows: Rows) -> np.ndarray:
    encoder = learner._model.encoder
    pictures = torch.stack([encoder.reader.read(Sample("", "", Path(name))) for name in rows["x"]])
    main = learner._model.additive.layout.main
    return torch.nn.functional.normalize(encoder.stem(pictures)[:, main]).numpy()


@trial
def swapped(data: Path) -> None:
    rows, figures = rows_of(data / "pacs/train"), []
    names, classes = np.unique(rows["label"], return_inverse=True)
    for seed in range(3):
        random = np.random.default_rng(seed)
        is_swapped = random.permutation(len(classes)) < 0.05 * len(classes)
        labels = names[
            (classes + is_swapped * random.integers(1, len(names), len(classes))) % len(names)
        ]
        with warnings_given() as warnings:
            Learner().learn(rows | {"label": labels})
        suspects = {warning.getMessage().partition(": the label is")[0] for warning in warnings}
        real = len(suspects.intersection(rows["x"][is_swapped]))
        figures.append((real / is_swapped.sum(), real / len(suspects)))
    show(
        "pacs, 5% swapped",
        dict(zip(("found", "real"), map(spread, np.transpose(figures)), strict=True)),
    )


@trial
def few_samples(_: Path) -> None:
    for count in (3, 10, 20):
        covered = []
        for seed in range(100):
            random = np.random.default_rng(seed)
            x = random.normal(size=(count + 100, 6))
            y = x @ random.normal(size=6) + random.normal(size=len(x))
            covered.append(
                Learner().learn(x[:count], y[:count]).evaluate(x[count:], y[count:])["coverage"]
            )
        show(f"{count} synthetic samples", {"coverage": spread(covered)})


@trial
def tables(_: Path) -> None:
    moons = [make_moons(1500, noise=0.15, random_state=seed) for seed in range(5)]
    friedman = [make_friedman1(1500, 65, noise=1, random_state=seed) for seed in range(5)]
    for name, sets, models in (
        ("two moons", moons, (EverlearnClassifier, RandomForestClassifier(random_state=0))),
        ("friedman1", friedman, (EverlearnRegressor, HistGradientBoostingRegressor())),
    ):
        ours, rival = models
        named = {"keep": ours(), "products": ours(options={"products": True}), "trees": rival}
        scores = {
            key: [m.fit(x[:500], y[:500]).score(x[500:], y[500:]) for x, y in sets]
            for key, m in named.items()
        }
        show(f"{name}, synthetic, 500 rows", {key: spread(each) for key, each in scores.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("trials", nargs="*", help=f"of {', '.join(TRIALS)}; default: all")
    arguments = parser.parse_args()
    remember_features(arguments.cache)
    logging.getLogger("everlearn").addHandler(logging.NullHandler())
    for chosen in arguments.trials or TRIALS:
        TRIALS[chosen](arguments.data)
