"""All that follows from one state of the labels. What is finished survives a cancellation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bandwise.app.draft import Draft
from bandwise.app.features import MEMORY, Features, Place, Viewport
from bandwise.app.guidance import Guide, candidate_pixels
from bandwise.app.snapshot import Snapshot
from bandwise.arrays import Array, Floats
from bandwise.assess.doubts import Doubt
from bandwise.assess.draws import within_limit
from bandwise.assess.intervals import Interval
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet, stacked
from bandwise.memo import once_each
from bandwise.models.estimator import Estimator
from bandwise.models.fitted import FittedModel
from bandwise.models.neighbourhoods import affordable_side, score_pixels
from bandwise.models.registry import DEFAULT_MODEL
from bandwise.report.figures import paint
from bandwise.report.previews import shade
from bandwise.workflows.map_estimate import expected_accuracy

_PLACES = 5
_DOUBTS = 5
_SIDE = 512
"""Of the windows in which the default model maps a view."""


@once_each
def _guide(features: Features) -> Guide:
    return Guide.of(features, *candidate_pixels(features.scene))


@dataclass(frozen=True, eq=False)
class Fit:
    features: Features
    snapshot: Snapshot

    @cached_property
    def labels(self) -> Labels | None:
        parts = self.snapshot.labels
        return within_limit(stacked(self.features.scene, parts)) if any(parts) else None

    @cached_property
    def training(self) -> TrainingSet | None:
        if self.labels is None or len(self.labels.legend.only(self.labels.ids)) < 2:
            return None
        return TrainingSet(self.features.scene, self.labels).with_ground_joined()

    @cached_property
    def draft(self) -> Draft | None:
        return Draft.fit(self.features, self.training.labels) if self.training else None

    @cached_property
    def model(self) -> FittedModel | None:
        estimator = Estimator.named(DEFAULT_MODEL, {}, memory=MEMORY)
        return estimator.fit(self.training) if self.training else None

    @cached_property
    def accuracy(self) -> tuple[float, Interval] | None:
        if self.training is None or self.model is None:
            return None
        return expected_accuracy(self.training, self.model, MEMORY)

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """Where to label next."""
        guide, draft = _guide(self.features), self.draft
        probabilities = None if draft is None else draft.probabilities(guide.values)
        names, places = self.snapshot.categories.legend.names, []
        for at in guide.next_places(self.features, self.labels, probabilities, _PLACES):
            text = "Ground unlike any label so far"
            if draft and probabilities is not None:
                likeliest = draft.ids[np.argsort(-probabilities[at])[:2]]
                text = "{} or {}?".format(*(names[own - 1] for own in likeliest))
            places.append(self._place(guide.rows[at], guide.columns[at], text))
        return tuple(places)

    @cached_property
    def doubts(self) -> tuple[Place, ...]:
        """Labels that the model contradicts while they are held out."""
        names, places = self.snapshot.categories.legend.names, []
        for entry in self.model.details["doubtful_labels"][:_DOUBTS] if self.model else ():
            doubt = Doubt(**entry)
            text = f"{names[doubt.reference - 1]}, but looks like {names[doubt.verdict - 1]}"
            places.append(self._place(doubt.row, doubt.column, text))
        return tuple(places)

    def _place(self, row: int, column: int, text: str) -> Place:
        scene = self.features.scene
        (cube,) = scene.cube_numbers(np.array([row])).tolist()
        return Place(cube, int(row) - scene.tops[cube], int(column), text)

    def picture(self, view: Viewport, *, confidence: bool, final: bool) -> Array:
        """The default model's map or confidence if `final`, and otherwise the draft's, as RGBA."""
        assert self.draft is not None
        if final and self.model:
            image = self._map(self.model, view, confidence=confidence)
        else:
            image = self.draft.map(view, confidence=confidence)
        legend = self.snapshot.categories.legend
        return shade(image) if confidence else paint(np.nan_to_num(image).astype(int), legend)

    def _map(self, model: FittedModel, view: Viewport, *, confidence: bool) -> Floats:
        image = np.full((view.window.rows, view.window.columns), np.nan, np.float32)
        cube, classifier = self.features.scene.cubes[view.cube], model.classifier
        rows, columns = np.mgrid[view.window.slices].reshape(2, -1)
        valid, side = cube.valid_at(rows, columns), affordable_side(classifier, MEMORY, _SIDE)
        rows, columns = rows[valid], columns[valid]
        for members, scores in score_pixels(classifier, Scene((cube,)), side, rows, columns):
            found = scores.confidence if confidence else model.legend.to_ids(scores.classes)
            image[rows[members] - view.window.row, columns[members] - view.window.column] = found
        return image
