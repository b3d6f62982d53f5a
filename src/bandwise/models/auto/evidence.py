"""What each view makes of labels that it was not fitted on."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.groups import deal_folds
from bandwise.models.auto.experts import PIXELS
from bandwise.models.auto.folds import FOLDS, Trials
from bandwise.models.auto.survey import DRAWS, STEPS, Survey
from bandwise.models.auto.views import FIELD, PRINCIPAL, Basis, Ladder, Sample, View, fit_experts
from bandwise.parallel import chunks, thread_map

LANDMARKS = 512


@dataclass(frozen=True, eq=False)
class Evidence:
    """One row per held-out pixel and trial."""

    scores: Floats
    """(rows, views, score scales, classes + 1). The last of these is the novelty."""
    steps: Floats
    """(rows, views, neighbours, classes): each neighbour's scores less the pixel's own."""
    targets: Integers
    apart: Mask
    """Held out with its whole field, and not beside other labels."""
    units: Integers
    """What it was held out with."""
    fields: Integers
    """Its unit in the trial of whole fields."""
    emphasis: Floats
    scatter: float
    held_out: bool
    """False where labels are too few to hold any out, and the scores are of training pixels."""


@dataclass(frozen=True, eq=False)
class Examples:
    """The surveyed labels, from which each view's sample is cut."""

    survey: Survey
    basis: Basis
    targets: Integers
    trials: Trials

    def sample(self, view: View, which: Integers) -> Sample:
        fields = self.trials.apart[which]
        weights = np.bincount(fields)[fields] ** -float(view.balance)
        return Sample(
            self.survey.features(view, self.survey.labelled[which]),
            self.targets[which],
            (weights / weights.mean()).astype(np.float32),
            int(self.targets.max()) + 1,
        )


def gather_evidence(
    examples: Examples, ladder: Ladder, tried: Integers, judges: Integers, novelty: bool, seed: int
) -> Evidence:
    """Cross-validate on the labels `tried`, scoring those of them that are `judges`."""
    survey, trials, targets = examples.survey, examples.trials, examples.targets[tried]
    classes, places = int(targets.max()) + 1, np.searchsorted(tried, judges)
    folds, judged, apart = [], [], []
    for units in (trials.apart, trials.beside):
        dealt = deal_folds(targets, units[tried], FOLDS, seed)
        for held in dealt == np.arange(FOLDS)[:, None]:
            known = np.bincount(targets[~held], minlength=classes) > 0
            scored = np.flatnonzero((held & known[targets])[places])
            if len(scored) and known.sum() > 1:
                folds.append(held)
                judged.append(scored)
                apart.append(np.full(len(scored), units is trials.apart))
    held_out = sum(map(len, judged)) >= classes
    if not held_out:
        folds, judged = [np.zeros(len(tried), bool)], [np.arange(len(judges))]
        apart = [np.zeros(len(judges), bool)]

    rows = judges[np.concatenate(judged)]
    shape = (len(rows), len(ladder.views))
    scores = np.zeros((*shape, len(ladder.score_scales), classes + 1), np.float32)
    steps = np.zeros((*shape, len(STEPS), classes), np.float32)

    def try_view(position: int) -> None:
        view, first = ladder.views[position], 0
        sample = examples.sample(view, tried)
        experts = fit_experts(view, examples.basis, sample, folds, LANDMARKS, seed)
        for expert, scored in zip(experts, judged, strict=True):
            around = survey.around[scored, : 1 if view.field else None]
            pixels, back = np.unique(around, return_inverse=True)
            found = np.concatenate(
                [
                    expert(
                        survey.features(view, pixels[part]),
                        novelty=novelty or position in (PRINCIPAL, FIELD),
                    )
                    for part in chunks(len(pixels), PIXELS)
                ]
            )[back.reshape(around.shape)]
            part = slice(first, first := first + len(scored))
            scores[part, position, 0] = found[:, 0]
            if not view.field:
                drawn = found[:, 1 + len(STEPS) :].reshape(len(scored), -1, DRAWS, classes + 1)
                scores[part, position, 1:] = drawn.mean(axis=2)
            if view.scales == (0,):
                steps[part, position] = (found[:, 1 : 1 + len(STEPS)] - found[:, :1])[..., :-1]

    thread_map(try_view, range(len(ladder.views))[::-1])
    is_apart, fields = np.concatenate(apart), trials.apart[rows]
    units = np.where(is_apart, fields, trials.beside[rows])
    return Evidence(
        scores,
        steps,
        examples.targets[rows],
        is_apart,
        units,
        fields,
        trials.emphasis[rows],
        trials.scatter,
        held_out,
    )
