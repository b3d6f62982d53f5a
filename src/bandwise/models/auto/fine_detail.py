"""Guards for detail that polygons cannot show: a city's roofs, or grains between swatches."""

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.scene import Scene
from bandwise.models.auto.base_fitting import fit_base_model
from bandwise.models.auto.out_of_fold import Examples, OutOfFold
from bandwise.models.auto.tuning import CLEAN_ERROR, MOST_CHANGES, SCORE_SCALES, SMOOTHING_LOSS
from bandwise.models.auto.views import Candidate
from bandwise.models.neighbourhoods import project_window

_WINDOWS, _SIDE = 32, 17


def has_finer_detail(scene: Scene, examples: Examples, found: OutOfFold, used: Integers) -> bool:
    """Whether spectra alone classify well, and yet neighbours across the scene differ in class.

    Inside a polygon smoothing can only help, so held-out polygons would never show its harm.
    """
    if not found.held_out or found.grouping.scatter > 0.5 or found.grouping.wall_to_wall:
        return False
    wrong = (found.scores.argmax(axis=2) != found.targets[:, None]).mean(axis=0)
    errors = {v: wrong[found.candidates.unsmoothed(v)] for v in found.candidates.views if v.linear}
    view = min(errors, key=errors.__getitem__)
    if errors[view] > CLEAN_ERROR:
        return False
    model = fit_base_model(view, examples.basis, examples.sample(view, used), 0, 0)
    changes = pairs = 0
    for cube, window in scene.spread_windows(_WINDOWS, _SIDE):
        components, valid = project_window(cube, examples.basis.projector(), window)
        classes = (components @ model.axes - model.centre).argmax(axis=2)
        for image, mask in ((classes, valid), (classes.T, valid.T)):
            both = mask[1:] & mask[:-1]
            changes += int((image[1:] != image[:-1])[both].sum())
            pairs += int(both.sum())
    # Each wrong pixel makes two changes along a line.
    return bool(changes > pairs * (MOST_CHANGES + 2 * errors[view]))


def smoothing_harms(found: OutOfFold, counts: Floats) -> bool:
    """Whether held-out whole fields are mapped worse with wide smoothing than with none.

    Then the scene has no fields to remember, though a piece of a polygon always seems to be in one.
    The candidates must agree on that both when blended and one by one, since few fields are noisy.
    """
    if not counts.any() or found.grouping.wall_to_wall:
        return False
    kernels, widest = [own for own in found.candidates.all if not own.view.linear], SCORE_SCALES[-1]
    plain = [own for own in kernels if not (own.view.smoothed or own.score_scale)]
    wide = [own for own in kernels if own.view.remembers_fields or own.score_scale >= widest]

    def accuracies(candidates: list[Candidate]) -> Floats:
        scores = found.scores[:, [found.candidates.all.index(own) for own in candidates]]
        blended = scores.sum(axis=1).argmax(axis=1) == found.targets
        singly = (scores.argmax(axis=2) == found.targets[:, None]).mean(axis=1)
        return np.array([np.average(right, weights=counts) for right in (blended, singly)])

    return bool((accuracies(wide) < accuracies(plain) - SMOOTHING_LOSS).all())
