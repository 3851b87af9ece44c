"""The baselines' options. They stand apart so that listing them needs no torch.

docs/results.md says how the defaults were chosen.
"""

from pydantic import Field

from everlearn.methods.options import LabelTraining, ScoreTraining
from everlearn.runtime.options import Options


class _Masked(LabelTraining):
    mask: bool = True
    """Leave classes that the lesson lacks out of its cross-entropy."""


class EwcOptions(Options):
    ewc_weight: float = Field(1e5, ge=0)
    """Weight of the penalty on moving important weights."""
    fisher_decay: float = Field(1.0, ge=0, le=1)
    """Share of the earlier importance that each lesson keeps."""
    fisher_samples: int = Field(100, ge=1)
    """Samples per lesson on which importance is measured."""
    fisher_batch: int = Field(1, ge=1)
    """How many of them share a pass. More are quicker, and add noise but no bias."""


class SiOptions(Options):
    si_weight: float = Field(1e4, ge=0)
    """Weight of the penalty on moving important weights (c)."""
    si_damping: float = Field(0.1, gt=0)
    """Bounds the importance of weights that barely moved (xi)."""


class LwfOptions(Options):
    distillation_weight: float = Field(1.0, ge=0)
    """Weight of the loss that holds outputs to the previous model's."""


class ReplayOptions(Options):
    memory_size: int = Field(10, ge=1)
    """Samples stored per lesson."""
    replay_size: int = Field(3, ge=1)
    """Stored samples replayed per step."""


class MerOptions(ReplayOptions):
    inner_steps: int = Field(1, ge=1)
    """Steps on each batch, each with a fresh replay draw (s)."""
    within_rate: float = Field(1.0, gt=0, le=1)
    """Share of each step that is kept (beta)."""
    across_rate: float = Field(1.0, gt=0, le=1)
    """Share of a batch's steps together that is kept (gamma)."""


class DerppOptions(ReplayOptions):
    output_weight: float = Field(1.0, ge=0)
    """Weight of the loss on stored outputs (alpha)."""
    replay_weight: float = Field(1.0, ge=0)
    """Weight of the loss on stored targets (beta)."""


class SlcaOptions(Options):
    encoder_slowdown: float = Field(0.01, ge=0)
    """Multiplies the encoder's rates from the second lesson on."""
    rank: int = Field(8, ge=1)
    """Directions that each Gaussian's covariance keeps, beside a diagonal."""
    alignment_passes: int = Field(5, ge=0)
    """Passes over synthetic features after each lesson."""
    alignment_samples: int = Field(256, ge=1)
    """Synthetic features per Gaussian and pass."""


class EwcScore(EwcOptions, ScoreTraining): ...


class EwcLabel(EwcOptions, _Masked):
    fisher_batch: int = Field(12, ge=1)
    """How many of them share a pass. More are quicker, and add noise but no bias."""
    ewc_weight: float = Field(10.0, ge=0)
    """Weight of the penalty on moving important weights."""


class SiScore(SiOptions, ScoreTraining): ...


class SiLabel(SiOptions, _Masked):
    si_weight: float = Field(2500.0, ge=0)
    """Weight of the penalty on moving important weights (c)."""


class LwfScore(LwfOptions, ScoreTraining): ...


class LwfLabel(LwfOptions, _Masked):
    distillation_weight: float = Field(0.3, ge=0)
    """Weight of the loss that holds outputs to the previous model's."""
    temperature: float = Field(2.0, gt=0)
    """Softens both models' probabilities (tau)."""


class MerScore(MerOptions, ScoreTraining):
    replay_size: int = Field(10, ge=1)
    """Stored samples replayed per step."""


class FeatureMerOptions(MerOptions, ScoreTraining):
    encoder_slowdown: float = Field(0.1, ge=0)
    """Multiplies the encoder's rates from the second lesson on."""


class MerLabel(MerOptions, LabelTraining):
    replay_size: int = Field(24, ge=1)
    """Stored samples replayed per step."""


