"""Every file that a study delivers, and the page that gathers them."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, TypeVar

import numpy as np

from bandwise.report.figures import data_uri
from bandwise.report.page import render
from bandwise.report.study.ablations import ablations_over_scenes
from bandwise.report.study.costs import machine_notes
from bandwise.report.study.drawing import Drawing
from bandwise.report.study.figures import comparison_figures, training_size
from bandwise.report.study.published_tables import published_alone
from bandwise.report.study.radars import scene_radar
from bandwise.report.study.records import csv_files
from bandwise.report.study.results import Comparison, Section, StudyResults, spell_settings
from bandwise.report.study.table import (
    Bold,
    Table,
    latex_document,
    markdown_text,
    to_latex,
    to_markdown,
)
from bandwise.report.study.tables import detailed_tables, leading_tables, overview
from bandwise.report.words import control_warning

Item = TypeVar("Item", Table, Drawing)

_PARTS = ("checking", "splitting", "preprocessing", "training", "scoring", "mapping", "reporting")
_DEPARTURES = "Departures from the study file:"


@dataclass
class _Part:
    """A stretch of the page."""

    heading: str
    level: int
    anchor: str
    experiment: str | None
    """Its title, for the captions of tables that stand outside the page."""
    paragraphs: list[str] = field(default_factory=list)
    warning: str | None = None
    tables: list[Table] = field(default_factory=list)
    drawings: list[Drawing] = field(default_factory=list)
    details: list[Table] = field(default_factory=list)
    models: list[tuple[str, str, list[str]]] = field(default_factory=list)
    """Each model's name, settings and notes."""
    failed: bool = False

    def titled(self, tables: list[Table]) -> list[Table]:
        lead = f"{self.experiment}. " if self.experiment else ""
        return [replace(table, caption=lead + table.caption) for table in tables]


def _warning(comparison: Comparison) -> str | None:
    means = [
        np.mean([a.overall for a in row.accuracies])
        for row in comparison.rows
        if row.finished and all(run.paired for run in row.runs)
    ]
    control = np.mean([accuracy.overall for accuracy in comparison.control])
    best = max(means, default=None)
    warning = control_warning({"overall_accuracy": best, "position_only_accuracy": control})
    return warning and f"About the best model: {warning}"


class Outputs:
    def __init__(self, results: StudyResults) -> None:
        self._results = results
        self._names: set[str] = set()
        self._parts: list[_Part] = []
        for section in results.sections:
            self._add(section, alone=len(results.sections) == 1)
        self._measured = [table for part in self._parts for table in part.titled(part.tables)]
        if results.published_elsewhere:
            part = self._part("Published figures for other scenes and splits", 2)
            part.paragraphs = ["Nothing in this part was measured here."]
            part.details = [self._named(published_alone(p)) for p in results.published_elsewhere]

    def _part(self, heading: str, level: int, experiment: str | None = None) -> _Part:
        self._parts.append(_Part(heading, level, f"part-{len(self._parts) + 1}", experiment))
        return self._parts[-1]

    def _file_name(self, *words: str) -> str:
        """Plain ASCII, distinct even where case is not."""
        text = unicodedata.normalize("NFKD", " ".join(words).replace("%", "pc")).lower()
        name = stem = "-".join(re.findall("[a-z0-9]+", text.encode("ascii", "ignore").decode()))[
            :120
        ]
        copies = 1
        while name in self._names:
            copies += 1
            name = f"{stem}-{copies}"
        self._names.add(name)
        return name

    def _named(self, item: Item, *prefix: str) -> Item:
        # A table and a figure may share a name, since they lie in different folders.
        kind = type(item).__name__.lower()
        return replace(
            item, name=self._file_name(kind, *prefix, item.name).removeprefix(f"{kind}-")
        )

    def _add(self, section: Section, *, alone: bool) -> None:
        prefix, title = ([], None) if alone else ([section.name], section.title)
        several = len(section.comparisons) > 1
        if several or section.notes or not alone:
            head = self._part(title or "Overview", 2, title)
            head.paragraphs = section.notes
            across = [overview(section), *ablations_over_scenes(section)] if several else []
            head.tables = [self._named(table, *prefix) for table in across]
            head.drawings = [self._named(d, *prefix) for d in scene_radar(section)]
        for scene, grouped in groupby(section.comparisons, lambda comparison: comparison.scene):
            comparisons = list(grouped)
            if len(comparisons) > 1:
                head.drawings.append(self._named(training_size(comparisons), *prefix, scene))
            for comparison in comparisons:
                words = [*prefix, scene, *[comparison.split] * (len(comparisons) > 1)]
                part = self._part(comparison.title, 2 if alone else 3, title)
                part.paragraphs, part.warning = [comparison.description], _warning(comparison)
                part.tables = [self._named(t, *words) for t in leading_tables(comparison)]
                part.drawings = [self._named(d, *words) for d in comparison_figures(comparison)]
                part.details = [self._named(t, *words) for t in detailed_tables(comparison)]
                for row in comparison.rows:
                    errors = [
                        f"Run {run.number} failed: {run.error}" for run in row.runs if run.error
                    ]
                    part.failed |= bool(errors)
                    given = {key: value for key, value in row.settings.items() if value is not None}
                    part.models.append((row.name, spell_settings(given), errors + row.notes))

    def _stated(self, table: Table) -> Table:
        """A table that travels alone carries the departures with it."""
        departures = self._results.departures
        if not departures or table.name.startswith("published-"):
            return table
        return replace(table, notes=[*table.notes, " ".join([_DEPARTURES, *departures])])

    @property
    def _opening(self) -> list[str]:
        results = self._results
        departures = [" ".join([_DEPARTURES, *results.departures])] * bool(results.departures)
        return [*filter(None, [results.citation]), *results.notes, *departures]

    def _markdown(self, tables: list[Table]) -> str:
        opening = [f"{markdown_text(paragraph)}\n" for paragraph in self._opening]
        title = f"# {markdown_text(self._results.title)}\n"
        return "\n".join([title, *opening, *map(to_markdown, tables)])

    @property
    def summary(self) -> str:
        return self._markdown(self._measured)

    def files(self, seconds: Mapping[str, float]) -> dict[str, bytes]:
        """By path within the study's folder."""
        results = self._results
        tables = [
            table for part in self._parts for table in part.titled(part.tables + part.details)
        ]
        shared: dict[str, Any] = {"bold": lambda cell: isinstance(cell, Bold)}
        texts = {
            **csv_files(results),
            "tables.md": self._markdown(tables),
            "tables.tex": latex_document(results.title, self._opening, tables),
            "report.html": render(
                "study.html",
                results=results,
                parts=self._parts,
                machines=machine_notes(
                    [r for s in results.sections for c in s.comparisons for r in c.rows]
                ),
                seconds={part: seconds.get(part, 0) for part in _PARTS},
                uri=lambda drawing: data_uri(drawing.files["svg"], "svg+xml"),
                **shared,
            ),
        }
        for table in map(self._stated, tables):
            texts[f"tables/{table.name}.tex"] = to_latex(table)
            texts[f"tables/{table.name}.md"] = to_markdown(table)
            texts[f"tables/{table.name}.html"] = render("study_table.html", table=table, **shared)
        return {name: text.encode() for name, text in texts.items()} | {
            f"figures/{drawing.name}.{suffix}": data
            for part in self._parts
            for drawing in part.drawings
            for suffix, data in drawing.files.items()
        }
