"""A paper's figures. They stand beside measured ones only for the same scene and split."""

from collections.abc import Iterator

from bandwise.report.study.cells import CLASS_MEASURES, MEASURES, NONE
from bandwise.report.study.published import Published
from bandwise.report.study.results import CONTROL, Comparison, Row
from bandwise.report.study.table import Table
from bandwise.report.study.titles import scene_title, split_title

_KEYS = ("overall_accuracy", "average_accuracy", "kappa")
_HEADS = dict(zip(_KEYS, MEASURES.values(), strict=True))


def _given(paper: Published) -> dict[str, str]:
    return {key: head for key, head in _HEADS.items() if getattr(paper, key)}


def _notes(paper: Published) -> list[str]:
    source = f"Published figures are copied from the paper ({paper.source}), not reproduced."
    notes = [f"{source} {paper.note}" if paper.note else source]
    if paper.unavailable:
        names = ", ".join(paper.unavailable)
        notes.append(f"Published only: no usable specification of {names} could be obtained.")
    return notes


def add_published(table: Table, comparison: Comparison, rows: list[Row] | None = None) -> None:
    """Extend a table that has a row per model, or per one of `rows`, and then the control."""
    paper = comparison.published
    if paper is None or (rows and not any(row.name in paper.models for row in rows)):
        return
    models, width = [row.name for row in rows or comparison.rows], len(table.head)
    if not rows:
        unmeasured = [model for model in paper.models if model not in models]
        labels = [
            paper.label(m) if m in paper.unavailable else f"{m} (not run)" for m in unmeasured
        ]
        table.rows[-1:-1] = [[label, *[NONE] * (width - 1)] for label in labels]
        models += unmeasured
    given = _given(paper)
    for cells, model in zip(table.rows, [*models, CONTROL], strict=True):
        cells += [paper.figure(key, model) or NONE for key in given]
    measured = table.head.index("OA")
    table.groups = [""] * measured + ["Measured"] * (width - measured) + ["Published"] * len(given)
    table.head += given.values()
    table.breaks = [len(models)]
    table.notes += _notes(paper)


def add_published_rows(table: Table, comparisons: list[Comparison], models: list[str]) -> None:
    """Extend a table whose last columns are each comparison's three measures."""
    papers, first = [comparison.published for comparison in comparisons], len(table.rows)
    for model in models:
        cells = [paper.figure(key, model) if paper else "" for paper in papers for key in _KEYS]
        if any(cells):
            blanks = [NONE] * (len(table.head) - len(cells) - 1)
            table.rows.append([f"{model} (published)", *blanks, *(c or NONE for c in cells)])
    if len(table.rows) > first:
        table.breaks.append(first)
        table.notes += dict.fromkeys(note for paper in papers if paper for note in _notes(paper))


def published_classes(comparison: Comparison, measure: str) -> Iterator[Table]:
    paper, (key, words) = comparison.published, CLASS_MEASURES[measure]
    by_class, classes = getattr(paper, key, []), comparison.legend.classes
    names = dict(enumerate(classes, 1))
    if len(by_class) > len(classes):
        # The labels lack some of the paper's classes, so only their ids can place them.
        names = {entry.id: entry for entry in classes}
    if paper is None or not all(1 <= number <= len(by_class) for number in names):
        return
    rows = [
        [str(names[n].id), names[n].name] if n in names else [str(n), "(not in these labels)"]
        for n in range(1, len(by_class) + 1)
    ]
    yield Table(
        f"published-{key.replace('_', '-')}",
        f"Published {words[0].lower() + words[1:] if measure != 'f1' else words} per class, in %, "
        f"on {comparison.title}.",
        ["No.", "Class", *map(paper.label, paper.models), CONTROL],
        [[*row, *figures, NONE] for row, figures in zip(rows, by_class, strict=True)],
        _notes(paper),
        text_columns=2,
    )


def published_alone(paper: Published) -> Table:
    """For a scene or split on which nothing was measured."""
    given = _given(paper)
    place = f"{scene_title(paper.scene, paper.scene)}, {split_title(paper.split)}"
    return Table(
        f"published-{paper.experiment}-{paper.scene}",
        f"Published accuracy in % on {place} ({paper.source}). Not measured here, and not "
        "comparable with results on another scene or split.",
        ["Model", *given.values()],
        [
            [paper.label(model), *(paper.figure(key, model) or NONE for key in given)]
            for model in [*paper.models, CONTROL]
        ],
        _notes(paper),
        breaks=[len(paper.models)],
    )
