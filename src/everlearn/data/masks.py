"""Telling the masks of a data set from its pictures."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from everlearn.data.images import IMAGE_SUFFIXES, read_image
from everlearn.data.options import ReadingOptions
from everlearn.errors import BadSampleError
from everlearn.findings import listening

_TRUTH = {"ground_truth", "groundtruth", "ground truth", "gt"}
# By themselves these may be classes, as in "mask" and "no mask".
_PERHAPS = {"masks", "mask", "annotations", "labels", "segmentation", "segmentations"}
MASK_FOLDERS = _TRUTH | _PERHAPS
_HINT = re.compile(r"mask|segment|annotation|^labels?$|ground.?truth|(^|[_ -])(gt|seg)($|[_ -])")
_OF_A_PICTURE = re.compile(r"(.+?)[_. -](mask|gt|seg|segmentation)(_\d+)?", re.IGNORECASE)
_LOOKED_AT, _FLAT_SHARE = 3, 0.9


def mask_folders(folders: Mapping[str, Path], is_export: bool) -> set[str]:
    """Of these, by their names in lower case. Where a name leaves doubt, the pictures settle it."""
    named = folders.keys() & (MASK_FOLDERS if is_export else _TRUTH)
    seen = {
        name
        for name in folders.keys() - named
        if _HINT.search(name) and _shows_masks(folders[name])
    }
    return named | seen if len(seen) < len(folders) else named


def mask_files(children: Sequence[Path]) -> set[Path]:
    """Those named after a picture beside them, as 7_mask.png is after 7.png."""
    pictures = [path for path in children if path.suffix.lower() in IMAGE_SUFFIXES]
    stems = {path.stem for path in pictures}
    return {
        path for path in pictures if (own := _OF_A_PICTURE.fullmatch(path.stem)) and own[1] in stems
    }


def _shows_masks(folder: Path) -> bool:
    every = (path for path in folder.rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
    pictures = sorted(islice(every, 1000))[:_LOOKED_AT]
    return bool(pictures) and all(map(_is_mask, pictures))


def _is_mask(path: Path) -> bool:
    """Black and a few other flat colours cover nearly all of it."""
    with suppress(BadSampleError), listening(lambda finding: None):
        if path.is_file():
            picture = read_image(path, 64, ReadingOptions.pick({})).resize((64, 64), 0)
            levels = (np.asarray(picture).reshape(64 * 64, -1).astype(int) + 4) // 8
            colours, counts = np.unique(levels, axis=0, return_counts=True)
            commonest = np.argsort(-counts)[:4]
            has_black = (colours[commonest] == 0).all(1).any()
            return bool(has_black and counts[commonest].sum() > _FLAT_SHARE * len(levels))
    return False
