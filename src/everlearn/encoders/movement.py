"""Descriptors of how a sequence moves. They need no unit, and so nothing fitted to the data."""

import torch
from torch import Tensor
from torch.nn import functional

from everlearn.encoders.random_features import Fixed, Sketch, gaussian, uniform
from everlearn.encoders.sequence import Padded, neighbours, smoothed

_STEPS = 128
_POSITIONS, _RATES = (0.05, 0.25, 0.5, 0.75, 0.95), (0.1, 0.5, 0.9)
_MOST_QUANTILES, _WAVES, _KERNELS = 256, 384, 384
_BANDWIDTHS = 0.15, 0.6
_DILATIONS, _TAPS, _CHANNELS_IN_A_KERNEL = (1, 2, 4, 8), 9, 3


class Movement(Fixed):
    """From sequences (n, steps, channels) to (n, sum(parts)).

    The parts are quantiles of position, speed and acceleration; random Fourier features of those,
    which stand for a Gaussian kernel (Rahimi and Recht, 2007); and random convolutions, as in
    ROCKET (Dempster et al., 2020).
    """

    KERNEL_PARTS = 2

    def __init__(self, channels: int, coordinates: int | None, with_ends: bool = False) -> None:
        """Each joint of a skeleton has `coordinates` channels, and up to three are its place.

        `with_ends` puts a part before the others: the posture at the two ends, less the mean one.
        Nothing else tells sitting down and getting up from getting up and sitting down.
        """
        super().__init__()
        self._coordinates, self.with_ends = coordinates, with_ends
        kept = channels // coordinates * min(coordinates, 3) if coordinates else channels
        counts = [kept * len(shares) for shares in (_POSITIONS, _RATES, _RATES)]
        self.sketches = torch.nn.ModuleList(
            Sketch(2 * i, n, _MOST_QUANTILES) for i, n in enumerate(counts)
        )
        random = [*(min(count, _MOST_QUANTILES) for count in counts), 2 * _WAVES, 2 * _KERNELS]
        self.parts, self.random_width = [channels, *random] if with_ends else random, sum(random)
        narrowest, widest = _BANDWIDTHS
        bandwidths = narrowest * (widest / narrowest) ** torch.linspace(0, 1, _WAVES)
        self.waves = self.constant("waves", gaussian(10, sum(counts), _WAVES) / bandwidths)
        ranks = uniform(11, kept, _KERNELS).argsort(dim=0, stable=True)
        mixes = gaussian(12, kept, _KERNELS) * (
            ranks <= torch.arange(_KERNELS) % _CHANNELS_IN_A_KERNEL
        )
        taps = gaussian(13, _TAPS, _KERNELS).T
        self.mixes = self.constant("mixes", functional.normalize(mixes, dim=0).T)
        self.taps = self.constant("taps", functional.normalize(taps - taps.mean(1, keepdim=True)))
        self.levels = self.constant("levels", 2 * uniform(14, _KERNELS, 1) - 1)

    def forward(self, batch: Padded) -> Tensor:
        places = self._skeleton(batch) if self._coordinates else batch.steps
        centred = places - batch.mean(places)
        # Against rounding noise in a channel that stands still.
        spreads = batch.mean(centred.square()).sqrt() + 1e-6 * batch.mean(places.abs()) + 1e-30
        standard = centred / spreads
        quantiles = _quantiles(places, batch)
        shape = quantiles if self._coordinates else _quantiles(standard, batch)
        phases = torch.cat(shape, dim=1) @ self.waves
        sketched = [sketch(each) for sketch, each in zip(self.sketches, quantiles, strict=True)]
        convolved = self._convolved(batch.resampled(standard, _STEPS))
        ends = [_ends(batch)] if self.with_ends else []
        return torch.cat([*ends, *sketched, phases.cos(), phases.sin(), *convolved], 1)

    def extra_repr(self) -> str:
        """A benchmark tells its cached inputs apart by this."""
        return f"coordinates={self._coordinates}, with_ends={self.with_ends}"

    def _skeleton(self, batch: Padded) -> Tensor:
        """Centred in each frame and scaled to its own size, so that the camera's place is lost."""
        joints = batch.steps.unflatten(2, (-1, self._coordinates))[..., :3]
        joints = joints - joints.mean(2, keepdim=True)
        sizes = batch.mean(joints.square().sum(3).mean(2, keepdim=True)).sqrt()
        return joints.flatten(2) / (sizes + 1e-30)

    def _convolved(self, standard: Tensor) -> list[Tensor]:
        """Each kernel's share of the time above its level, softly counted, and its peak."""
        signals = (self.mixes @ standard.mT).chunk(len(_DILATIONS), dim=1)
        groups = zip(signals, self.taps.chunk(len(_DILATIONS)), _DILATIONS, strict=True)
        responses = torch.cat(
            [
                functional.conv1d(
                    signal, taps[:, None], None, 1, step * (_TAPS // 2), step, len(taps)
                )
                for signal, taps, step in groups
            ],
            dim=1,
        )
        return [(8 * (responses - self.levels)).sigmoid().mean(2), responses.amax(2)]


def _ends(batch: Padded) -> Tensor:
    steps = batch.steps
    return ((steps[:, 0] + steps[:, -1]) / 2 - batch.mean(steps)[:, 0]).float()


def _quantiles(places: Tensor, batch: Padded) -> list[Tensor]:
    """Of position, and of the fourth roots of speed and acceleration, after light smoothing."""
    smooth = smoothed(places)
    before, after = neighbours(smooth)
    is_followed = torch.cat([batch.real[:, 1:], torch.zeros_like(batch.real[:, :1])], dim=1) > 0
    after = torch.where(is_followed, after, smooth)
    rates = (after - before) / 2, after - 2 * smooth + before
    signals = smooth, *(rate.abs().sqrt().sqrt() for rate in rates)
    return [
        batch.resampled(signal, _STEPS)
        .mT.sort(dim=2)
        .values[..., [round(s * (_STEPS - 1)) for s in shares]]
        .flatten(1)
        for signal, shares in zip(signals, (_POSITIONS, _RATES, _RATES), strict=True)
    ]
