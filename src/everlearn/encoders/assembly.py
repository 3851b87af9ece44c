"""Choosing an encoder's stages for a kind of input, and defaults for its unset options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
from torch import nn

from everlearn.data.content import KIND_NAMES
from everlearn.data.options import ReadingOptions
from everlearn.encoders.backbone import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    Backbone,
    Block,
    Pixels,
    has_weights,
    stage_outputs,
)
from everlearn.encoders.descriptors import OverTime, WithRandomFeatures, with_inner_maps
from everlearn.encoders.i3d import CLIP_LENGTH
from everlearn.encoders.movement import Movement
from everlearn.encoders.names import BUILT_IN, DEFAULT_ENCODERS, OWN
from everlearn.encoders.neck import PoolOverTime, Standardise, small_network
from everlearn.encoders.options import ADAPTED, EncoderOptions
from everlearn.encoders.own import own_backbone
from everlearn.encoders.pretrained import load_backbone
from everlearn.encoders.readers import NumberReader, PixelReader, Reader
from everlearn.encoders.sequence import WithRoots
from everlearn.encoders.spans import with_spans
from everlearn.encoders.summaries import TINY_SIZE
from everlearn.encoders.video import frame_by_frame
from everlearn.errors import EverlearnError, reason
from everlearn.runtime.options import InputKind

_NECK_BLOCKS, _FEWEST_JOINTS = 2, 5
_WIDEST_WITHOUT_LOOKS = 64  # narrower tables get all their products instead
_OWN_PIXELS, _OWN_STEPS = Pixels(224, IMAGENET_MEAN, IMAGENET_DEVIATION), 64


class EncoderPlan(NamedTuple):
    """What an `Encoder` is made of."""

    reader: Reader
    backbone: Sequence[nn.Module]
    """The pretrained stages."""
    neck: Sequence[nn.Module]
    """Our own stages, which follow them."""
    blocks: Sequence[Block]
    parts: Sequence[int]
    """The width of each descriptor that the features consist of."""
    options: EncoderOptions
    """With none left unset."""
    main_part: int | None = None
    """Among descriptors of pictures, the network's own feature."""
    random_width: int = 0
    """How many of the last features are random functions of numbers, which have no range."""
    tuned_on: Mapping[str, frozenset[int]] = MappingProxyType({})
    kernel_parts: int = 0
    """How many of the last parts look at a whole movement. The others are plain statistics."""
    extension_parts: int = 0
    """How many of the last parts are too wide for sums, and serve only single samples."""


def plan_encoder(
    name: str,
    kind: InputKind,
    input_width: int | None,
    options: EncoderOptions,
    module: nn.Module | None = None,
    shape: Sequence[int] = (),
) -> EncoderPlan:
    """`input_width` counts the features, or a sequence's channels. It is None for pictures.

    `shape` is that of the first images, or of one step of the first sequences.
    """
    is_skeleton = (
        kind == "sequence"
        and len(shape) > 1
        and math.prod(shape[:-1]) >= _FEWEST_JOINTS
        and 2 <= shape[-1] <= 4
    )
    options = _with_defaults(options, coordinates=shape[-1] if is_skeleton else 0)
    if options.descriptors and (options.depth != "frozen" or options.augment):
        raise EverlearnError(
            "fixed descriptors, which keep uses, need depth=frozen and no augment."
        )
    if options.adapt and not (options.descriptors and kind == "image" and module is None):
        raise EverlearnError("option adapt is for images, with keep and a named encoder.")
    if name.startswith(OWN) and module is None:
        raise EverlearnError(
            f"this model's encoder is a module of your own, {name.removeprefix(OWN)}. Open it in "
            "Python, with Learner.load(folder, encoder=module)."
        )
    if input_width is None and name not in BUILT_IN:
        return _for_pixels(name, kind, options, module, max(shape, default=math.inf))
    if input_width is None or (name != DEFAULT_ENCODERS[kind] and module is None):
        raise _mismatch(name, kind)
    options = _with_defaults(
        options, blocks=_NECK_BLOCKS, adapters_at="last", augment=False, motion_frames=0
    )
    if module is not None:
        return _own_for_numbers(module, kind, input_width, options)
    reader = _number_reader(kind, input_width, options)
    if options.descriptors:
        return (_describing_sequences if kind == "sequence" else _describing_rows)(reader, options)
    neck = small_network(reader.width, options.width)
    return EncoderPlan(reader, [], neck, _blocks_of(neck, 0, options), [options.width], options)


