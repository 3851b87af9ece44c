"""The page that says why a model gave its answers."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from everlearn.model.explaining import Explanation
from everlearn.model.occlusion import GRID
from everlearn.report import wording
from everlearn.report.page import Page, Picture, Plot, Section

_REASONS_SHOWN, _SIDE = 10, 336
_FOR, _AGAINST = (213, 94, 0), (0, 114, 178)


def explanations_page(explanations: Sequence[Explanation], info: dict[str, Any]) -> Page:
    return Page("Why these answers", wording.effects(info), [*map(_section, explanations)])


def _section(explanation: Explanation) -> Section:
    fields, reasons, read = explanation.described(), explanation.reasons, explanation.read
    heading: tuple[str, ...] = ("part", "effect")
    rows: list[Any] = [(r["part"], f"{r['effect']:+.3g}") for r in reasons[:_REASONS_SHOWN]]
    plots = []
    if read is not None and read.ndim == 3:
        caption = "Orange parts raise the answer, and blue parts lower it."
        plots.append(
            Plot("Heat map", caption, _jpeg(_heat_map(read.movedim(0, -1).numpy(), reasons)))
        )
    elif read is not None:
        frames = (read[r["frame"]].movedim(0, -1).numpy() for r in reasons)
        heading = ("picture", *heading)
        rows = [
            (_jpeg(Image.fromarray(frame)), *row) for frame, row in zip(frames, rows, strict=False)
        ]
    return Section(fields["input"], wording.answer(fields), table=[heading, *rows], plots=plots)


def _heat_map(pixels: np.ndarray, reasons: Sequence[dict[str, Any]]) -> Image.Image:
    effects, largest = np.zeros((GRID, GRID), np.float32), abs(reasons[0]["effect"]) or 1
    for reason in reasons:
        effects[round(reason["box"][1] * GRID), round(reason["box"][0] * GRID)] = (
            reason["effect"] / largest
        )
    heat = np.asarray(Image.fromarray(effects).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))[
        ..., None
    ]
    picture, cover = np.asarray(Image.fromarray(pixels).resize((_SIDE, _SIDE))), 0.6 * np.abs(heat)
    return Image.fromarray(
        (picture * (1 - cover) + np.where(heat > 0, _FOR, _AGAINST) * cover).astype(np.uint8)
    )


def _jpeg(picture: Image.Image) -> Picture:
    picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return Picture(content.getvalue(), "image/jpeg")
