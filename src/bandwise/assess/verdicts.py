"""What a model made of each held-out group as a whole."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.assess.assessment import Assessment
from bandwise.assess.fields import central_pixels


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The arrays have an entry per group."""

    groups: Integers
    rows: Integers
    """With `columns`, the group's most central pixel on the scene's grid."""
    columns: Integers
    folds: Integers
    """Counted from 1."""
    pixels: Integers
    reference: Integers
    """The id of its commonest label."""
    verdict: Integers
    """The id that most of its pixels were given."""
    confidence: Floats
    """The mean confidence in the verdict, in which a pixel that disagrees counts 0."""
    share_right: Floats

    @classmethod
    def of(cls, assessment: Assessment, groups: Integers | None = None) -> "Verdicts":
        """For the groups that were held out, or for others, given for each test pixel."""
        groups = assessment.groups if groups is None else groups
        names, groups, pixels = np.unique(groups, return_inverse=True, return_counts=True)
        reference, predicted = assessment.reference, assessment.predicted
        rows, columns = assessment.pixels
        folds = np.repeat(
            np.arange(len(assessment.folds)) + 1, [len(fold.test) for fold in assessment.folds]
        )
        centres = central_pixels(groups, np.column_stack([rows, columns]))
        # Confidence only breaks ties, so that neither the legend's order nor the label does.
        verdict = _commonest(groups, predicted, 1 + assessment.confidence / pixels[groups] / 2)
        agreeing = assessment.confidence * (predicted == verdict[groups])
        return cls(
            names,
            rows[centres],
            columns[centres],
            folds[centres],
            pixels,
            _commonest(groups, reference, np.ones(len(groups))),
            verdict,
            np.bincount(groups, agreeing) / pixels,
            np.bincount(groups, predicted == reference) / pixels,
        )

    @property
    def correct(self) -> Mask:
        correct: Mask = self.verdict == self.reference
        return correct


def _commonest(groups: Integers, ids: Integers, votes: Floats) -> Integers:
    names, positions = np.unique(ids, return_inverse=True)
    pairs, which = np.unique(groups * len(names) + positions, return_inverse=True)
    owners, choices = np.divmod(pairs, len(names))
    order = np.lexsort((-np.bincount(which, votes), owners))
    return names[choices[order[np.unique(owners, return_index=True)[1]]]]