class DerppScore(DerppOptions, ScoreTraining): ...


class DerppLabel(DerppOptions, LabelTraining):
    replay_size: int = Field(24, ge=1)
    """Stored samples replayed per step."""


class SlcaScore(SlcaOptions, ScoreTraining):
    learning_rate: float = Field(3e-4, gt=0)
    """Adam's rate for the head, adapters and built-in network."""
    encoder_slowdown: float = Field(0.1, ge=0)
    """Multiplies the encoder's rates from the second lesson on."""
    rank: int = Field(32, ge=1)
    """Directions that each Gaussian's covariance keeps, beside a diagonal."""


class SlcaLabel(SlcaOptions, _Masked): ...


class GemOptions(ScoreTraining):
    memory_size: int = Field(10, ge=1)
    """Samples stored per lesson."""


class TopicOptions(ReplayOptions, ScoreTraining):
    anchor_weight: float = Field(1.0, ge=0)
    """Weight of the loss that holds stored samples' features in place."""


class NcFscilOptions(ReplayOptions, ScoreTraining):
    vertices: int = Field(5, ge=2, le=128)
    """Bands of score, each with a fixed direction (G)."""
    collapse_weight: float = Field(1.0, ge=0)
    """Weight of the loss that draws samples to their band's direction."""


class RealigningOptions(_Masked):
    realign: bool = False
    """Store sums for each node, and set the nodes to their discriminants after each lesson."""

    @property
    def stores(self) -> str | None:
        return "statistics" if self.realign else None


class LaeOptions(RealigningOptions):
    head_only_epochs: int = Field(3, ge=0)
    """Opening epochs in which the encoder rests, from the second lesson on."""
    ema: bool = True
    """Keep a moving average of the adapters, and predict with both sets."""
    ema_decay: float = Field(0.9999, ge=0, le=1)
    """Share of the average that each step keeps."""


class InfLoraOptions(RealigningOptions):
    guarded_energy: float = Field(0.95, ge=0, le=1)
    """Share of the squared spectrum of a layer's input moments that later lessons must leave alone
    (epsilon)."""


class _TokenPrompts(_Masked):
    prompt_reach: float = Field(0.2, gt=0)
    """A new prompt's numbers lie between plus and minus this. With the papers' 1, a prompt is
    five times as long as a token of the default encoder."""


class L2pOptions(_TokenPrompts):
    pool_size: int = Field(10, ge=1)
    """Prompts in the pool."""
    chosen_prompts: int = Field(5, ge=1)
    """Prompts chosen for each image."""
    prompt_length: int = Field(5, ge=1)
    """Tokens in a prompt."""
    key_weight: float = Field(0.1, ge=0)
    """Weight of the loss that draws keys to their images."""
    read_prompts: bool = False
    """Classify by the mean of the prompts' outputs, as the paper does, not by the class token."""


class SPromptsOptions(_TokenPrompts):
    prompt_length: int = Field(10, ge=1)
    """Tokens in a prompt."""
    centroids: int = Field(5, ge=1)
    """Points by which each lesson is recognised."""


class DualPromptOptions(_Masked):
    prompt_length: int = Field(5, ge=1)
    """Rows put before a block's keys, and as many before its values."""
    key_weight: float = Field(1.0, ge=0)
    """Weight of the loss that draws keys to their images."""


class CodaPromptOptions(_Masked):
    prompt_length: int = Field(4, ge=1)
    """Rows put before a block's keys, and as many before its values."""
    components: int = Field(5, ge=1)
    """Prompt components that each lesson opens in each block."""
    orthogonality_weight: float = Field(0.0, ge=0)
    """Weight of the penalty that keeps components apart."""


class RanpacOptions(LabelTraining):
    projections: int = Field(2000, ge=1, le=20_000)
    """Random features. The paper's 10,000 make a model of 800 MB."""
    ridge: float | None = Field(None, gt=0)
    """The regulariser. Default: chosen on a held-out fifth of each lesson."""
