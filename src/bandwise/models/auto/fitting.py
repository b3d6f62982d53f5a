"""Fit the default model: survey the labels, try every view, blend, and refit those in use."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats
from bandwise.data.labels import Labels
from bandwise.features.projection import Projection
from bandwise.models.auto import account
from bandwise.models.auto.blend import Blend
from bandwise.models.auto.classifier import AutoClassifier, Member, Rejection
from bandwise.models.auto.evidence import LANDMARKS, Evidence, Examples, gather_evidence
from bandwise.models.auto.experts import Expert
from bandwise.models.auto.folds import blocks, choose, class_spacing, thinned, trials
from bandwise.models.auto.grain import has_finer_detail
from bandwise.models.auto.survey import DRAWS, GUIDE, edge_gain, survey
from bandwise.models.auto.views import LEADING, PRINCIPAL, Basis, Ladder, View, fit_experts
from bandwise.models.auto.weighing import fit_blend
from bandwise.models.contract import Fit, Training
from bandwise.models.settings import Settings
from bandwise.parallel import thread_map

_TRIED = 3_000
"""The labels that cross-validation uses."""
_ALL_USED = 12_000
"""Beyond this many labels, the number used grows as their cube root."""
_USUAL_SPACING = 16
_SURVEYED_PIXELS = 16_000_000
_SURVEY_BYTES = 600
"""Per pixel of a window around labels."""


class AutoSettings(Settings):
    reject: float = Field(
        0,
        ge=0,
        lt=1,
        description="Mark ground unlike any class as unknown, at the cost of about this share "
        "of the known ground. At 0 every pixel gets a class.",
    )


def _ladder(labels: Labels, spacing: float, memory: int) -> Ladder:
    """Wider scales for wider fields, as far as memory and reading around each label allow."""
    for zoom in (2.5, 2, 1.5):
        ladder = Ladder.widened(zoom)
        side = 2 * ladder.halo
        surveyed = min((blocks(labels, side).max() + 1) * side**2, labels.grid.window.pixels)
        window = np.prod(np.minimum(labels.grid.shape, 2 * side) + side)
        affordable = 2 * surveyed <= _SURVEYED_PIXELS and 3 * window * _SURVEY_BYTES <= memory
        if spacing >= zoom * _USUAL_SPACING and affordable:
            return ladder
    return Ladder()


def _rejection(evidence: Evidence, blend: Blend, share: float) -> Rejection:
    """Blend the novelties as the scores are blended, and bound them on held-out labels."""
    weights = blend.weights.mean(axis=0) * evidence.scores[..., -1].any(axis=0)
    if not weights.any():
        weights[PRINCIPAL, 0] = 1
    weights /= weights.sum()
    novelty = np.einsum("pvs,vs->p", evidence.scores[..., -1], weights)
    # Scattered labels sample the ground that will be mapped. Polygons leave most of it new.
    rows = evidence.apart == (evidence.scatter < 0.5)
    return Rejection(weights, float(np.quantile(novelty[rows | ~rows.any()], 1 - share)))


def _members(views: list[View], experts: list[Expert], basis: Basis) -> tuple[Floats, list[Member]]:
    """The projection's weights, and the experts as they read its features.

    The leading components come first. An expert that needs every band adds its own few axes.
    """
    columns = [basis.weights[:, :LEADING]]
    leading, members = columns[0].shape[1], []
    for view, expert in zip(views, experts, strict=True):
        if view.scales != (0,):
            members.append(Member(expert, (0, leading), view.scales))
        elif not expert.axes[leading:].any():
            members.append(Member(replace(expert, axes=expert.axes[:leading]), (0, leading), (0,)))
        else:
            first, width = sum(part.shape[1] for part in columns), expert.axes.shape[1]
            columns.append(basis.weights @ expert.axes)
            expert = replace(expert, axes=np.eye(width, dtype=np.float32))
            members.append(Member(expert, (first, first + width), (0,)))
    return np.hstack(columns), members


def _refit(
    examples: Examples,
    ladder: Ladder,
    evidence: Evidence,
    blend: Blend,
    centre: Floats,
    gain: float,
    reject: float,
    seed: int,
) -> AutoClassifier:
    """Fit the views that the blend uses on every label."""
    basis, labels = examples.basis, len(examples.targets)
    in_use = blend.weights.sum(axis=(0, 2)) > 0
    if blend.gatekeeper is not None:
        in_use[blend.gatekeeper] = True
    rejection = None
    if reject and evidence.held_out:
        rejection = _rejection(evidence, blend, reject)
        in_use |= rejection.weights.any(axis=1)
        rejection = replace(rejection, weights=rejection.weights[in_use])

    def refit(position: int) -> Expert:
        view, everything = ladder.views[position], np.arange(labels)
        # More labels support more landmarks, and a view earns them by its weight.
        weight = (blend.weights[:, position].sum(axis=1) / blend.weights.sum(axis=(1, 2))).max()
        landmarks = LANDMARKS * (0.7 + weight) * max(labels / _TRIED, 1) ** (1 / 4)
        none = [np.zeros(labels, bool)]
        sample = examples.sample(view, everything)
        return next(fit_experts(view, basis, sample, none, 32 * round(landmarks / 32), seed))

    positions = np.flatnonzero(in_use).tolist()
    experts = thread_map(refit, positions[::-1])[::-1]
    weights, members = _members([ladder.views[at] for at in positions], experts, basis)
    gatekeeper = None if blend.gatekeeper is None else positions.index(blend.gatekeeper)
    return AutoClassifier(
        Projection(centre, weights),
        gain,
        members,
        ladder.score_scales,
        replace(blend, weights=blend.weights[:, in_use], gatekeeper=gatekeeper),
        rejection,
    )


def _notes(given: int, used: int, evidence: Evidence, fine: bool) -> list[str]:
    notes = []
    if used < given:
        notes.append(f"The model was fitted on {used:,} of the {given:,} training pixels.")
    if not evidence.held_out:
        notes.append(
            "The labels are too few to hold any out, so the scales are a guess, the confidence "
            "is not calibrated and no ground is marked unknown. "
            "Label a second place for each class."
        )
    if fine:
        notes.append("The scene has much finer detail than its labels, so the map is not smoothed.")
    return notes


def fit(training: Training, settings: AutoSettings) -> Fit:
    cube, given, seed = training.cube, training.labels, training.seed
    basis = Basis.of(cube.statistics)
    project = Projection(cube.statistics.mean, basis.weights)
    table_rows = training.memory // (32 * (project.features + 3 * LEADING))
    limit = min(round(_ALL_USED * (len(given) / _ALL_USED) ** (1 / 3)), table_rows // 3)
    labels = thinned(given, limit, seed)
    targets, spacing = labels.targets, class_spacing(labels)
    ladder = _ladder(labels, spacing, training.memory)
    tried = choose(targets, _TRIED, seed)
    per_judge = max(DRAWS * len(ladder.score_scales), len(labels.legend))
    judges = tried[choose(targets[tried], max(table_rows // per_judge, 1), seed)]

    gain = edge_gain(cube, labels, Projection(project.centre, project.weights[:, :GUIDE]))
    examples = Examples(
        survey(cube, labels, judges, project, gain, ladder, seed),
        basis,
        targets,
        trials(labels, given, spacing),
    )
    evidence = gather_evidence(examples, ladder, tried, judges, settings.reject > 0, seed)
    fine = has_finer_detail(cube, project, examples, evidence, tried, seed)
    blend, counted = fit_blend(evidence, ladder, smooth=not fine)
    details: dict[str, Any] = {
        "scales": account.scales(blend, ladder),
        "band_importance": account.band_importance(examples.sample(ladder.views[0], tried), basis),
        "notes": _notes(len(given), len(labels), evidence, fine),
    }
    if evidence.held_out:
        details["reliability"] = account.reliability(blend, evidence, counted)

    classifier = _refit(
        examples, ladder, evidence, blend, project.centre, gain, settings.reject, seed
    )
    return Fit(classifier, settings.model_dump(), details)
