"""What every call that fits a model does first."""

from dataclasses import replace
from typing import Any

from bandwise.assess.draws import within_limit
from bandwise.data.looks import with_natural_colours
from bandwise.io.campaign import Campaign
from bandwise.io.read_campaign import Labelled, read_members
from bandwise.mapping.memory import fitting_limit, parse_memory, room_for_labels
from bandwise.models.estimator import Estimator, require_two_classes
from bandwise.progress import log

_CUBES_TOLD = 2
"""The notes of this many cubes are logged. `info` has those of all."""


def prepare(
    campaign: Campaign, estimator: Estimator, memory: str | int | None, test_labels: Any = None
) -> tuple[Labelled, Estimator]:
    """Read the training set, log what was assumed, and settle the memory limit for fitting."""
    budget = parse_memory(memory)
    with room_for_labels(budget) as room:
        labelled = read_members(campaign, test_labels, room).labelled()
    data = replace(labelled.data, labels=within_limit(labelled.data.labels))
    require_two_classes(data.labels)
    limit = fitting_limit(budget, data, estimator)
    data = with_natural_colours(data)
    test = labelled.test and replace(within_limit(labelled.test), legend=data.labels.legend)
    notes = dict.fromkeys(
        note
        for cube in data.scene.cubes[:_CUBES_TOLD]
        for note in (*cube.notes, *(note for step in cube.steps for note in step.notes))
    )
    for note in (*notes, *data.labels.audit.notes):
        log.info(note)
    for note in test.audit.notes if test else ():
        log.info(f"Test labels: {note}")
    return replace(labelled, data=data, test=test), estimator.using(memory=limit)
