"""An assessment in plain words, for the report and the terminal alike."""

import math
import re
import textwrap
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from bandwise.data.matching import listed

Metrics = dict[str, Any]

_TESTED_ON = {
    "groups": "ground that the model had not seen",
    "cubes": "cubes that the model had not seen",
    "blocks": "held-out blocks",
    "random": "randomly drawn pixels",
    "given": "the test labels",
}
_QUESTIONS = {
    "groups": "How well would it do on fields or specimens that have no label?",
    "cubes": "How well would it do on cubes that have no label?",
    "blocks": "How well would it do on ground far from any label?",
    "random": "What would a paper report?",
    "given": "How well does it do on the test labels?",
}
_TROUBLE = re.compile(
    r"are unusable|No position:|No class:|Off the image:|Too small to|another class|On no-data:"
    r"|No usable pixel|Left out|has classes that"
)
"""The notes of a label audit that tell of a loss. The rest say how the file was understood."""
_NUMBERS = re.compile(r" \([^()]*\)(?=\.$)")
"""The list of features that ends such a note, which only an analyst needs."""
_MOST_NOTES = 6


def percent(share: float | None) -> str:
    return "not estimable" if share is None else f"{100 * share:.1f} %"


def tested_on(metrics: Metrics) -> str:
    return _TESTED_ON[metrics["split"]["kind"]]


def file_name(name: str) -> str:
    return PureWindowsPath(name).name  # It parts at either kind of slash.


def area_places(areas: Iterable[float]) -> int:
    """Decimals enough for a field trial, and none for a province."""
    total = sum(areas)
    return sum(int(total < limit) for limit in (10_000, 1_000, 100, 1, 0.1))


def place(where: Metrics) -> str:
    """Coordinates where there are any, to be typed into a GIS; or else a row and a column."""
    if where["x"] is None:
        return f"row {where['row']}, column {where['column']}"
    return f"{where['x']:.8g}, {where['y']:.8g}"


def span(interval: list[float] | None) -> str:
    """Rounded outward, so that it never looks narrower than it is."""
    if interval is None:
        return ""
    return f"{math.floor(100 * interval[0] + 1e-9)} to {math.ceil(100 * interval[1] - 1e-9)} %"


def with_interval(figures: Metrics, key: str) -> str:
    interval = (figures["intervals"] or {}).get(key)
    return percent(figures[key]) + (f" (95 % interval {span(interval)})" if interval else "")


def from_library(metrics: Metrics) -> bool:
    return "spectra" in metrics["labels"]


def headline(metrics: Metrics) -> str:
    if from_library(metrics):
        if metrics["overall_accuracy"] is None:
            return "Accuracy was not assessed."
        return f"{with_interval(metrics, 'overall_accuracy')} of the test pixels are right."
    if metrics["map_accuracy"] is None:
        return "The map's accuracy is not estimable."
    return f"An estimated {with_interval(metrics, 'map_accuracy')} of this map is right."


class Answer(NamedTuple):
    key: str
    question: str
    figure: float | None
    interval: list[float] | None
    explanation: str


def answers(metrics: Metrics) -> list[Answer]:
    """The questions that a run can answer: three, unless the labels are too few for the last."""
    intervals, kind = metrics["intervals"] or {}, metrics["split"]["kind"]
    basis = "An estimate for the ground with no label, if it all belongs to the labelled classes."
    found = [
        Answer(
            "map_accuracy",
            "How much of this map is right?",
            metrics["map_accuracy"],
            intervals.get("map_accuracy"),
            basis if metrics["map_estimate"]["pixels"] else metrics["map_estimate"]["description"],
        ),
        Answer(
            "overall_accuracy",
            _QUESTIONS[kind],
            metrics["overall_accuracy"],
            intervals.get("overall_accuracy"),
            _held_out(metrics),
        ),
    ]
    if from_library(metrics):
        return found[1:] if metrics["overall_accuracy"] is not None else []
    if papers := metrics["random_pixels"]:
        explanation = f"Papers test on random pixels from the fields that train.{control(papers)}"
        figure = papers["overall_accuracy"]
        found.append(Answer("random_pixels", _QUESTIONS["random"], figure, None, explanation))
    return found


