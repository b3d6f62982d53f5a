"""The fitted default model: score a tile with each base model, smooth the scores and blend them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.scene import Scene
from bandwise.features.brightness import Shapes
from bandwise.features.projection import Projection
from bandwise.features.smoothing import reach
from bandwise.models.auto.base_models import PIXELS, BaseModel
from bandwise.models.auto.basis import Projector
from bandwise.models.auto.blend import Blend
from bandwise.models.auto.fallback import Strangeness
from bandwise.models.auto.scene_features import scene_features
from bandwise.models.auto.tile import Layer, Tile
from bandwise.models.auto.tuning import GUIDE, LEADING
from bandwise.models.contract import UNKNOWN, Classifier, Scores, State
from bandwise.models.neighbourhoods import affordable_side, project_window
from bandwise.parallel import chunks, thread_count, thread_map


class Member(NamedTuple):
    """A base model, and where its features come from."""

    model: BaseModel
    columns: tuple[int, int]
    """The range of the projection's features that it reads."""
    scales: tuple[float, ...]


class Rejection(NamedTuple):
    weights: Floats
    """(members, score scales): the blend of the members' novelties."""
    limit: float


class Fallback(NamedTuple):
    member: Member
    strangeness: Strangeness


@dataclass(eq=False)
class AutoClassifier(Classifier):
    shapes: Shapes | None
    projection: Projection
    edge_gain: float
    members: list[Member]
    score_scales: tuple[float, ...]
    blend: Blend
    """Its weights are (familiar and new ground, members, score scales)."""
    gate_member: int | None
    """The member whose novelty tells familiar ground from new."""
    rejection: Rejection | None
    fallback: Fallback | None
    cautious: bool = False
    """Whether strange pixels lean on the fallback."""

    def __post_init__(self) -> None:
        self.padding, self.classes = None, self.members[0].model.classes
        self.withstands_brightness = self.shapes is not None
        self._project = Projector(self.shapes, self.projection)
        in_use = self.blend.weights.sum(axis=0) > 0
        if self.rejection is not None:
            in_use |= self.rejection.weights > 0
        reaches = (in_use * [reach(scale) for scale in self.score_scales]).max(axis=1).tolist()
        self._score_margins = list(map(max, reaches, map(self._takes_stencil, self.members)))
        self._margins = {0.0: max(self._score_margins)}
        """By the scale of features, how far around the wanted pixels they are needed."""
        for member, margin in zip(self.members, self._score_margins, strict=True):
            self._margins |= {s: max(margin, self._margins.get(s, 0)) for s in member.scales}
        self.halo = max(reach(scale) + margin for scale, margin in self._margins.items())

    def _takes_stencil(self, member: Member) -> bool:
        return member.scales == (0,) and bool(self.blend.stencil.any())

    def for_unfamiliar_cube(self) -> "AutoClassifier":
        return replace(self, cautious=True)

    def project(self, spectra: Floats) -> Floats:
        return self._project(spectra)

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        whole = Window(0, 0, *valid.shape)
        box = Window.around(np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0)))
        tile = Tile(Layer(whole, features), valid, Layer(box, wanted[box.slices]), self.edge_gain)
        for scale, (first, last) in {
            s: m.columns for m in self.members for s in m.scales if s
        }.items():
            leading, target = (
                Layer(whole, features[..., first:last]),
                tile.around(self._margins[scale]),
            )
            tile.smoothed[scale] = tile.smooth(leading, scale, target)
        return self._score_tile(tile)

    def score_training_scene(
        self, scene: Scene, memory: int, rows: Integers, columns: Integers
    ) -> Iterator[tuple[Integers, Scores]]:
        """The same scores as `score` gives, from the features that fitting shares."""

        def score(cube: Cube, tile: Tile, members: Integers) -> Scores:
            window = tile.features.window
            if self.projection.features > tile.features.values.shape[2]:
                tile.features = Layer(window, project_window(cube, self.project, window)[0])
            return self._score_tile(tile)

        side = affordable_side(self, memory)
        per_pixel = self.working_memory(side, side) // (side + 2 * self.halo) ** 2
        return scene_features(scene).map_tiles(
            score, scene, (rows, columns), self._margins, memory, side, per_pixel
        )

    def _predict(self, tile: Tile, position: int) -> tuple[Layer, Layer]:
        """A member's scores and novelty, as far around the wanted pixels as they are smoothed."""
        member, margin = self.members[position], self._score_margins[position]
        window, needed = tile.around(margin), tile.needed(margin)
        unsmoothed = tile.features.over(window)[..., slice(*member.columns)]
        sources = [tile.smoothed[s].over(window) if s else unsmoothed for s in member.scales]
        asked = self.rejection is not None or position == self.gate_member
        scores = np.zeros((*needed.shape, member.model.classes), np.float32)
        novelty = np.zeros((*needed.shape, 1), np.float32)
        rows, columns = np.nonzero(needed)

        def predict(part: slice) -> None:
            at = rows[part], columns[part]
            features = np.hstack([source[at] for source in sources])
            scores[at], novelty[..., 0][at] = member.model.predict(features, novelty=asked)

        thread_map(predict, chunks(len(rows), 2 * PIXELS))
        return Layer(window, scores), Layer(window, novelty)

    def _mix(self, tile: Tile, layers: list[Layer], weights: Floats, stencil: bool) -> Floats:
        """Blend (members, score scales). Smoothing is linear, so once per scale is enough."""
        box = tile.wanted.window
        total = Layer(box, np.zeros((box.rows, box.columns, layers[0].values.shape[2]), np.float32))
        takes = np.array([stencil and self._takes_stencil(member) for member in self.members])

        def summed(shares: Floats, margin: int) -> Layer:
            window = tile.around(margin)
            parts = (
                np.float32(s) * own.over(window) for s, own in zip(shares, layers, strict=True) if s
            )
            return Layer(window, reduce(iadd, parts))

        for scale, column in zip(self.score_scales, weights.T, strict=True):
            if not scale and (column * takes).any():
                total.values[...] += tile.with_stencil(
                    summed(column * takes, 1), self.blend.stencil
                ).values
                column = column * ~takes
            if column.any():
                layer = summed(column, reach(scale))
                total.values[...] += (tile.smooth(layer, scale, box) if scale else layer).values
        return tile.at_wanted(total)

    def _score_tile(self, tile: Tile) -> Scores:
        predictions = [self._predict(tile, position) for position in range(len(self.members))]
        scores, novelties = map(list, zip(*predictions, strict=True))
        novelty = np.zeros(np.count_nonzero(tile.wanted.values), np.float32)
        if self.gate_member is not None:
            novelty = tile.at_wanted(novelties[self.gate_member])[:, 0]
        ends = self.blend.weights[: 1 if np.array_equal(*self.blend.weights) else 2]
        blends = thread_map(lambda weights: self._mix(tile, scores, weights, stencil=True), ends)
        classes, probabilities = np.empty(len(novelty), np.int32), np.empty_like(blends[0])

        def decide(part: slice) -> None:
            shares = self.blend.shares(novelty[part])
            blended = shares[:, :1] * blends[0][part] + shares[:, 1:] * blends[-1][part]
            classes[part] = blended.argmax(axis=1)
            probabilities[part] = self.blend.probabilities(blended, shares)

        thread_map(decide, chunks(len(novelty), 8 * PIXELS))
        if self.cautious and self.fallback is not None:
            self._fall_back(tile, self.fallback, novelty, Scores(classes, probabilities))
        if self.rejection is not None:
            novelty = self._mix(tile, novelties, self.rejection.weights, stencil=False)[:, 0]
            classes[novelty > self.rejection.limit] = UNKNOWN
        return Scores(classes, probabilities)

    def _fall_back(self, tile: Tile, fallback: Fallback, novelty: Floats, scores: Scores) -> None:
        """Move the scores of strange pixels, in place, toward the fallback's."""
        features = tile.features.over(tile.wanted.window)
        shares = fallback.strangeness.share(features)[tile.wanted.values]
        if self.gate_member is not None and self.members[self.gate_member].scales != (0,):
            shares *= self.blend.shares(novelty)[:, 1]  # A labelled field is never strange.
        strange = np.flatnonzero(shares)
        rows, columns = (places[strange] for places in np.nonzero(tile.wanted.values))

        def lean(part: slice) -> None:
            own = features[rows[part], columns[part], slice(*fallback.member.columns)]
            found = scores.probabilities[strange[part]]
            found += shares[strange[part], None] * (
                fallback.member.model.predict(own).scores - found
            )
            scores.classes[strange[part]], scores.probabilities[strange[part]] = (
                found.argmax(axis=1),
                found,
            )

        thread_map(lean, chunks(len(strange), PIXELS))

    def working_memory(self, rows: int, columns: int) -> int:
        def area(margin: int) -> int:
            return (rows + 2 * margin) * (columns + 2 * margin)

        features = area(self.halo) * (12 * GUIDE + 48 + 4 * LEADING * (len(self._margins) - 1))
        layers = 8 * area(max(self._score_margins)) + sum(map(area, self._score_margins))
        return features + 4 * (self.classes + 1) * layers + 8_000_000 * thread_count()

    def state(self) -> State:
        arrays = self.projection.to_arrays()
        arrays |= {f"blend.{name}": values for name, values in vars(self.blend).items()}
        members = {f"member.{position}": member for position, member in enumerate(self.members)}
        stored: dict[str, Any] = {
            "gain": self.edge_gain,
            "members": [[list(member.columns), list(member.scales)] for member in self.members],
            "score_scales": list(self.score_scales),
            "gatekeeper": self.gate_member,
            "rejection_limit": self.rejection and self.rejection.limit,
        }
        if self.rejection is not None:
            arrays["rejection.weights"] = self.rejection.weights
        if self.shapes is not None:
            arrays |= {"shapes.dark": self.shapes.dark, "shapes.shape": self.shapes.shape}
            stored["usual_brightness"] = self.shapes.usual
        if self.fallback is not None:
            members["fallback"], strangeness = self.fallback
            arrays |= {f"strangeness.{name}": values for name, values in vars(strangeness).items()}
            stored["fallback_columns"] = list(self.fallback.member.columns)
        for prefix, member in members.items():
            for name in ("axes", "centre", "landmarks", "coefficients"):
                if (values := getattr(member.model, name)) is not None:
                    arrays[f"{prefix}.{name}"] = values
        return State(stored, arrays)
