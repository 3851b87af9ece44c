"""Finding a pretrained network by its name or folder."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from everlearn.encoders import tuned
from everlearn.encoders.backbone import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, Pixels
from everlearn.encoders.convnet import CONVNET_TYPES, timm_convnet, transformers_convnet
from everlearn.encoders.i3d import i3d
from everlearn.encoders.video import xclip
from everlearn.encoders.vit import VIT_TYPES, timm_vit, transformers_vit
from everlearn.errors import EverlearnError, reason
from everlearn.runtime.randomness import PrivateDraws

_LARGEST_DEFAULT_SIZE = 224
_LOADING = threading.Lock()
"""While it loads, transformers alters settings of the whole process, and so does `_quietly`."""


def load_backbone(name: str) -> Backbone:
    """Libraries draw weights that they then overwrite, and must not move our seeded stream."""
    with _LOADING, PrivateDraws(0):
        return _load(name)


def _load(name: str) -> Backbone:
    if name.startswith("i3d:"):
        return i3d(Path(name.removeprefix("i3d:")))
    try:
        if (folder := Path(name)).is_absolute() and (folder / tuned.DESCRIPTION).is_file():
            tuning = tuned.read_tuning(folder)
            return tuned.with_tuned_weights(_load(tuning.base), folder, tuning)
        if "/" not in name and not Path(name).is_dir():
            return _from_timm(name)
        place = name if Path(name).is_absolute() else _downloaded_copy(name) or name
        if "architecture" in _settings(place, "config.json"):
            return _from_timm(f"{'local-dir' if Path(place).is_dir() else 'hf-hub'}:{place}")
        return _from_transformers(place)
    except EverlearnError:
        raise
    except Exception as error:  # the hub, its HTTP client and both libraries have their own
        raise EverlearnError(
            f'encoder "{name}" cannot be loaded: {reason(error)}. Check the name and the '
            "connection. To work offline, run `hf download NAME --local-dir FOLDER` elsewhere, "
            "and pass that folder as --encoder."
        ) from error


def _downloaded_copy(name: str) -> str | None:
    """With one, the hub is not even asked, so a model never waits for a connection."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    files = {path.name for path in Path(config).parent.iterdir()}
    has_settings = "preprocessor_config.json" in files or name.startswith("timm/")
    has_weights = files & {"model.safetensors", "pytorch_model.bin"}
    return str(Path(config).parent) if has_settings and has_weights else None


def _settings(name: str, file: str) -> dict[str, Any]:
    from huggingface_hub import hf_hub_download

    if Path(name).is_absolute():
        return json.loads((Path(name) / file).read_bytes())
    return json.loads(Path(hf_hub_download(name, file)).read_bytes())


def _from_timm(name: str) -> Backbone:
    import timm

    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    config = model.pretrained_cfg
    pixels = Pixels(config["input_size"][-1], config["mean"], config["std"])
    if type(model) is timm.models.VisionTransformer and model.global_pool == "token":
        model = timm.create_model(name, pretrained=True, num_classes=0, dynamic_img_size=True)
        return timm_vit(model, Pixels(_default_size(pixels.size), pixels.mean, pixels.deviation))
    return timm_convnet(model, pixels)


def _from_transformers(name: str) -> Backbone:
    import transformers

    family = _settings(name, "config.json").get("model_type")
    if family not in (supported := VIT_TYPES | CONVNET_TYPES | {"xclip"}):
        raise EverlearnError(
            f'encoder "{name}" is of type "{family}". The supported types are '
            f"{', '.join(sorted(supported))}, and the networks of timm."
        )
    with _quietly(transformers.logging):
        model, report = transformers.AutoModel.from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    # The library would fill gaps with random numbers. Its pooler is not used here.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise EverlearnError(f'encoder "{name}" lacks some of its weights, such as {missing[0]}.')
    size = getattr(getattr(model.config, "vision_config", model.config), "image_size", None)
    processor = _settings(name, "preprocessor_config.json")
    pixels = Pixels(
        _default_size(size),
        processor.get("image_mean", IMAGENET_MEAN),
        processor.get("image_std", IMAGENET_DEVIATION),
    )
    if family == "xclip":
        return xclip(model, pixels)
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
