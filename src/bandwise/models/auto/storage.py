"""Rebuilding the default model from a file, with every array checked against the others."""

from typing import Any

import numpy as np

from bandwise.arrays import Floats
from bandwise.features.brightness import Shapes
from bandwise.models.array_checks import FLOAT, StoredArrays, positive_number, require
from bandwise.models.auto.base_models import BaseModel
from bandwise.models.auto.blend import Blend
from bandwise.models.auto.classifier import AutoClassifier, Fallback, Member, Rejection
from bandwise.models.auto.fallback import Strangeness
from bandwise.models.auto.tile import NEIGHBOURS
from bandwise.models.auto.tuning import LEADING
from bandwise.models.contract import State

_WIDEST_SCALE = 1000


def _scales(stored: list[Any]) -> tuple[float, ...]:
    require(stored and all(0 <= scale <= _WIDEST_SCALE for scale in stored), "scales are damaged")
    return tuple(stored)


def _gate(stored: StoredArrays, name: str) -> Floats:
    gate = stored.take(name, FLOAT, 2)
    require(0 < gate[0] < gate[1], f"array {name!r} does not rise")
    return gate


def _member(stored: StoredArrays, prefix: str, columns: list[int], scales: list[Any]) -> Member:
    first, last = columns
    require(0 <= first < last <= stored.sizes["features"], f"columns for {prefix[:-1]} are damaged")
    outputs: int | str = "classes"
    landmarks = coefficients = None
    if f"{prefix}landmarks" in stored.remaining:
        count, width = f"{prefix}count", f"{prefix}width"
        landmarks = stored.take(f"{prefix}landmarks", np.float32, count, len(scales), width)
        coefficients = stored.take(f"{prefix}coefficients", np.float32, count, "classes")
        outputs = landmarks[0].size
    axes = stored.take(f"{prefix}axes", np.float32, (last - first) * len(scales), outputs)
    centre = stored.take(f"{prefix}centre", np.float32, outputs)
    return Member(BaseModel(axes, centre, landmarks, coefficients), (first, last), _scales(scales))


def restore(state: State) -> AutoClassifier:
    values, stored = state.values, StoredArrays(state.arrays)
    projection, score_scales = stored.take_projection(), _scales(values["score_scales"])
    members = [_member(stored, f"member.{at}.", *own) for at, own in enumerate(values["members"])]
    smoothed = {member.columns for member in members if member.scales != (0,)}
    require(len(smoothed) < 2, "smoothed columns are damaged")
    shape = len(members), len(score_scales)
    blend = Blend(
        stored.take("blend.weights", FLOAT, 2, *shape),
        stored.take("blend.stencil", FLOAT, len(NEIGHBOURS)),
        _gate(stored, "blend.gate"),
        stored.take("blend.sharpness", FLOAT, 2),
    )
    gate_member, rejection = values["gatekeeper"], None
    sound = gate_member in (None, *range(len(members)))
    require(sound and blend.weights.min() >= 0, "blend is damaged")
    if values["rejection_limit"] is not None:
        weights = stored.take("rejection.weights", FLOAT, *shape)
        rejection = Rejection(weights, positive_number(values, "rejection_limit"))
    shapes = fallback = None
    if "usual_brightness" in values:
        dark, usual = (stored.take(f"shapes.{n}", np.float32, "bands") for n in ("dark", "shape"))
        shapes = Shapes(dark, usual, positive_number(values, "usual_brightness"))
    if "fallback_columns" in values:
        leading = min(LEADING, stored.sizes["bands"])
        precisions = stored.take("strangeness.precisions", np.float32, leading)
        strangeness = Strangeness(precisions, _gate(stored, "strangeness.gate"))
        fallback = Fallback(
            _member(stored, "fallback.", values["fallback_columns"], [0]), strangeness
        )
    stored.require_all_taken()
    gain = positive_number(values, "gain")
    return AutoClassifier(
        shapes, projection, gain, members, score_scales, blend, gate_member, rejection, fallback
    )
