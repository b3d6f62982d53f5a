"""What a study's tables share: figures with the best in bold, and marks on models' names."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from bandwise.assess.metrics import Accuracy
from bandwise.report.study.results import CONTROL, Comparison, Row, mean_and_deviation
from bandwise.report.study.table import Bold, Partial, Table

NONE = "\N{EN DASH}"
MEASURES = {
    "overall": "OA",
    "average": "AA",
    "kappa": "κ \N{MULTIPLICATION SIGN} 100",
}
CLASS_MEASURES = {
    "producers": ("producers_accuracy", "Producer's accuracy"),
    "users": ("users_accuracy", "User's accuracy"),
    "f1": ("f1", "F1"),
}
CONTROL_NOTE = f"{CONTROL} gives each test pixel the class of the nearest training pixel."


def figure(values: Iterable[Any]) -> str:
    """Fractions from several runs, as their mean and standard deviation in percent."""
    runs = list(values)
    if (summary := mean_and_deviation(runs)) is None:
        return NONE
    (mean, deviation), defined = summary, sum(not math.isnan(value) for value in runs)
    text = f"{mean:.2f}" if deviation is None else f"{mean:.2f} ± {deviation:.2f}"
    return text if defined == len(runs) else Partial(f"{text} ({defined}/{len(runs)})")


def best_in_bold(figures: Sequence[str], runs: Sequence[int] | None = None) -> list[str]:
    """Figures that tie as printed are all bold, unless at zero.

    A mean over only some runs does not compete. `runs` are the finished runs behind each figure.
    """
    runs = runs or [1] * len(figures)
    means = [
        None
        if text == NONE or isinstance(text, Partial) or own < max(runs)
        else float(text.split()[0])
        for text, own in zip(figures, runs, strict=True)
    ]
    known = [mean for mean in means if mean is not None]
    return [
        Bold(text) if len(known) > 1 and mean and mean == max(known) else text
        for text, mean in zip(figures, means, strict=True)
    ]


def compared(
    rows: Sequence[Row], control: list[Accuracy], measure: str, position: int | None = None
) -> list[str]:
    """A measure, of the scene or of one class, for each model and then for the control."""

    def of(accuracies: list[Accuracy]) -> str:
        values = [getattr(accuracy, measure) for accuracy in accuracies]
        return figure(values if position is None else [value[position] for value in values])

    runs = [len(row.finished) for row in rows]
    return [*best_in_bold([of(row.accuracies) for row in rows], runs), of(control)]


def accuracies(comparison: Comparison, rows: list[Row]) -> dict[str, list[str]]:
    return {head: compared(rows, comparison.control, key) for key, head in MEASURES.items()}


def marked(*rows: Row) -> str:
    """A model's name, with a mark for each way in which its figures fall short."""
    runs = [run for row in rows for run in row.runs]
    cut = any(run.facts.get("cut_short") for run in runs)
    sampled = any(run.sampled for run in runs)
    unfinished = any(run.accuracy is None for run in runs)
    unpaired = not all(run.paired for run in runs)
    marks = "†" * cut + "‡" * sampled + "§" * unfinished + "¶" * unpaired
    return f"{rows[0].name} {marks}".rstrip()


def names(rows: Sequence[Row]) -> list[str]:
    return [*map(marked, rows), CONTROL]


def mark_notes(rows: Sequence[Row]) -> list[str]:
    notes = []
    if any(run.facts.get("cut_short") for row in rows for run in row.runs):
        notes.append("† The time limit cut training short.")
    samples: dict[int, dict[str, None]] = {}
    for row in rows:
        if sampled := [run for run in row.runs if run.sampled]:
            samples.setdefault(sampled[0].facts["test_pixels"], {})[row.name] = None
    if samples:
        sizes = "; ".join(
            f"{size:,}" + f" for {', '.join(of)}" * (len(samples) > 1)
            for size, of in samples.items()
        )
        notes.append(
            f"‡ Scored on a random sample of the test pixels ({sizes}); the control on all."
        )
    if unfinished := [row for row in rows if len(row.finished) < len(row.runs)]:
        counts = "; ".join(
            f"{row.name} {len(row.finished)} of {len(row.runs)}" for row in unfinished
        )
        notes.append(f"§ Some runs failed or were not made. Finished runs: {counts}.")
    if unpaired := [row for row in rows if not all(run.paired for run in row.runs)]:
        controls = "; ".join(
            f"{row.name} {figure(run.position_only for run in row.finished)}" for row in unpaired
        )
        notes.append(
            "¶ Stored runs whose pixels were split by another version of the rule, and so are not "
            f"paired with the rest. {CONTROL} on their own pixels: {controls}."
        )
    return notes


def overlap_note(comparison: Comparison) -> str:
    shares = []
    for side in comparison.overlap[0]:
        share = 100 * fmean(run[side] for run in comparison.overlap)
        text = "under 0.1" if 0 < share < 0.05 else f"{share:.1f}"
        shares.append(f"{text} % at {side} \N{MULTIPLICATION SIGN} {side}")
    return f"Test patches that hold a training pixel: {'; '.join(shares)}."


def over_runs(comparison: Comparison) -> str:
    runs = len(comparison.control)
    return "one run" if runs == 1 else f"mean ± standard deviation of {runs} runs"


def by_model(rows: list[Row], name: str, caption: str, columns: dict[str, list[str]]) -> Table:
    """A row per model, and the control last."""
    return Table(
        name,
        caption,
        ["Model", *columns],
        [list(cells) for cells in zip(names(rows), *columns.values(), strict=True)],
        mark_notes(rows),
        breaks=[len(rows)],
    )
