"""A guard for detail that polygons cannot show, such as grains between labelled swatches."""

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.features.projection import Projection
from bandwise.models.auto.evidence import Evidence, Examples
from bandwise.models.auto.views import DISCRIMINANT, VIEWS, fit_experts
from bandwise.models.neighbourhoods import project_window

_WINDOWS = 32
_RADIUS = 8
_MOST_ERROR = 0.1
_MOST_CHANGES = 0.25
"""The share of neighbours in different classes beyond which objects are a few pixels wide."""


def has_finer_detail(
    cube: Cube,
    project: Projection,
    examples: Examples,
    evidence: Evidence,
    tried: Integers,
    seed: int,
) -> bool:
    """Whether spectra alone classify well, and yet neighbours across the scene differ in class.

    Inside a polygon smoothing can only help, so held-out polygons would never show its harm.
    """
    if not evidence.held_out or evidence.scatter > 0.5 or examples.trials.wall_to_wall:
        return False
    linear = evidence.scores[:, :DISCRIMINANT, 0, :-1].argmax(axis=2)
    errors = (linear != evidence.targets[:, None]).mean(axis=0)
    if errors.min() > _MOST_ERROR:
        return False
    view = VIEWS[errors.argmin()]
    none = [np.zeros(len(tried), bool)]
    expert = next(fit_experts(view, examples.basis, examples.sample(view, tried), none, 0, seed))
    logits = Projection(project.centre, project.weights @ expert.axes)
    changes = pairs = 0
    for row, column in np.random.default_rng(seed).integers(cube.grid.shape, size=(_WINDOWS, 2)):
        window = Window(int(row), int(column), 1, 1).grown(_RADIUS).clipped(cube.grid.window)
        scores, valid = project_window(cube, logits, window)
        classes = (scores - expert.centre).argmax(axis=2)
        for found, mask in ((classes, valid), (classes.T, valid.T)):
            both = mask[1:] & mask[:-1]
            changes += int((found[1:] != found[:-1])[both].sum())
            pairs += int(both.sum())
    # Each wrong pixel makes two changes along a line.
    return bool(changes > pairs * (_MOST_CHANGES + 2 * errors.min()))
