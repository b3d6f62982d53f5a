"""The table of each model's size and speed."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

from bandwise.report.study.cells import NONE, compared, mark_notes, marked
from bandwise.report.study.results import CONTROL, Comparison, Row, spell_settings
from bandwise.report.study.table import Table

_COLUMNS = {
    "Parameters": ("parameters", 1),
    "Multiply-adds (M)": ("multiply_adds", 1e6),
    "FLOPs (M)": ("flops", 1e6),
    "Training (s)": ("training_seconds", 1),
    "Test pixels/s": ("test_pixels_per_second", 1),
    "Mapping (s)": ("mapping_seconds", 1),
    "Map pixels/s": ("map_pixels_per_second", 1),
}
_MAPPING = ("mapping_seconds", "map_pixels_per_second")


class _Line(NamedTuple):
    """The fits of one model with one set of settings."""

    name: str
    settings: dict[str, Any]
    fits: list[dict[str, Any]]

    def values(self, key: str) -> list[Any]:
        return [facts[key] for facts in self.fits if facts.get(key) is not None]

    def cell(self, key: str, scale: float = 1) -> str:
        """The median: a process's first fit also pays for loading libraries."""
        if not (values := self.values(key)):
            return NONE
        value = median(values) / scale
        bound = key in ("multiply_adds", "flops") and not all(self.values("multiply_adds_complete"))
        return "≥ " * bound + (f"{value:,.0f}" if value >= 100 else f"{value:.3g}")

    @property
    def epochs(self) -> str:
        used, planned = self.cell("epochs_run"), self.settings.get("epochs")
        return f"{used} of {planned}" if used != NONE and planned else used


def _lines(row: Row) -> Iterator[_Line]:
    """The row and then, since a sweep's candidates are different models, each that it chose."""
    if not any(run.candidates for run in row.runs):
        yield _Line(marked(row), row.settings, [run.facts for run in row.finished])
        return
    chosen: dict[str, _Line] = {}
    for run in row.finished:
        for each in (each for each in run.candidates if each.chosen):
            name = spell_settings(each.values)
            line = chosen.setdefault(name, _Line(name, row.settings | each.values, []))
            mapping = {key: run.facts.get(key) for key in _MAPPING if each.fold == 1}
            line.fits.append(each.facts | mapping)
    if len(chosen) > 1:
        yield _Line(marked(row), {}, [])
    for line in sorted(chosen.values(), key=lambda line: -len(line.fits)):
        count = f" ({len(line.fits)})" * (len(chosen) > 1)
        yield line._replace(name=f"{marked(row)}, {line.name}{count}")


def machine_notes(rows: list[Row]) -> list[str]:
    """The hardware and the versions, with the models that used each where they differ."""
    hardware: dict[str, dict[str, None]] = defaultdict(dict)
    software: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        for facts in (run.facts for run in row.finished):
            versions = facts.get("versions") or {"bandwise": facts["version"]}
            hardware[facts.get("hardware") or f"not recorded ({facts['device']})"][row.name] = None
            software[", ".join(map(" ".join, versions.items()))][row.name] = None
    return [
        f"{kind}{f' of {models}' * (len(used) > 1)}: {text}."
        for kind, used in (("Hardware", hardware), ("Versions", software))
        for text, models in ((text, ", ".join(names)) for text, names in used.items())
    ]


def _notes(lines: list[_Line], *, swept: bool) -> Iterator[str]:
    if any(line.fits for line in lines):
        yield "Times are per fit (median over runs). A first fit may include loading libraries."
    if swept:
        yield "A sweep has a line for each setting that it chose, with the number of such fits."
    if any(line.values("multiply_adds") for line in lines):
        yield (
            "Multiply-adds are those of the matrix products, convolutions, attention and recurrent "
            "layers of one patch, with no work shared. Each is two FLOPs."
        )
    for line in lines:
        if uncounted := ", ".join(dict.fromkeys(line.values("uncounted_operations"))):
            yield f"≥ The count for {line.name} is incomplete. Operations left out: {uncounted}."


def cost_table(comparison: Comparison) -> Table:
    rows, lines, accuracies = comparison.rows, [], []
    *overall, control = compared(rows, comparison.control, "overall")
    for row, accuracy in zip(rows, overall, strict=True):
        lines += (own := list(_lines(row)))
        accuracies += [accuracy, *[NONE] * (len(own) - 1)]
    columns = {"Epochs": [line.epochs for line in lines]}
    columns |= {head: [line.cell(*fact) for line in lines] for head, fact in _COLUMNS.items()}
    shown = {head: cells for head, cells in columns.items() if set(cells) != {NONE}}
    names = [line.name for line in lines]
    return Table(
        "costs",
        f"Size and speed on {comparison.title}.",
        ["Model", "OA", *shown],
        [
            *map(list, zip(names, accuracies, *shown.values(), strict=True)),
            [CONTROL, control, *[NONE] * len(shown)],
        ],
        [*mark_notes(rows), *_notes(lines, swept=len(lines) > len(rows)), *machine_notes(rows)],
        breaks=[len(lines)],
    )
