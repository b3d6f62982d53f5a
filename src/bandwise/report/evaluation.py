"""The page of `evaluate --report`: a finished map, checked against reference labels."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.assess.area import MappedAreas
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.files import atomic
from bandwise.io.class_map import ClassMap
from bandwise.report.canvas import Canvas
from bandwise.report.figures import image_uri, paint
from bandwise.report.map_checks import comparison, estimate_checked
from bandwise.report.page import render
from bandwise.report.previews import reduced_map

_ROUTINE = re.compile("pixels that trained|fell on training pixels")
"""Notes that tell of the method, and of nothing wrong."""
_VERDICTS = Legend.of((1, 2), {1: "right", 2: "wrong"}, {1: (0, 90, 170), 2: (235, 95, 0)})


def write_evaluation(
    path: Path,
    result: dict[str, Any],
    class_map: ClassMap,
    areas: MappedAreas,
    test: Labels,
    mapped: Integers,
) -> None:
    """`result` is what `evaluate` returns, and `mapped` the map's class at each test pixel."""
    canvas = Canvas.of([class_map.grid])
    picture = reduced_map(class_map, canvas.step)
    verdicts = canvas.mark([(test, 1 + (mapped != test.ids))])

    def legend_of(figures: dict[str, Any] | None) -> Legend | None:
        return (
            test.legend.only(np.array([c["id"] for c in figures["classes"]])) if figures else None
        )

    notes = [note for note in result["notes"] if note not in result["labels"]["notes"]]
    training_notes = list(filter(_ROUTINE.search, notes))
    page = render(
        "evaluation.html",
        m=result,
        weighted=result["area_weighted"],
        legend=legend_of(result),
        weighted_legend=legend_of(result["area_weighted"]),
        areas=areas,
        canvas=canvas,
        layers={
            "map": image_uri(canvas.draw([(class_map.grid, picture, (canvas.step, canvas.step))])),
            "checked": image_uri(paint(verdicts, _VERDICTS)),
        },
        cautions=[note for note in notes if note not in training_notes],
        training_notes=training_notes,
        verdicts=_VERDICTS,
        comparison=comparison(result),
        estimate_checked=estimate_checked(result),
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
