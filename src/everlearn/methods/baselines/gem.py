"""Gradient episodic memory (Lopez-Paz and Ranzato, 2017): no step may harm an earlier lesson."""

import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from everlearn.methods.baselines.options import GemOptions
from everlearn.methods.baselines.replay import Replay
from everlearn.tasks.base import Head


def project_gradient(gradient: Tensor, earlier: Tensor) -> Tensor:
    """The vector nearest to `gradient` whose dot product with no row of `earlier` is negative."""
    overlaps = (earlier @ gradient).cpu().double()
    if not (overlaps < 0).any() or not overlaps.isfinite().all():
        return gradient
    # The dual, min |gradient + v @ earlier| over v >= 0, in a basis with one axis per lesson.
    squares, axes = torch.linalg.eigh((earlier @ earlier.T).cpu().double())
    kept = squares > 1e-7 * squares[-1]
    lengths, axes = squares[kept].sqrt(), axes[:, kept]
    multipliers, _ = nnls((axes * lengths).T.numpy(), (-overlaps @ axes / lengths).numpy())
    return gradient + torch.from_numpy(multipliers).to(earlier.dtype).to(earlier.device) @ earlier


class Gem(Replay[GemOptions, Head]):
    def before_step(self) -> None:
        if not len(self.memory):
            return
        weights = [weight for weight in self.parameters() if weight.grad is not None]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        numbers, flat = self.memory.lesson_numbers, nn.utils.parameters_to_vector
        losses = (
            self.replay_loss(self.memory.at(torch.where(numbers == number)[0]))
            for number in numbers.unique()
        )
        earlier = torch.stack([flat(torch.autograd.grad(loss, weights)) for loss in losses])
        nn.utils.vector_to_parameters(project_gradient(flat(gradients), earlier), gradients)
