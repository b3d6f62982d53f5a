"""The fitted default model: score a tile with each expert, smooth the scores and blend them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter

from bandwise.arrays import Floats, Integers, Mask
from bandwise.features.products import Product
from bandwise.features.projection import Projection
from bandwise.features.smoothing import Edges, reach
from bandwise.models.auto.blend import Blend
from bandwise.models.auto.experts import PIXELS, Expert
from bandwise.models.auto.survey import GUIDE, STEPS
from bandwise.models.contract import UNKNOWN, Classifier, Scores, State
from bandwise.parallel import chunks, thread_count, thread_map

_BLEND_ARRAYS = ("weights", "stencil", "gate", "sharpness")


@dataclass(frozen=True, eq=False)
class Member:
    """An expert, and where its features come from."""

    expert: Expert
    columns: tuple[int, int]
    """The range of the projection's features that it reads."""
    scales: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Rejection:
    weights: Floats
    """(members, score scales): the blend of the members' novelties."""
    limit: float


class _Tile:
    """Arrays that cover a tile and a margin around it, which their shape gives away."""

    def __init__(self, features: Floats, valid: Mask, wanted: Mask, gain: float) -> None:
        self.features, self.valid, self.wanted, self.gain = features, valid, wanted, gain

    def part(self, shape: tuple[int, ...], margin: int) -> tuple[slice, slice]:
        skipped = (shape[0] - self.wanted.shape[0]) // 2 - margin
        return slice(skipped, shape[0] - skipped), slice(skipped, shape[1] - skipped)

    def cut(self, values: Floats, margin: int) -> Floats:
        return values[self.part(values.shape, margin)]

    @cached_property
    def _edges(self) -> Edges:
        return Edges.of(self.features[..., :GUIDE] * np.float32(self.gain), self.valid)

    def smooth(self, values: Floats, scale: float, margin: int) -> Floats:
        """Values that are right out to this margin, and may reach beyond it."""
        if not scale:
            return values
        margin += reach(scale)
        edges = self._edges.cut(*self.part(self.valid.shape, margin))
        return edges.smooth(self.cut(values, margin), scale)

    def needed(self, margin: int) -> Mask:
        """The valid pixels within a margin of a wanted one."""
        near: Mask = self.valid[self.part(self.valid.shape, margin)]
        if not self.wanted.all():
            near = near & maximum_filter(np.pad(self.wanted, margin), 2 * margin + 1)
        return near

    def with_stencil(self, scores: Floats, stencil: Floats) -> Floats:
        """A neighbour with no data counts as the pixel itself."""
        scores, valid = self.cut(scores, 1), self.valid[self.part(self.valid.shape, 1)]
        own, (rows, columns) = self.cut(scores, 0), self.wanted.shape
        total = own.copy()
        for weight, (down, across) in zip(stencil.astype(np.float32), STEPS, strict=True):
            beside = slice(1 + down, 1 + down + rows), slice(1 + across, 1 + across + columns)
            total += (scores[beside] - own) * (weight * valid[beside])[..., None]
        return total


