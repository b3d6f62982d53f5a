"""What each view makes of labels that it was not fitted on."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.models.auto.base_fitting import Sample, fit_base_models
from bandwise.models.auto.base_models import PIXELS, BaseModel, Prediction
from bandwise.models.auto.basis import Basis
from bandwise.models.auto.inner_folds import Grouping, InnerFold, inner_folds
from bandwise.models.auto.pixel_table import PixelTable
from bandwise.models.auto.tile import NEIGHBOURS
from bandwise.models.auto.tuning import DRAWS, LANDMARKS
from bandwise.models.auto.views import Candidates, View
from bandwise.parallel import chunks, thread_map


@dataclass(frozen=True, eq=False)
class Examples:
    """The labels with their features, from which each view's sample is cut."""

    table: PixelTable
    basis: Basis
    targets: Integers
    grouping: Grouping

    def sample(self, view: View, which: Integers) -> Sample:
        fields = self.grouping.fields[which]
        weights = np.bincount(fields)[fields] ** -float(view.balance)
        return Sample(
            self.table.features(view, self.table.labelled[which]),
            self.targets[which],
            (weights / weights.mean()).astype(np.float32),
            int(self.targets.max()) + 1,
        )


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """One row for each time that a label was held out."""

    candidates: Candidates
    scores: Floats
    """(rows, candidates, classes)"""
    novelty: Floats
    """(rows, candidates)"""
    steps: dict[View, Floats]
    """For each unsmoothed view, (rows, neighbours, classes): their scores less the pixel's own."""
    labels: Integers
    """Which label each row is."""
    targets: Integers
    whole_field: Mask
    """Held out with its whole field, and not as a piece beside other labels."""
    grouping: Grouping
    held_out: bool
    """False where labels are too few to hold any out, and the scores are of training pixels."""

    def novelty_of(self, view: View) -> Floats:
        return self.novelty[:, self.candidates.unsmoothed(view)]


def _predict(model: BaseModel, view: View, table: PixelTable, rows: Integers) -> Prediction:
    """For (labels, pixels) of rows, many of which repeat."""
    distinct, back = np.unique(rows, return_inverse=True)
    parts = [
        model.predict(table.features(view, distinct[part]), novelty=True)
        for part in chunks(len(distinct), PIXELS)
    ]
    joined = map(np.concatenate, zip(*parts, strict=True))
    return Prediction(*(values[back.reshape(rows.shape)] for values in joined))


def _by_score_scale(around: Floats) -> Floats:
    """From (labels, pixels around, ...) to (labels, score scales, ...)."""
    drawn = around[:, 1 + len(NEIGHBOURS) :]
    means = drawn.reshape(len(drawn), drawn.shape[1] // DRAWS, DRAWS, *drawn.shape[2:]).mean(axis=2)
    return np.hstack([around[:, :1], means])


def predict_out_of_fold(
    examples: Examples, candidates: Candidates, used: Integers, scored: Integers, seed: int
) -> OutOfFold:
    """Cross-validate every view on the labels `used`, scoring those of them that are `scored`."""
    table, targets = examples.table, examples.targets[used]
    folds = inner_folds(targets, examples.grouping.take(used), np.searchsorted(used, scored), seed)
    held_out = bool(folds)
    folds = folds or [InnerFold(np.zeros(len(used), bool), np.arange(len(scored)), False)]
    rows = scored[np.concatenate([fold.scored for fold in folds])]
    scores = np.empty((len(rows), len(candidates.all), int(targets.max()) + 1), np.float32)
    novelty = np.empty(scores.shape[:2], np.float32)
    steps: dict[View, Floats] = {}

    def try_view(view: View) -> None:
        sample, held = examples.sample(view, used), [fold.held for fold in folds]
        models = fit_base_models(view, examples.basis, sample, held, LANDMARKS, seed)
        own, first, differences = candidates.of_view(view), 0, []
        for model, fold in zip(models, folds, strict=True):
            around = table.around[fold.scored, : 1 if view.remembers_fields else None]
            found = _predict(model, view, table, around)
            part = slice(first, first := first + len(around))
            scores[part, own], novelty[part, own] = map(_by_score_scale, found)
            differences.append(found.scores[:, 1 : 1 + len(NEIGHBOURS)] - found.scores[:, :1])
        if not view.smoothed:
            steps[view] = np.concatenate(differences)

    thread_map(try_view, candidates.views[::-1])
    whole_field = np.concatenate([np.full(len(fold.scored), fold.whole_fields) for fold in folds])
    return OutOfFold(
        candidates,
        scores,
        novelty,
        steps,
        rows,
        examples.targets[rows],
        whole_field,
        examples.grouping.take(rows),
        held_out,
    )
