import pytest
from synthetic import labelled_features

from everlearn import Learner


def test_accuracy_is_given_per_class_and_per_domain(caplog):
    inputs, labels = labelled_features(["a", "b"], each=2)
    learner = Learner().learn(inputs, labels)
    test = {"x": inputs, "label": ["a", "b", "b", "new"], "domain": ["p", "p", "q", "p"]}
    first, second, third, fourth = (answer.confidence for answer in learner.predict(inputs))
    assert len({int(10 * each) for each in (first, second, third, fourth)}) == 1
    assert learner.evaluate(test) == {
        "n": 4,
        "accuracy": 0.5,
        "calibration_error": pytest.approx((first + second + third + fourth) / 4 - 0.5),
        "per_class": {"a": 1, "b": 0.5, "new": 0},
        "per_domain": {"p": 1 / 3, "q": 1},
    }
    assert "never taught, so counted as wrong: new" in caplog.text


def test_labels_are_text_in_any_script(tmp_path):
    inputs, labels = labelled_features(["007", "7", "NA", "猫"], each=3)
    Learner().learn(inputs, labels).save(tmp_path)
    assert [p.label for p in Learner.load(tmp_path).predict(inputs)] == list(labels)


def test_classes_that_differ_only_in_case_can_be_accepted(caplog):
    Learner().learn(labelled_features(["dog"])).learn(
        labelled_features(["Dog"]), accept="look-alike-labels"
    )
    assert '"dog" and "Dog" differ only in case' in caplog.text


def test_composed_and_decomposed_accents_are_one_class():
    learner = Learner().learn(labelled_features(["caf\u00e9"]))
    assert learner.learn(labelled_features(["cafe\u0301"])).info()["classes"] == ["caf\u00e9"]
