from typing import Literal

from pydantic import Field

from everlearn.methods.options import ScoreTraining

Divergence = Literal["symmetric", "forward", "reverse", "mse"]
GraphTerms = Literal["both", "joint", "blocks", "none"]


class MagrOptions(ScoreTraining):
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
    """Start the projector afresh in each lesson; the paper carries it over."""
    graph: GraphTerms = "both"
    """The graph regulariser's terms: whole matrix and four blocks. The others are ablations."""
    graph_weight: float = Field(1.0, ge=0)
    """Weight of the graph regulariser."""
    graph_temperature: float = Field(1.0, gt=0)
    """Divides the gaps between scores."""
    graph_rows: Literal["sum", "mean"] = "sum"
    """How the divergences of a matrix's rows are combined."""
    divergence: Divergence = "symmetric"
    """KL both ways in bits; one way in nats; or the mean squared difference (an ablation)."""
    signed_gaps: bool = False
    """Keep the sign of score gaps, as the paper's text does."""
