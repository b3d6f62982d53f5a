"""The map that follows a stroke at once: one base model, as in the default model, with no folds."""

from dataclasses import dataclass

import numpy as np

from bandwise.app.features import Features, Viewport
from bandwise.arrays import Floats, Integers
from bandwise.data.labels import Labels
from bandwise.models.auto.base_fitting import Sample, fit_base_model
from bandwise.models.auto.base_models import PIXELS, BaseModel
from bandwise.models.auto.inner_folds import choose
from bandwise.models.auto.tuning import FINE, SCORE_FLOOR, USUAL_SHARPNESS
from bandwise.models.auto.views import View
from bandwise.parallel import chunks, thread_map

_VIEW = View("Smoothed MNF components, kernel", "mnf", scales=(FINE,), balance=0.75)
_LABELS = 3000
_LANDMARKS = 256


@dataclass(frozen=True, eq=False)
class Draft:
    features: Features
    model: BaseModel
    ids: Integers

    @classmethod
    def fit(cls, features: Features, labels: Labels) -> "Draft":
        ids, targets = np.unique(labels.ids, return_inverse=True)
        used = choose(targets, _LABELS, 0)
        groups = np.unique(labels.groups[used], return_inverse=True)[1]
        weights = np.bincount(groups)[groups] ** -_VIEW.balance
        values = features.at(labels.rows[used], labels.columns[used])
        sample = Sample(values, targets[used], (weights / weights.mean()).astype("f4"), len(ids))
        return cls(features, fit_base_model(_VIEW, features.basis, sample, _LANDMARKS, 0), ids)

    def probabilities(self, values: Floats) -> Floats:
        """They rank pixels well, but nothing has calibrated them."""
        odds = (self.model.predict(values).scores.clip(0) + SCORE_FLOOR) ** USUAL_SHARPNESS
        shares: Floats = odds / odds.sum(axis=1, keepdims=True)
        return shares

    def map(self, view: Viewport, *, confidence: bool) -> Floats:
        """Ids or, if asked, confidence; NaN where there is no data."""
        image = np.full((view.window.rows, view.window.columns), np.nan, np.float32)

        def score(tile: Viewport) -> None:
            part = tile.window.clipped(view.window)
            (whole, known), inner = self.features.tile(tile), part.within(tile.window).slices
            valid = known[inner]
            values, found = whole[inner][valid], np.empty(valid.sum(), np.float32)
            for some in chunks(len(values), 4 * PIXELS):
                if confidence:
                    found[some] = self.probabilities(values[some]).max(axis=1)
                else:
                    found[some] = self.ids[self.model.predict(values[some]).scores.argmax(axis=1)]
            image[part.within(view.window).slices][valid] = found

        thread_map(score, view.tiles())
        return image