def _number_reader(kind: InputKind, channels: int, options: EncoderOptions) -> NumberReader:
    coordinates = (options.coordinates or 0) if kind == "sequence" else 0
    if channels % (coordinates or 1):
        raise EverlearnError(
            f"option coordinates={coordinates}: it does not divide the {channels} channels."
        )
    return NumberReader(kind, channels, _reading(options), coordinates=coordinates)


def _describing_rows(reader: NumberReader, options: EncoderOptions) -> EncoderPlan:
    if options.descriptor_version != 2 or reader.width <= _WIDEST_WITHOUT_LOOKS:
        return EncoderPlan(reader, [], [], [], [reader.width], options)
    neck, added = [WithRandomFeatures(reader.width)], WithRandomFeatures.ADDED
    return EncoderPlan(reader, [], neck, [], [reader.width, added], options, None, added)


def _describing_sequences(reader: NumberReader, options: EncoderOptions) -> EncoderPlan:
    channels, added = reader.input_width, []
    if options.descriptor_version > 1:
        movement = Movement(channels, options.coordinates, with_ends=options.reader_version > 2)
        reader, added = replace(reader, movement=movement), movement.parts
    parts = [channels] * (reader.width // channels + WithRoots.ADDED) + added
    return EncoderPlan(
        reader,
        [],
        [WithRoots(channels)],
        [],
        parts,
        options,
        None,
        reader.movement.random_width if reader.movement else 0,
        kernel_parts=Movement.KERNEL_PARTS * bool(added),
    )


def _own_for_numbers(
    module: nn.Module, kind: InputKind, input_width: int, options: EncoderOptions
) -> EncoderPlan:
    steps = (options.frames or _OWN_STEPS) if kind == "sequence" else None
    options = _with_defaults(options, frames=steps)
    own = own_backbone(module, (steps, input_width) if steps else (input_width,), _OWN_PIXELS)
    reader = replace(_number_reader(kind, input_width, options), steps=steps, takes_gaps=False)
    return EncoderPlan(reader, own.stages, [], own.blocks, [own.width], options)


def _for_pixels(
    name: str, kind: InputKind, options: EncoderOptions, module: nn.Module | None, side: float
) -> EncoderPlan:
    if module is None:
        backbone, revision = load_backbone(
            name, options.revision, options.descriptor_version, options.i3d_recipe
        )
        options = options.model_copy(update={"revision": revision})
        options = _as_tuned(name, options, backbone.fixed_options)
        if options.descriptors and options.descriptor_version > 1 and 2 * side <= TINY_SIZE:
            options = _with_defaults(options, size=min(TINY_SIZE, backbone.pixels.size))
    else:
        size = options.size or _OWN_PIXELS.size
        backbone = own_backbone(module, (3, size, size), replace(_OWN_PIXELS, size=size))
    if backbone.reads_video and kind == "image":
        raise _mismatch(name, kind)
    as_loaded = backbone
    if kind == "video" and not backbone.reads_video:
        backbone = frame_by_frame(backbone)
    options = _with_defaults_for_pixels(options, backbone, kind)
    follows_motion = (
        options.descriptors and options.descriptor_version > 1 and not as_loaded.reads_video
    )
    options = _with_defaults(options, motion_frames=7 * (options.frames or 0) // 8 * follows_motion)
    reader = _pixel_reader(name, backbone, kind, options)
    if options.descriptors:
        return _describing(reader, as_loaded, options)
    width = backbone.width
    neck: list[nn.Module] = [Standardise(width)] if backbone.needs_standardising else []
    if backbone.gives_frames:
        neck = [PoolOverTime(), *small_network(PoolOverTime.STATISTICS * width, options.width)]
        width = options.width
    blocks = backbone.blocks + _blocks_of(neck, len(backbone.stages), options)
    return EncoderPlan(
        reader, backbone.stages, neck, blocks, [width], options, tuned_on=backbone.tuned_on
    )


def _describing(reader: PixelReader, backbone: Backbone, options: EncoderOptions) -> EncoderPlan:
    parts, extension, of_frames = [backbone.width], list[int](), reader.kind == "video"
    if not backbone.reads_video:
        backbone, parts, extension = with_inner_maps(
            backbone, reader.pixels.size, of_frames, options
        )
        backbone = frame_by_frame(backbone) if of_frames else backbone
    elif backbone.timed_blocks and options.descriptor_version > 2:
        backbone, parts, extension = with_spans(backbone)
    neck = [OverTime(parts)] if backbone.gives_frames else []
    return EncoderPlan(
        reader,
        backbone.stages,
        neck,
        blocks=[],
        parts=[*(neck[0].parts if neck else parts), *extension],
        options=options,
        main_part=len(parts) - 1,
        tuned_on=backbone.tuned_on,
        extension_parts=len(extension),
    )


def _as_tuned(name: str, options: EncoderOptions, fixed: dict[str, Any]) -> EncoderOptions:
    for key, value in options.model_dump(include=set(fixed), exclude_defaults=True).items():
        if value != fixed[key]:
            raise EverlearnError(
                f'option {key}={value}: "{name}" was tuned with {key}={fixed[key]}.'
            )
    return options.model_copy(update=fixed)


def _reading(options: EncoderOptions) -> ReadingOptions:
    return ReadingOptions.pick(options.model_dump())


def _mismatch(name: str, kind: InputKind) -> EverlearnError:
    return EverlearnError(
        f'encoder "{name}" cannot read {KIND_NAMES[kind]}. Name none, to get one that can.'
    )


def _blocks_of(neck: list[nn.Module], first_stage: int, options: EncoderOptions) -> list[Block]:
    return [
        Block(stage, module, options.width)
        for stage, module in enumerate(neck, first_stage)
        if has_weights(module)
    ]


def _with_defaults(options: EncoderOptions, **defaults: Any) -> EncoderOptions:
    return EncoderOptions(**defaults | options.model_dump(exclude_none=True))


def _with_defaults_for_pixels(
    options: EncoderOptions, backbone: Backbone, kind: InputKind
) -> EncoderOptions:
    is_vit = any(block.beside for block in backbone.blocks)
    adapts_a_vit = options.depth in ADAPTED and kind == "image" and is_vit
    options = _with_defaults(
        _with_defaults(options, **backbone.defaults),
        blocks=5 if adapts_a_vit else _NECK_BLOCKS if backbone.gives_frames else 1,
        adapters_at="first" if adapts_a_vit else "last",
        size=backbone.pixels.size,
        frames=16 if kind == "video" else 1,
        smallest_crop=0.6,
        flip=False,
    )
    adapts_first = options.depth in ADAPTED and options.adapters_at == "first"
    return _with_defaults(options, augment=adapts_first or options.depth == "all")


def _pixel_reader(
    name: str, backbone: Backbone, kind: InputKind, options: EncoderOptions
) -> PixelReader:
    assert options.size and options.frames and options.smallest_crop  # noqa: PT018
    size, frames = options.size, options.frames if kind == "video" else 1
    moving = options.motion_frames if options.motion_frames and kind == "video" else 0
    if (frames + moving) % backbone.frame_multiple:
        raise EverlearnError(
            f'option frames={frames}: "{name}" needs a multiple of {backbone.frame_multiple}.'
        )
    if name.startswith("i3d:") and frames < CLIP_LENGTH:
        raise EverlearnError(f"option frames={frames}: I3D needs at least {CLIP_LENGTH}.")
    if size != backbone.pixels.size and not backbone.canvas:
        _check_size(name, backbone, size)
    height, width = backbone.canvas or ((256, 256) if options.centre_crop else (224, 224))
    return PixelReader(
        kind,
        _reading(options),
        replace(backbone.pixels, size=size),
        canvas=(round(height * size / 224), round(width * size / 224)),
        keep_aspect=options.centre_crop,
        frames=frames,
        smallest_crop=options.smallest_crop,
        flip=bool(options.flip),
        motion_frames=moving,
    )


def _check_size(name: str, backbone: Backbone, size: int) -> None:
    frames = (backbone.frame_multiple,) if backbone.reads_video else ()
    try:
        stage_outputs(backbone.stages, torch.zeros(1, *frames, 3, size, size))
    except (RuntimeError, ValueError, AssertionError) as error:
        raise EverlearnError(
            f'option size={size}: "{name}" cannot take it: {reason(error)}.'
        ) from error
