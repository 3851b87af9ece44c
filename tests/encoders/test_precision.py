import pytest
import torch
from rig import Rig
from synthetic import answers, close_to, coloured_images

from everlearn import Learner

LESSON = coloured_images(["red", "blue"])


def test_bfloat16_gives_nearly_the_features_and_gradients_of_float32(vit):
    def feature_and_gradient(bfloat16):
        rig = Rig("finetune", LESSON, encoder=vit, bfloat16=bfloat16, learning_rate=1e-12)
        features = rig.encoder(rig.inputs(LESSON[0]))
        gradients = torch.autograd.grad(features[:, 0].sum(), rig.encoder.trainable().values())
        return features.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    exact, reduced = feature_and_gradient("never"), feature_and_gradient("always")
    if torch.equal(exact[0], reduced[0]):
        pytest.skip("this processor has no bfloat16")
    for wanted, found in zip(exact, reduced, strict=True):
        assert (found - wanted).norm() < 0.05 * wanted.norm()


def test_in_bfloat16_an_answer_is_still_its_own_and_the_lesson_says_how_it_was_made(vit):
    learner = Learner(encoder=vit, options={"bfloat16": "always"}).learn(LESSON)
    alone = [answers(learner, LESSON[0][[i]])[0] for i in range(len(LESSON[0]))]
    assert alone == [close_to(answer, 1e-7) for answer in answers(learner, LESSON[0])]
    has_it = torch.cpu.get_capabilities().get("avx512_bf16") or torch.cuda.is_available()
    assert learner.info()["lessons"][0]["arithmetic"].startswith("bf" if has_it else "float32")
