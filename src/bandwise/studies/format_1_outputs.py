"""Reading the outputs of a folder of format 1, which are the only record of some things."""

import csv
import io
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Floats
from bandwise.assess.metrics import Accuracy
from bandwise.report.study.table import markdown_text
from bandwise.studies.design import ComparisonDesign

_NAMES = ("experiment", "scene", "split", "model", "base_model", "seed")


@dataclass(frozen=True, eq=False)
class RecordedAccuracy(Accuracy):
    """The three figures of results.csv. Its confusion matrix is empty."""

    figures: tuple[Floats, Floats, Floats]

    @property
    def _figures(self) -> tuple[Floats, Floats, Floats]:
        return self.figures


@dataclass(frozen=True)
class KeptOutputs:
    """A folder's outputs as they were in format 1."""

    path: Path

    @property
    def summary(self) -> str:
        return (self.path / "tables.md").read_text("utf-8")

    def files(self, seconds: object) -> dict[str, bytes]:
        files = [file for file in self.path.rglob("*.*") if file.name != "study.json"]
        return {file.relative_to(self.path).as_posix(): file.read_bytes() for file in files}


def finished_lines(text: str) -> dict[tuple[str, ...], dict[str, str]]:
    rows = [row for row in csv.DictReader(io.StringIO(text)) if row["status"] == "finished"]
    return {tuple(row[key].removeprefix("'") for key in _NAMES): row for row in rows}


def cell_value(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError:
        return cell or None


def split_was_asked(tables: str, comparison: ComparisonDesign) -> bool:
    """Whether the table of pixels per class shows these labels and split options."""
    title = markdown_text(f"{comparison.entry.label}, {comparison.split.label}")
    pattern = rf"Pixels per class on {re.escape(title)}, in the first run.*\n\n((?:\|.*\n)+)\n(.*)"
    labels, experiment = comparison.trials[0].folds[0].labels, comparison.experiment
    sizes = np.bincount(labels.targets, minlength=len(labels.legend))
    for table, description in re.findall(pattern, tables):
        lines = [line.replace(",", "").split(" | ")[2:] for line in table.splitlines()[2:-2]]
        totals = [sum(int(cell.strip(" |")) for cell in line) for line in lines]
        pooled = re.search(r"pools (\d+) of the (\d+) folds", description) or [0, 1, 1]
        gap = re.search(r"gap of (\d+) pixels \(as given\)", description)
        share = re.search(r"About (\S+) % of the training", description) or [0, 0]
        if "Whole groups" in description:
            same = totals == sizes.tolist() and experiment.gap == (gap and int(gap[1]))
        else:
            # Blocks leave out a margin, and their description does not give the gap.
            same = "square blocks" in description and len(totals) == len(sizes)
            same = same and bool((totals <= sizes).all())
        folds = min(experiment.folds or int(pooled[2]), int(pooled[2]))
        if same and folds == int(pooled[1]):
            return bool(np.isclose(float(share[1]), 100 * comparison.validation))
    return False
