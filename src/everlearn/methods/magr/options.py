from typing import Literal

from pydantic import Field

from everlearn.methods.options import ScoreTraining

Divergence = Literal["symmetric", "forward", "reverse", "mse"]
GraphTerms = Literal["both", "joint", "blocks", "none"]


class ProjectedReplayOptions(ScoreTraining):
    encoder_slowdown: float = Field(0.1, ge=0)
    """Multiplies the encoder's rates from the second lesson on."""
    memory_size: int = Field(10, ge=1)
    """Features stored per lesson."""
    replay_size: int = Field(3, ge=1)
    """Stored features replayed per step."""
    sampling: Literal["ordered", "random"] = "ordered"
    """Store samples evenly spaced by score, or at random (an ablation)."""
    projector: Literal["residual", "plain", "none"] = "residual"
    """How stored features follow the encoder's drift. The other two are ablations."""
    projector_weight: float = Field(1.0, ge=0)
    """Weight of the projector's loss."""
    projector_sum: bool = True
    """Sum that loss over coordinates, as the paper's text does, instead of averaging."""
    projector_moves_encoder: bool = False
    """Let that loss reach the encoder, as the paper's text does."""
    replay_moves_projector: bool = False
    """Let the replay and graph losses reach the projector, as the paper does."""
    projector_relu: bool = False
    """End the projector with a ReLU, as the authors' code does."""
    projector_reset: bool = True
    """Start a residual projector as the identity in each lesson; the paper carries it over."""
    graph: GraphTerms = "both"
    """The graph regulariser's terms: whole matrix and four blocks. The others are ablations."""
    graph_weight: float = Field(1.0, ge=0)
    """Weight of the graph regulariser."""


class MagrOptions(ProjectedReplayOptions):
    graph_temperature: float = Field(1.0, gt=0)
    """Divides the gaps between scores."""
    graph_rows: Literal["sum", "mean"] = "sum"
    """How the divergences of a matrix's rows are combined."""
    divergence: Divergence = "symmetric"
    """KL both ways in bits; one way in nats; or the mean squared difference (an ablation)."""
    signed_gaps: bool = False
    """Keep the sign of score gaps, as the paper's text does."""


class MagrPlusOptions(ProjectedReplayOptions):
    replay_moves_projector: bool = True
    """Let the replay and graph losses reach the projector, which is all that the graph can train
    once the encoder is frozen."""
    graph_temperature: float = Field(0.2, gt=0)
    """Divides the distances, once each row of them is scaled to run from 0 to 1."""
    steady_share: float = Field(0.5, ge=0, le=1)
    """Share of the trained blocks, from the first on and rounded up, that is held steady."""
    steady_weight: float = Field(1.0, ge=0)
    """Weight of the loss that holds their output to the previous encoder's."""
    staged: bool = True
    """Train the encoder, then the projector, then that and the head. Off is an ablation."""
