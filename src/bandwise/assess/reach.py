"""How much of a map lies beyond the ground that its labels sample.

Labels that sample the map fairly are as far from one another as its pixels are from them
(Linnenbrink et al., 2024, doi:10.5194/gmd-17-5897-2024). Crowded labels are nearer.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bandwise.arrays import Floats, Integers
from bandwise.assess.draws import thin
from bandwise.assess.ground import tree_of
from bandwise.assess.metrics import positions_in
from bandwise.data.labels import Labels
from bandwise.data.scene import SPACING

_LABELS, _LABELS_ASKED = 20_000, 1000
_LONE_GROUP = 0.5
"""The share of a class taken to be beyond its labels, if they are one group and cannot tell."""


@dataclass(frozen=True, eq=False)
class Reach:
    ranks: Floats
    """For each pixel, the share of groups that lie nearer to their class than it does."""
    far_share: float

    @classmethod
    def of(
        cls,
        known: Floats,
        labels: Labels,
        places: Floats,
        ids: Integers,
        weights: Floats,
        seed: int,
    ) -> "Reach":
        """For labels at the `known` places, and weighted pixels with these places and ids."""
        kept = thin(labels.targets, _LABELS, seed)
        labels, known = labels.take(kept), known[kept]
        asked = thin(labels.targets, _LABELS_ASKED, seed)
        to_labels, to_others = np.full(len(ids), np.inf), np.full(len(labels), np.inf)
        for class_id in np.unique(labels.ids):
            own = labels.ids == class_id
            to_labels[ids == class_id] = tree_of(known[own]).query(places[ids == class_id])[0]
            apart = cdist(known[own & asked], known[own])
            others = labels.groups[own & asked, None] != labels.groups[own]
            to_others[own & asked] = apart.min(axis=1, where=others, initial=np.inf)

        groups = np.unique(labels.groups[asked], return_inverse=True)[1]
        counts, to_others = 1 / np.bincount(groups)[groups], to_others[asked]
        # A class counts as on the map. Rare ones get more than their share of labels, so closer.
        targets, legend = labels.targets[asked], labels.legend
        mapped = np.bincount(positions_in(legend, ids), weights, len(legend)) + weights.mean()
        counts *= mapped[targets] / np.bincount(targets, counts)[targets]
        paired = np.isfinite(to_others)
        if not paired.any():
            return cls(_ranks(to_labels, to_labels, weights), _LONE_GROUP)
        ranks = _ranks(to_labels, to_others[paired], counts[paired])
        # Sampled ground has a mean rank of a half, and ground beyond has one of 1.
        beyond = max(2 * float(np.average(ranks, weights=weights)) - 1, 0)
        lone = counts[~paired].sum() / counts.sum()
        return cls(ranks, round(float(beyond + lone * (_LONE_GROUP - beyond)), 4))


def _ranks(distances: Floats, among: Floats, weights: Floats) -> Floats:
    """Ties count half. All other cubes are equally far, unless they have a place."""
    order = np.argsort(among)
    among, distances = among[order].clip(max=SPACING), distances.clip(max=SPACING)
    shares = np.append(0, np.cumsum(weights[order])) / weights.sum()
    below, up_to = among.searchsorted(distances), among.searchsorted(distances, "right")
    ranks: Floats = (shares[below] + shares[up_to]) / 2
    return ranks
