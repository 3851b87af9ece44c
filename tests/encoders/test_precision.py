import pytest
import torch
from rig import Rig
from synthetic import coloured_images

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