def _held_out(metrics: Metrics) -> str:
    if metrics["overall_accuracy"] is None:
        return str(metrics["split"]["description"])
    text = (
        f"This is the overall accuracy on {tested_on(metrics)}, for "
        f"{metrics['classes_assessed']} of {len(metrics['classes'])} classes."
    )
    if metrics["split"]["kind"] in ("groups", "cubes") and metrics["group_accuracy"] is not None:
        text += (
            f" Judged whole, {percent(metrics['group_accuracy'])} of the "
            f"{metrics['test_groups']:,} held-out groups get the right class."
        )
    # Between cubes there is no nearest pixel to speak of.
    return text if metrics["split"]["kind"] == "cubes" else text + control(metrics)


def control(figures: Metrics) -> str:
    """A sentence to append, where there is a control."""
    if figures["position_only_accuracy"] is None:
        return ""
    return (
        f" Position alone scores {percent(figures['position_only_accuracy'])}, by copying the "
        "nearest label."
    )


def control_warning(figures: Metrics) -> str | None:
    """What it means when the control comes near the accuracy, if it does."""
    accuracy, position = figures["overall_accuracy"], figures["position_only_accuracy"]
    if accuracy is None or position is None or position < accuracy - 0.1:
        return None
    return (
        "Copying the class of the nearest training pixel, without looking at the image, scores "
        f"{percent(position)}, against the model's {percent(accuracy)}. So this figure does not "
        "show that the spectra tell the classes apart, or that the map is right away from the "
        "labels."
    )


def label_problems(labels: Metrics) -> list[str]:
    """What could not be used of a file of labels, from its summary."""
    counts, problems = labels["audit"], []
    notes = [_NUMBERS.sub("", note) for note in labels["notes"] if _TROUBLE.search(note)]
    if unusable := counts.get("features_unusable"):
        kind = "points" if labels["pixels"] <= counts["features_used"] else "labels"
        problems.append(
            f"{unusable:,} of {counts['features']:,} {kind} in {file_name(labels['name'])} "
            f"{'was' if unusable == 1 else 'were'} unusable."
        )
        notes = [note for note in notes if not note.endswith("are unusable.")]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES - 1 :] = [f"The inputs have {len(notes) - _MOST_NOTES + 1:,} more notes."]
    return [" ".join(problems + notes)] if problems else notes


def cautions(metrics: Metrics) -> list[str]:
    """What a reader should know before relying on the map."""
    found = label_problems(metrics["labels"])
    if metrics["test_labels"]:
        found += [f"Test labels: {note}" for note in label_problems(metrics["test_labels"])]
    untested = [entry["name"] for entry in metrics["classes"] if not entry["test_pixels"]]
    if metrics["overall_accuracy"] is None:
        found += [metrics["split"]["description"]] * (not from_library(metrics))
    elif untested:
        found.append(
            f"No labels could be held out to test {len(untested)} of the "
            f"{len(metrics['classes'])} classes: {listed(untested, 8)}."
        )
    if metrics["unknown_share"]:
        share = percent(metrics["unknown_share"])
        found.append(f"{share} of the ground is unlike any class, and is marked as unknown.")
    return [*found, *metrics.get("notes", [])]


def most_relied_on(ranges: list[Metrics]) -> str:
    def name(row: Metrics) -> str:
        first, last = (f"{end:.0f}" for end in sorted(row["wavelengths_nm"] or row["bands"]))
        ends = first if first == last else f"{first} to {last}"
        return f"{ends} nm" if row["wavelengths_nm"] else f"band{'s' * (first != last)} {ends}"

    best = sorted(ranges, key=lambda row: -row["importance"])[:3]
    named = [name(row) for row in best if row["importance"] > best[0]["importance"] / 3]
    return f"The model relies most on {', then '.join(named)}."


def _indented(text: str) -> list[str]:
    return textwrap.wrap(text, 98, initial_indent="  ", subsequent_indent="  ")


def summary(metrics: Metrics) -> list[str]:
    """The lines that `classify` prints."""
    if not answers(metrics):
        return [headline(metrics), *_indented(metrics["split"]["description"])]
    lines = []
    for answer in answers(metrics):
        interval = f" (95 % interval {span(answer.interval)})" if answer.interval else ""
        figure = "That is " * (answer.figure is None) + percent(answer.figure)
        lines.append(f"{answer.question} {figure}{interval}.")
        lines += _indented(answer.explanation)
    return [*lines, *filter(None, [control_warning(metrics)])]
