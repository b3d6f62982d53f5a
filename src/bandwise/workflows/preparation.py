"""What every call that fits a model does first."""

from dataclasses import replace
from typing import Any

from bandwise.assess.draws import within_limit
from bandwise.data.training_set import TrainingSet
from bandwise.io.read_training_set import read_training_set
from bandwise.mapping.memory import fitting_limit, parse_memory, room_for_labels
from bandwise.models.estimator import Estimator, require_two_classes
from bandwise.progress import log


def prepare(
    cubes: Any, labels: Any, estimator: Estimator, memory: str | int | None, **label_options: Any
) -> tuple[TrainingSet, Estimator]:
    """Read the training set, log what was assumed, and settle the memory limit for fitting."""
    budget = parse_memory(memory)
    with room_for_labels(budget) as room:
        data = read_training_set(cubes, labels, room=room, **label_options)
    data = replace(data, labels=within_limit(data.labels))
    require_two_classes(data.labels)
    limit = fitting_limit(budget, data, estimator)
    for cube in data.scene.cubes:
        for note in (*cube.notes, *(note for step in cube.steps for note in step.notes)):
            log.info(note)
    for note in data.labels.audit.notes:
        log.info(note)
    return data, estimator.using(memory=limit)
