"""`keep`: write each lesson into a ledger, and fit all that the ledger holds."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from everlearn.checks.cells import Spread
from everlearn.encoders.encoder import Encoder
from everlearn.errors import EverlearnError
from everlearn.lessons.roster import Mask, Rows
from everlearn.methods.base import BaseMethod, Learnt
from everlearn.methods.keep.fit.fitting import fit
from everlearn.methods.keep.fit.grouping import with_twins_as_subjects
from everlearn.methods.keep.layout import layout_of
from everlearn.methods.keep.memory import privacy
from everlearn.methods.keep.memory.entries import Brought, LessonSamples
from everlearn.methods.keep.memory.ledger import Addition, Ledger
from everlearn.methods.keep.memory.sums import rough_mean, summed
from everlearn.methods.keep.options import KeepLabel, KeepScore
from everlearn.methods.keep.predictor import Predictor
from everlearn.store.tensors import stored
from everlearn.tasks.base import Task

_BYTES_BESIDE_FEATURES = 100


class Keep(BaseMethod):
    """Ridge regression for scores and LDA for labels. It follows the `Additive` protocol."""

    predictor: Predictor = stored("predictor")

    def __init__(self, encoder: Encoder, options: KeepLabel | KeepScore) -> None:
        super().__init__(encoder)
        if not encoder.options.descriptors:
            raise EverlearnError("keep needs descriptors=true: it rests on fixed features.")
        self.options, self.layout = options, layout_of(encoder, options)
        self.predictor = Predictor()
        self.hides_rows = (
            encoder.reader.kind == "features"
            and options.separate == "lesson"
            and not options.products
            and encoder.options.descriptor_version >= 3  # the earlier have functions of the rows
        )

    def has_room_for(self, ledger: Ledger, count: int) -> bool:
        if self.options.separate == "lesson":
            return False
        layout = self.layout
        extension = layout.width - layout.leading_width
        each = 4 * (layout.terms - extension) + 2 * extension + _BYTES_BESIDE_FEATURES
        return each * (count + sum(map(len, ledger.samples))) <= 1e6 * self.options.forget_room

    @torch.no_grad()
    def remember(self, ledger: Ledger, addition: Addition, task: Task) -> tuple[Ledger, Learnt]:
        task.require_examples()
        layout, rows, is_new = self.layout, addition.rows, addition.is_new
        has_room = self.has_room_for(ledger, int(is_new.sum()))
        if self.options.held_out and not has_room:
            rows = with_twins_as_subjects(rows, layout, len(ledger))
        new, site, brought = rows[is_new], addition.site, addition.brought
        if self.hides_rows:
            new = self._with_rare_gaps_filled(ledger, new, site)
            ledger = privacy.with_rows(ledger, new, layout, site, brought, addition.may_stand_apart)
        elif has_room:
            ledger = ledger.add(LessonSamples.of(new, layout.leading_width, site, brought))
        else:
            entry = summed(new, layout, rough_mean(new, layout.leading_width), site=site)
            ledger = ledger.add(replace(entry, brought=brought))
        ledger, learnt = self._fitted(ledger, task, (rows, is_new))
        assert learnt.unseen is not None
        return ledger, learnt._replace(
            unseen=self._answers(learnt.unseen[torch.from_numpy(is_new)])
        )

    @torch.no_grad()
    def refit(self, ledger: Ledger, task: Task) -> tuple[Ledger, Learnt]:
        task.require_examples()
        if self.hides_rows:
            ledger = privacy.concealed(ledger, self.layout)
        return self._fitted(ledger, task, None)

    def extract_features(self, inputs: Tensor) -> Tensor:
        features, main = self.encoder(inputs), self.layout.main
        if main is None:
            return features
        before, own, after = features.tensor_split([main.start, main.stop], dim=1)
        return torch.cat([before, own / own.norm(dim=1, keepdim=True).clamp(min=1e-12), after], 1)

    def predict_from_features(self, features: Tensor) -> Tensor:
        if not len(self.predictor.weights):  # a benchmark asks before the first lesson
            return features.new_zeros(features.shape[0])
        outputs = self.predictor.outputs(features, self.layout)
        if isinstance(self.options, KeepLabel) and self.options.held_out and not self.layout.main:
            # Logits grow with the distance from all that was taught, where they mean least.
            outputs = outputs / self.novelty_of(features).clamp(min=1)[:, None]
        return self._answers(outputs)

    def novelty_of(self, features: Tensor) -> Tensor:
        if not len(self.predictor.weights):
            return features.new_zeros(features.shape[0])
        return self.predictor.novelty(features, self.layout)

    def column_spread(self, count: int) -> Spread | None:
        watched, origin = self.predictor.per_feature, self.predictor.origin
        if not len(watched.limits) or len(self.encoder.backbone):
            return None
        return Spread(
            origin[: len(watched.limits)].numpy(), watched.deviations(count).numpy(), count
        )

    def _fitted(
        self, ledger: Ledger, task: Task, at_hand: tuple[Rows, Mask] | None
    ) -> tuple[Ledger, Learnt]:
        fewest = privacy.FEWEST_ROWS if self.hides_rows else 1
        classes = getattr(task, "classes", ())
        fitted = fit(ledger, self.layout, self.options, classes, at_hand, fewest)
        self.predictor = fitted.predictor
        self.place(self.encoder.device)
        task = task.with_expectations(fitted.errors)
        return fitted.ledger, Learnt(task, (), fitted.estimates, fitted.unseen)

    def _with_rare_gaps_filled(self, ledger: Ledger, rows: Rows, site: str) -> Rows:
        """A fit to the scores that were given predicts the others, which then leave it as it is."""
        rare = np.flatnonzero(privacy.has_rare_gaps(rows))
        if not len(rare):
            return rows
        whole = ledger.add(LessonSamples.of(rows, self.layout.leading_width, site, Brought()))
        options = self.options.model_copy(update={"stretch": 0})
        predictor = fit(whole, self.layout, options, ()).predictor
        guesses = predictor.outputs(rows.fetch(rare), self.layout).numpy()
        ranges = np.concatenate([entry.score_ranges for entry in whole.entries])
        guesses *= rows.details.difficulty[rare, None]
        guesses = guesses.clip(np.nanmin(ranges, axis=0), np.nanmax(ranges, axis=0))
        scores = np.where(np.isnan(rows.details.scores[rare]), guesses, rows.details.scores[rare])
        return replace(
            rows,
            roster=rows.roster.updated(rare, altered=True),
            details=rows.details.updated(rare, scores=scores),
        )

    def _answers(self, outputs: Tensor) -> Tensor:
        if isinstance(self.options, KeepScore):
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        return outputs.softmax(1)
