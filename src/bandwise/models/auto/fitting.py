"""Fit the default model by stacking (Wolpert, 1992)."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.features.projection import Projection
from bandwise.features.smoothing import reach
from bandwise.models.auto import details
from bandwise.models.auto.base_fitting import fit_base_model
from bandwise.models.auto.base_models import BaseModel
from bandwise.models.auto.basis import Basis
from bandwise.models.auto.classifier import AutoClassifier, Fallback, Member, Rejection
from bandwise.models.auto.fallback import Strangeness, fit_fallback
from bandwise.models.auto.fine_detail import has_finer_detail
from bandwise.models.auto.from_library import fit_mixtures
from bandwise.models.auto.inner_folds import choose, group_labels, thinned
from bandwise.models.auto.out_of_fold import Examples, predict_out_of_fold
from bandwise.models.auto.pixel_table import read_table, rows_per_scored_label
from bandwise.models.auto.scene_features import scene_features
from bandwise.models.auto.stacking import Stack, fit_stack
from bandwise.models.auto.tuning import LABELS_IN_FOLDS, LANDMARKS, LEADING, SMOOTHED_COMPONENTS
from bandwise.models.auto.views import LINEAR, PRINCIPAL, Candidate, Candidates, View
from bandwise.models.contract import Fit, FitOptions
from bandwise.models.settings import Settings
from bandwise.parallel import thread_map

_MOST_PIXELS_READ = 16_000_000
_TABLE_BYTES = 160_000_000
"""The most that the scored labels' features, or their out-of-fold scores, may take."""


class AutoSettings(Settings):
    reject: float = Field(
        0,
        ge=0,
        lt=1,
        description="Mark ground unlike any class as unknown, at the cost of about this share "
        "of the known ground. At 0 every pixel gets a class.",
    )


def fit(data: TrainingSet, settings: AutoSettings, options: FitOptions) -> Fit:
    if data.library:
        note = f"The model was fitted on {len(data.labels):,} random mixtures of the library."
        return Fit(fit_mixtures(data), settings.model_dump(), {"notes": [note]})
    scene, given, seed = data.scene, data.labels, options.seed
    basis = scene_features(scene).basis

    # Of the labels, a sample takes part in the inner folds, and a sample of those is scored.
    data = replace(data, labels=thinned(given, seed))
    candidates, targets = _candidates(basis, data.labels), data.labels.targets
    used = choose(targets, LABELS_IN_FOLDS, seed)
    width = max(len(basis.weights) + 2 * LEADING, 3 * len(given.legend))
    most = _TABLE_BYTES // (4 * width * rows_per_scored_label(candidates))
    scored = used[choose(targets[used], max(most, 1), seed)]
    table = read_table(data, scored, candidates, options)
    examples = Examples(table, basis, targets, group_labels(data, given))

    # Fit the blend to out-of-fold scores, then refit the views that it uses on every label.
    found = predict_out_of_fold(examples, candidates, used, scored, seed)
    fine = has_finer_detail(scene, examples, found, used)
    stack = fit_stack(found, smooth=not fine)
    classifier = _refit(scene, examples, stack, settings.reject, seed)

    record: dict[str, Any] = {
        "training_pixels": len(targets),
        "scales": details.scales(stack),
        "band_importance": details.band_importance(examples.sample(LINEAR, used), basis),
        "doubtful_labels": details.doubtful_labels(stack, data.labels),
        "notes": _notes(len(given), len(targets), found.held_out, fine),
    }
    if found.held_out:
        record["reliability"] = details.reliability(stack)
    scorer = partial(classifier.score_training_scene, scene, options.memory)
    return Fit(classifier, settings.model_dump(), record, scorer)


def _candidates(basis: Basis, labels: Labels) -> Candidates:
    """Wider scales for wide fields, unless labels all over a huge scene make them too slow."""
    wide = Candidates.of(wide_fields=basis.wide_fields)
    side = 2 * reach(max(wide.margins))
    read = min(len(np.unique(labels.cells(side))) * side**2, labels.grid.window.pixels)
    return wide if read <= _MOST_PIXELS_READ else Candidates.of(wide_fields=False)


def training_memory(scene: Scene, settings: AutoSettings, device: str) -> int:
    table = 4 * (len(scene.bands.used) + 2 * LEADING) * scene.valid_pixels
    return int(min(table, _TABLE_BYTES))


