"""What is known of `keep`'s features before any data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.methods.keep.expansion import Expansion, pair_terms, polynomial_terms
from everlearn.methods.keep.options import KeepOptions

_MOST_FEATURES = 8192
# The variance that each block is expected to explain, as a multiple of the noise. Each degree of
# a polynomial gets a share of the one before. Chosen on held-out training rows.
_MAIN, _EXTENSION, _KERNEL, _BESIDE_KERNELS, _FADING = 2.0, 2.0, 2.0, 0.2, 0.25


@dataclass(frozen=True)
class Layout:
    feature_blocks: Sequence[int]
    """The width of each, those of the expansion's products last."""
    prior_variances: Sequence[float]
    penalty_groups: Sequence[int]
    """Blocks with the same number here are expected to need much the same penalty."""
    expansion: Expansion
    leading_width: int
    """How many features sums hold. Single samples also hold the encoder's extension."""
    plain_width: int
    """How many of the first features are measurements, each with a range of its own."""
    main: slice | None
    """For pictures, the encoder's own feature."""
    is_descriptor: bool
    """Descriptors have no digits to spare, so they are stored and multiplied in float32."""

    @property
    def terms(self) -> int:
        return sum(self.feature_blocks)

    @property
    def width(self) -> int:
        return self.terms - len(self.expansion.products)

    def without_extension(self) -> "Layout":
        if self.width == self.leading_width:
            return self
        count = list(accumulate(self.feature_blocks)).index(self.leading_width) + 1
        return replace(
            self,
            feature_blocks=self.feature_blocks[:count],
            prior_variances=self.prior_variances[:count],
            penalty_groups=self.penalty_groups[:count],
        )


def layout_of(encoder: Encoder, options: KeepOptions) -> Layout:
    blocks, kind = list(encoder.parts), encoder.reader.kind
    leading = len(blocks) - encoder.extension_parts
    leading_width = sum(blocks[:leading])
    plain_width = min(encoder.plain_width, leading_width)
    if plain_width > _MOST_FEATURES:
        raise EverlearnError(
            f"keep takes up to {_MOST_FEATURES:,} features, as it stores their products, "
            f"but here there are {plain_width:,}. Use fewer, or another method."
        )
    main = encoder.main_part if options.held_out else None
    is_descriptor = main is not None or encoder.kernel_parts > 0
    products = []
    if options.products and not is_descriptor and not encoder.extension_parts:
        is_table = kind == "features" and options.held_out
        products = (polynomial_terms if is_table else pair_terms)(plain_width)
    expansion = Expansion(encoder.width, products)
    variances = [1.0] * leading + [_EXTENSION] * encoder.extension_parts
    groups = list(range(len(blocks)))
    if kernels := encoder.kernel_parts:
        statistics = len(blocks) - kernels
        variances = [_BESIDE_KERNELS] * statistics + [_KERNEL] * kernels
        groups = [max(group, statistics - 1) for group in groups]
    if main is not None:
        variances[main] = _MAIN
        if kind == "video":  # the maps, the feature, and its changes
            groups[:leading] = [(block >= main) + (block > main) for block in range(leading)]
    degrees = range(1, len(products) + 1)
    return Layout(
        feature_blocks=[*blocks, *expansion.block_widths],
        prior_variances=[*variances, *(_FADING**degree for degree in degrees)],
        penalty_groups=[*groups, *(len(blocks) + degree for degree in degrees)],
        expansion=expansion,
        leading_width=leading_width,
        plain_width=plain_width,
        main=None if main is None else slice(sum(blocks[:main]), sum(blocks[: main + 1])),
        is_descriptor=is_descriptor,
    )
