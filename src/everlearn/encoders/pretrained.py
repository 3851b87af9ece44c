"""Finding a pretrained network by its name or folder."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants as hub_settings

from everlearn.encoders import tuned
from everlearn.encoders.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, Pixels
from everlearn.encoders.convnet import CONVNET_TYPES, timm_convnet, transformers_convnet
from everlearn.encoders.i3d import i3d
from everlearn.encoders.options import I3dRecipe
from everlearn.encoders.video import videomae, xclip
from everlearn.encoders.vit import VIT_TYPES, dinov3, siglip, timm_vit, transformers_vit
from everlearn.errors import EverlearnError, reason
from everlearn.remedies import to
from everlearn.runtime.overrides import Override
from everlearn.runtime.randomness import PrivateDraws

_LARGEST_DEFAULT_SIZE = 224
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_OWN_CUTS = {
    "xclip": xclip,
    "videomae": videomae,
    "siglip": siglip,
    "siglip_vision_model": siglip,
    "dinov3_vit": dinov3,
}
_NO_TELEMETRY = Override(hub_settings, "HF_HUB_DISABLE_TELEMETRY", True)
_LOADING = threading.Lock()
"""While it loads, transformers alters settings of the whole process, and so does `_quietly`."""


def load_backbone(
    name: str, revision: str | None = None, version: int = 3, recipe: I3dRecipe | None = None
) -> tuple[Backbone, str | None]:
    """Also gives its commit on the hub, if it came from there.

    `version` is the model's `descriptor_version`.
    """
    # Libraries draw weights that they then overwrite, and must not move our seeded stream.
    with _LOADING, PrivateDraws(0), _NO_TELEMETRY:
        return _load(name, revision, version, recipe)


def _load(
    name: str, revision: str | None, version: int, recipe: I3dRecipe | None
) -> tuple[Backbone, str | None]:
    if name.startswith("i3d:"):
        # Models of the first two editions name no recipe, as MAGR's was the only one.
        usual: I3dRecipe = "deepmind" if version > 2 else "magr"
        return i3d(Path(name.removeprefix("i3d:")), recipe or usual), None
    try:
        if (folder := Path(name)).is_absolute() and (folder / tuned.DESCRIPTION).is_file():
            tuning = tuned.read_tuning(folder)
            tuned_with = tuning.reading.get("i3d_recipe", "magr")
            base = _load(tuning.base, tuning.revision, version, tuned_with)[0]
            return tuned.with_tuned_weights(base, folder, tuning), None
        if folder.is_absolute():
            revision = None
        elif repository := name if "/" in name else _repository_of(name):
            folder = _snapshot(repository, revision)
            revision = folder.name
        else:
            return _from_timm(name, version), None
        if "architecture" in _settings(folder, "config.json"):
            return _from_timm(f"local-dir:{folder}", version), revision
        return _from_transformers(folder, name), revision
    except EverlearnError:
        raise
    except Exception as error:  # the hub, its HTTP client and both libraries have their own
        pinned = f" at revision {revision}" if revision else ""
        raise EverlearnError(
            f'encoder "{name}" cannot be loaded: {reason(error)}. Check the name and the '
            f"connection. To work offline, fetch it{pinned} into a folder elsewhere, with "
            "`hf download`.",
            to("use that folder", encoder=...),
        ) from error


def _repository_of(timm_name: str) -> str | None:
    import timm

    return getattr(timm.get_pretrained_cfg(timm_name), "hf_hub_id", None)


def _snapshot(repository: str, revision: str | None) -> Path:
    """The cache's folder for one commit. With a whole copy there, the hub is not even asked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    def fetched(file: str, commit: str | None) -> Path:
        cached = try_to_load_from_cache(repository, file, revision=commit)
        return Path(
            cached
            if isinstance(cached, str)
            else hf_hub_download(repository, file, revision=commit)
        )

    folder = fetched("config.json", revision).parent
    if "architecture" not in _settings(folder, "config.json"):
        fetched("preprocessor_config.json", folder.name)
    for file in sorted(_WEIGHTS, key=lambda file: not (folder / file).exists()):
        with suppress(EntryNotFoundError):
            if fetched(file, folder.name).suffix == ".json":
                for shard in {*_settings(folder, file)["weight_map"].values()}:
                    fetched(shard, folder.name)
            return folder
    raise FileNotFoundError(f"none of {', '.join(_WEIGHTS)} could be fetched")


def _settings(folder: Path, file: str) -> dict[str, Any]:
    return json.loads((folder / file).read_bytes())


def _from_timm(name: str, version: int) -> Backbone:
    import timm

    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    config = model.pretrained_cfg
    pixels = Pixels(config["input_size"][-1], config["mean"], config["std"])
    flexible = Pixels(_default_size(pixels.size), pixels.mean, pixels.deviation)
    is_plain = type(model) is timm.models.VisionTransformer
    is_rotary = type(model) is timm.models.Eva and not getattr(model, "rope_mixed", False)
    # The first edition took a transformer for one block, unless it was plain with a class token.
    if (is_plain or is_rotary) if version > 1 else is_plain and model.global_pool == "token":
        model = timm.create_model(name, pretrained=True, num_classes=0, dynamic_img_size=True)
        return timm_vit(model, flexible)
    return timm_convnet(model, pixels)


def _from_transformers(folder: Path, name: str) -> Backbone:
    import transformers

    family = _settings(folder, "config.json").get("model_type")
    if family not in (supported := VIT_TYPES | CONVNET_TYPES | {*_OWN_CUTS}):
        raise EverlearnError(
            f'encoder "{name}" is of type "{family}". The supported types are '
            f"{', '.join(sorted(supported))}, and the networks of timm."
        )
    with _quietly(transformers.logging):
        model, report = transformers.AutoModel.from_pretrained(
            str(folder), dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    # The library would fill gaps with random numbers. Its pooler is not used here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise EverlearnError(f'encoder "{name}" lacks some of its weights, such as {missing[0]}.')
    size = getattr(getattr(model.config, "vision_config", model.config), "image_size", None)
    processor = _settings(folder, "preprocessor_config.json")
    pixels = Pixels(
        _default_size(size),
        processor.get("image_mean", IMAGENET_MEAN),
        processor.get("image_std", IMAGENET_DEVIATION),
    )
    if family in _OWN_CUTS:
        return _OWN_CUTS[family](model, pixels)
    return (transformers_vit if family in VIT_TYPES else transformers_convnet)(model, pixels)


@contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """Without transformers' bar and its table of unused weights. A download keeps its own bar."""
    hook = logging.set_tqdm_hook(lambda bar, args, named: bar(*args, **named | {"disable": True}))
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _default_size(pretrained: object) -> int:
    """DINOv2 was finished at 518 pixels, which costs a laptop seven times as much."""
    if isinstance(pretrained, int):
        return min(pretrained, _LARGEST_DEFAULT_SIZE)
    return _LARGEST_DEFAULT_SIZE
