"""A paper's figures. They stand beside measured ones only for the same scene and split."""

from collections.abc import Iterator

from bandwise.report.study.cells import CLASS_MEASURES, MEASURES, NONE
from bandwise.report.study.published import Published
from bandwise.report.study.results import CONTROL, Comparison, Row
from bandwise.report.study.table import Table

_KEYS = ("overall_accuracy", "average_accuracy", "kappa")
_HEADS = dict(zip(_KEYS, MEASURES.values(), strict=True))


def _given(paper: Published) -> dict[str, str]:
    return {key: head for key, head in _HEADS.items() if getattr(paper, key)}


def _notes(paper: Published) -> list[str]:
    source = f"Published figures are copied from the paper ({paper.source}), not reproduced."
    return [f"{source} {paper.note}" if paper.note else source]


def add_published(table: Table, comparison: Comparison, rows: list[Row] | None = None) -> None:
    """Extend a table that has a row per model, or per one of `rows`, and then the control."""
    paper = comparison.published
    if paper is None or (rows and not any(row.name in paper.models for row in rows)):
        return
    models, width = [row.name for row in rows or comparison.rows], len(table.head)
    if not rows:
        unmeasured = [model for model in paper.models if model not in models]
        table.rows[-1:-1] = [[f"{name} (not run)", *[NONE] * (width - 1)] for name in unmeasured]
        models += unmeasured
    given = _given(paper)
    for cells, model in zip(table.rows, [*models, CONTROL], strict=True):
        cells += [paper.figure(key, model) or NONE for key in given]
    measured = table.head.index("OA")
    table.groups = [""] * measured + ["Measured"] * (width - measured) + ["Published"] * len(given)
    table.head += given.values()
    table.breaks = [len(models)]
    table.notes += _notes(paper)


def published_classes(comparison: Comparison, measure: str) -> Iterator[Table]:
    paper, (key, words) = comparison.published, CLASS_MEASURES[measure]
    if paper is None or len(getattr(paper, key)) != len(comparison.legend):
        return
    yield Table(
        f"published-{key.replace('_', '-')}",
        f"Published {words[0].lower() + words[1:] if measure != 'f1' else words} per class, in %, "
        f"on {comparison.title}.",
        ["No.", "Class", *paper.models, CONTROL],
        [
            [str(entry.id), entry.name, *figures, NONE]
            for entry, figures in zip(comparison.legend, getattr(paper, key), strict=True)
        ],
        _notes(paper),
        text_columns=2,
    )


def published_alone(paper: Published) -> Table:
    """For a scene or split on which nothing was measured."""
    given = _given(paper)
    return Table(
        f"published-{paper.experiment}-{paper.scene}",
        f"Published accuracy in % on {paper.scene}, {paper.split}. Not measured here, and not "
        "comparable with results on another scene or split.",
        ["Model", *given.values()],
        [
            [model, *(paper.figure(key, model) or NONE for key in given)]
            for model in [*paper.models, CONTROL]
        ],
        _notes(paper),
        breaks=[len(paper.models)],
    )