def _rejection(stack: Stack, share: float) -> tuple[Floats, float]:
    """Blend the novelties as the scores are blended, and bound them on held-out labels."""
    found = stack.found
    weights = stack.blend.weights.mean(axis=0) * found.novelty.any(axis=0)
    weights = weights / weights.sum() if weights.any() else found.candidates.weights({PRINCIPAL: 1})
    # Scattered labels sample the ground that will be mapped. Polygons leave most of it new.
    rows = found.whole_field == (found.grouping.scatter < 0.5)
    return weights, float(np.quantile(found.novelty[rows | ~rows.any()] @ weights, 1 - share))


def _refit(
    scene: Scene, examples: Examples, stack: Stack, reject: float, seed: int
) -> AutoClassifier:
    candidates, weights, labels = stack.found.candidates, stack.blend.weights, len(examples.targets)
    rejecting = _rejection(stack, reject) if reject and stack.found.held_out else None
    in_use = weights.sum(axis=0) + (rejecting[0] if rejecting else 0) > 0
    views = [
        view
        for view in candidates.views
        if view == stack.gate_view or in_use[candidates.of_view(view)].any()
    ]

    def refit(view: View) -> BaseModel:
        # More labels support more landmarks, and a view earns them by its weight.
        weight = (weights[:, candidates.of_view(view)].sum(axis=1) / weights.sum(axis=1)).max()
        landmarks = LANDMARKS * (0.7 + weight) * max(labels / LABELS_IN_FOLDS, 1) ** (1 / 4)
        sample = examples.sample(view, np.arange(labels))
        return fit_base_model(view, examples.basis, sample, 32 * round(landmarks / 32), seed)

    def by_member(flat: Floats) -> Floats:
        given = dict(zip(candidates.all, flat, strict=True))
        scales = candidates.score_scales
        return np.array(
            [[given.get(Candidate(view, scale), 0) for scale in scales] for view in views]
        )

    basis, models = examples.basis, thread_map(refit, views[::-1])[::-1]
    sample = examples.sample(LINEAR, np.arange(labels))
    models.append(fit_fallback(sample, basis))
    projection, (*members, steady) = _members([*views, LINEAR], models, basis)
    strangeness = Strangeness.of(basis.projector(LEADING)(scene.sample(4096)[0]))
    return AutoClassifier(
        examples.basis.shapes,
        projection,
        examples.basis.edge_gain,
        members,
        candidates.score_scales,
        replace(stack.blend, weights=np.array([by_member(own) for own in weights])),
        views.index(stack.gate_view) if stack.gate_view else None,
        rejecting and Rejection(by_member(rejecting[0]), rejecting[1]),
        Fallback(steady, strangeness),
    )


def _members(
    views: list[View], models: list[BaseModel], basis: Basis
) -> tuple[Projection, list[Member]]:
    """The projection, and the base models as they read its features.

    The leading components come first. A base model that needs every band adds its own few axes.
    """
    columns = [basis.weights[:, :LEADING]]
    leading, members = columns[0].shape[1], []
    for view, model in zip(views, models, strict=True):
        if view.smoothed:
            members.append(Member(model, (0, min(leading, SMOOTHED_COMPONENTS)), view.scales))
        elif not model.axes[leading:].any():
            members.append(Member(replace(model, axes=model.axes[:leading]), (0, leading), (0,)))
        else:
            first, width = sum(part.shape[1] for part in columns), model.axes.shape[1]
            columns.append(basis.weights @ model.axes)
            model = replace(model, axes=np.eye(width, dtype=np.float32))
            members.append(Member(model, (first, first + width), (0,)))
    return Projection(basis.centre, np.hstack(columns)), members


def _notes(given: int, used: int, held_out: bool, fine: bool) -> list[str]:
    notes = []
    if used < given:
        notes.append(f"The model was fitted on {used:,} of the {given:,} training pixels.")
    if not held_out:
        notes.append(
            "The labels are too few to hold any out, so the scales are a guess, the confidence "
            "is not calibrated and no ground is marked unknown. "
            "Label a second place for each class."
        )
    if fine:
        notes.append("The scene has much finer detail than its labels, so the map is not smoothed.")
    return notes