@dataclass(eq=False)
class AutoClassifier(Classifier):
    projection: Projection
    gain: float
    """Scales the first features into the guide of the smoothing."""
    members: list[Member]
    score_scales: tuple[float, ...]
    blend: Blend
    """Its views are the members."""
    rejection: Rejection | None

    def __post_init__(self) -> None:
        self._product = Product(self.projection.weights, self.projection.centre)
        weights = self.blend.weights.sum(axis=0) > 0
        if self.rejection is not None:
            weights |= self.rejection.weights > 0
        self._margins = [
            max(
                [
                    int(self._takes_stencil(member)),
                    *map(reach, np.compress(used, self.score_scales)),
                ]
            )
            for member, used in zip(self.members, weights, strict=True)
        ]
        self.halo = max(
            margin + reach(max(member.scales))
            for member, margin in zip(self.members, self._margins, strict=True)
        )

    def project(self, spectra: Floats) -> Floats:
        # A last digit that changed with the tile could move an edge, and so a pixel's class.
        features = np.empty((len(spectra), self.projection.features), np.float32)

        def project(part: slice) -> None:
            features[part] = self._product(spectra[part])

        thread_map(project, chunks(len(spectra), PIXELS // 2))
        return features

    def _takes_stencil(self, member: Member) -> bool:
        return member.scales == (0,) and bool(self.blend.stencil.any())

    def _score_members(self, tile: _Tile) -> Iterator[Floats]:
        """Each member's (rows, columns, classes + 1), with its margin."""
        smoothed: dict[float, Floats] = {}
        for position, (member, margin) in enumerate(zip(self.members, self._margins, strict=True)):
            sources = []
            for scale in member.scales:
                features = tile.features[..., slice(*member.columns)]
                if scale and scale not in smoothed:
                    pairs = zip(self.members, self._margins, strict=True)
                    widest = max(own for other, own in pairs if scale in other.scales)
                    smoothed[scale] = tile.smooth(features, scale, widest)
                sources.append(tile.cut(smoothed.get(scale, features), margin))
            novelty = self.rejection is not None or position == self.blend.gatekeeper
            yield _score_pixels(member.expert, sources, tile.needed(margin), novelty)

    def _mix(
        self, tile: _Tile, scores: list[Floats], weights: Floats, stencil: bool = True
    ) -> Floats:
        """Blend (members, score scales). Smoothing is linear, so once per scale is enough."""
        total = np.zeros((*tile.wanted.shape, scores[0].shape[2]), np.float32)
        for scale, column in zip(self.score_scales, weights.T.astype(np.float32), strict=True):
            for stencilled in (False, True):
                margin = max(reach(scale), stencilled)
                layer = None
                for member, own, weight in zip(self.members, scores, column, strict=True):
                    if weight and stencilled == (
                        stencil and not scale and self._takes_stencil(member)
                    ):
                        share = weight * tile.cut(own, margin)
                        layer = share if layer is None else np.add(layer, share, out=layer)
                if layer is not None and stencilled:
                    total += tile.with_stencil(layer, self.blend.stencil)
                elif layer is not None:
                    total += tile.cut(tile.smooth(layer, scale, 0), 0)
        return total[tile.wanted]

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        tile = _Tile(features, valid, wanted, self.gain)
        found = list(self._score_members(tile))
        scores = [own[..., :-1] for own in found]
        novelties = [own[..., -1:] for own in found]
        if self.blend.gatekeeper is None:
            gate = np.zeros(np.count_nonzero(wanted), np.float32)
        else:
            gate = tile.cut(novelties[self.blend.gatekeeper], 0)[wanted, 0]
        ends = self.blend.weights[: 1 if np.array_equal(*self.blend.weights) else 2]
        blends = thread_map(lambda weights: self._mix(tile, scores, weights), ends)
        classes, probabilities = np.empty(len(gate), np.int32), np.empty_like(blends[0])

        def decide(part: slice) -> None:
            shares = self.blend.shares(gate[part])
            blended = shares[:, :1] * blends[0][part] + shares[:, 1:] * blends[-1][part]
            classes[part] = blended.argmax(axis=1)
            probabilities[part] = self.blend.probabilities(blended, shares)

        thread_map(decide, chunks(len(gate), 8 * PIXELS))
        if self.rejection is not None:
            novelty = self._mix(tile, novelties, self.rejection.weights, stencil=False)[:, 0]
            classes[novelty > self.rejection.limit] = UNKNOWN
        return Scores(classes, probabilities)

    def working_memory(self, rows: int, columns: int) -> int:
        def area(margin: int) -> int:
            return (rows + 2 * margin) * (columns + 2 * margin)

        classes = self.members[0].expert.classes + 1
        smoothed = {s: m.columns[1] for m in self.members for s in m.scales if s}
        features = area(self.halo) * (12 * GUIDE + 48 + 4 * sum(smoothed.values()))
        layers = 8 * area(max(self._margins)) + sum(map(area, self._margins))
        return features + 4 * classes * layers + 8_000_000 * thread_count()

    def state(self) -> State:
        arrays = self.projection.to_arrays()
        arrays |= {f"blend.{name}": getattr(self.blend, name) for name in _BLEND_ARRAYS}
        for position, member in enumerate(self.members):
            arrays |= member.expert.to_arrays(f"member.{position}.")
        if self.rejection is not None:
            arrays["rejection.weights"] = self.rejection.weights
        values = {
            "gain": self.gain,
            "members": [[list(member.columns), list(member.scales)] for member in self.members],
            "score_scales": list(self.score_scales),
            "gatekeeper": self.blend.gatekeeper,
            "rejection_limit": None if self.rejection is None else self.rejection.limit,
        }
        return State(values, arrays)

    @classmethod
    def restore(cls, state: State) -> "AutoClassifier":
        values, arrays = state
        limit = values["rejection_limit"]
        return cls(
            Projection.from_arrays(arrays),
            values["gain"],
            [
                Member(Expert.from_arrays(arrays, f"member.{at}."), tuple(columns), tuple(scales))
                for at, (columns, scales) in enumerate(values["members"])
            ],
            tuple(values["score_scales"]),
            Blend(
                gatekeeper=values["gatekeeper"], **{n: arrays[f"blend.{n}"] for n in _BLEND_ARRAYS}
            ),
            None if limit is None else Rejection(arrays["rejection.weights"], limit),
        )


def _score_pixels(expert: Expert, sources: list[Floats], needed: Mask, novelty: bool) -> Floats:
    rows, columns = np.nonzero(needed)
    scores = np.zeros((*needed.shape, expert.classes + 1), np.float32)

    def score(part: slice) -> None:
        places: tuple[Integers, Integers] = rows[part], columns[part]
        scores[places] = expert(np.hstack([source[places] for source in sources]), novelty=novelty)

    thread_map(score, chunks(len(rows), PIXELS))
    return scores
