"""What every call that fits a model does first."""

from dataclasses import replace
from typing import Any

from bandwise.assess.draws import within_limit
from bandwise.data.looks import with_natural_colours
from bandwise.errors import BandwiseError
from bandwise.io.campaign import Campaign
from bandwise.io.library_set import has_library, library_set
from bandwise.io.read_campaign import Labelled, read_members
from bandwise.mapping.memory import fitting_limit, parse_memory, room_for_labels
from bandwise.models.estimator import Estimator, require_two_classes
from bandwise.progress import log

_CUBES_TOLD = 2
"""The notes of this many cubes are logged. `info` has those of all."""


def prepare(
    campaign: Campaign,
    estimator: Estimator,
    memory: str | int | None,
    test_labels: Any = None,
    *,
    takes_library: bool = False,
) -> tuple[Labelled, Estimator]:
    """Read the training set, log what was assumed, and settle the memory limit for fitting.

    Only a caller that assesses nothing on the training set may say that it `takes_library`.
    """
    budget = parse_memory(memory)
    with room_for_labels(budget) as room:
        if takes_library and has_library(campaign):
            _check_for_library(estimator)
            labelled = library_set(campaign, test_labels, room, estimator.options.seed)
        else:
            labelled = read_members(campaign, test_labels, room).labelled()
    data = replace(labelled.data, labels=within_limit(labelled.data.labels))
    require_two_classes(data.labels)
    limit = fitting_limit(budget, data, estimator)
    data = with_natural_colours(data)
    test = labelled.test and replace(within_limit(labelled.test), legend=data.labels.legend)
    notes = dict.fromkeys(
        note
        for cube in data.ground.cubes[:_CUBES_TOLD]
        for note in (*cube.notes, *(note for step in cube.steps for note in step.notes))
    )
    for note in (*notes, *data.labels.audit.notes):
        log.info(note)
    for note in test.audit.notes if test else ():
        log.info(f"Test labels: {note}")
    return replace(labelled, data=data, test=test), estimator.using(memory=limit)


def _check_for_library(estimator: Estimator) -> None:
    """Refuse what needs more than single spectra."""
    settings, name = estimator.settings.model_dump(), estimator.spec.name
    if "patch" in settings:
        raise BandwiseError(
            f"{name} is a network, which learns from patches of an image, and a library's spectra "
            "have no neighbours. Use auto, sam, svm, random-forest or sr-ssim."
        )
    if settings.get("reject"):
        raise BandwiseError(
            "The setting reject is measured on labelled ground, and a library has none. To mark "
            "ground as unknown, use the model sam with a threshold, such as 0.1."
        )
