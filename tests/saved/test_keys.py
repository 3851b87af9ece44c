"""The keys of saved tensors. Lines of `keys.txt` change only with a new format and a migration."""

from pathlib import Path

import pytest
import safetensors.torch
import torch
from synthetic import answers, coloured_images, labelled_features, scored_features

from everlearn import Learner
from everlearn.methods.magr.projector import Projector
from everlearn.methods.registry import METHODS
from everlearn.store.tensors import Stored

PINNED = Path(__file__).with_name("keys.txt")


def taught(method, task, vit):
    options = {"epochs": 1, "projections": 4}
    known = METHODS[method].options[task].model_fields
    options = {key: value for key, value in options.items() if key in known}
    if method == "keep" and task == "label":  # so that both kinds of entry are pinned
        options["separate"] = "sample"
    if "prompt_length" in known or method == "inflora":
        return Learner(task, method, vit, options=options).learn(coloured_images(["red"]))
    lesson = scored_features(10) if task == "score" else labelled_features(["a"], each=10)
    return Learner(task, method, options=options).learn(lesson)


def test_every_method_saves_under_its_pinned_keys_and_declares_them(vit, tmp_path):
    found = set()
    for name, method in METHODS.items():
        for task in method.options:
            learner = taught(name, task, vit)
            learner.save(tmp_path, overwrite=True)
            for state in tmp_path.glob("*.safetensors"):
                found |= set(safetensors.torch.load_file(state))
            for module in learner._model.method.modules():
                if isinstance(module, Stored):
                    used = {path.partition(".")[0] for path in module.state_dict()}
                    assert used - {"backbone"} <= set(module.declarations), type(module)
    assert sorted(found) == PINNED.read_text().split()


def test_renaming_an_attribute_breaks_no_saved_model(tmp_path, monkeypatch):
    inputs, scores = scored_features(8)
    learner = Learner(method="magr", options={"epochs": 1}).learn(inputs, scores)
    learner.save(tmp_path)

    def renamed(self, *arguments, original=Projector.__init__):
        original(self, *arguments)
        self.expansion = self._modules.pop("first")

    monkeypatch.setattr(Projector, "__init__", renamed)
    with pytest.raises(ValueError, match="does not fit its weights"):
        Learner.load(tmp_path)
    monkeypatch.setitem(Projector.declarations, "expansion", Projector.declarations["first"])
    reopened = Learner.load(tmp_path)
    assert answers(reopened, inputs) == answers(learner, inputs)
    assert torch.equal(
        reopened._model.method.projector.expansion.weight,
        learner._model.method.projector.first.weight,
    )
