"""A study's results as flat records, and as CSV."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from bandwise.assess.metrics import or_none
from bandwise.report.study.results import Row, Run, StudyResults
from bandwise.tables import cell

Record = dict[str, Any]

FACTS = (
    "validation_accuracy",
    "training_pixels",
    "validation_pixels",
    "test_pixels",
    "folds",
    "epochs_run",
    "cut_short",
    "parameters",
    "multiply_adds",
    "flops",
    "multiply_adds_complete",
    "uncounted_operations",
    "training_seconds",
    "scoring_seconds",
    "test_pixels_per_second",
    "mapping_seconds",
    "map_pixels_per_second",
    "device",
    "version",
    "hardware",
    "versions",
    "patch_overlap",
    "overlap_patch",
)
_SWEEP_FACTS = (
    "parameters",
    "multiply_adds",
    "flops",
    "multiply_adds_complete",
    "training_seconds",
)
_CONFUSION = ("reference_id", "reference", "mapped_id", "mapped", "pixels")


def _runs(results: StudyResults) -> Iterator[tuple[Record, Row, Run]]:
    for section in results.sections:
        for comparison in section.comparisons:
            for row in comparison.rows:
                for run in row.runs:
                    names = {"scene": comparison.scene, "model": row.name, "run": run.number}
                    yield names | {"experiment": section.name, "split": comparison.split}, row, run


def run_records(results: StudyResults) -> list[Record]:
    """One per experiment, scene, split, model and run. Accuracies are fractions."""
    return [
        {
            **names,
            "seed": run.seed,
            "status": run.status,
            "overall_accuracy": run.accuracy and or_none(run.accuracy.overall),
            "average_accuracy": run.accuracy and or_none(run.accuracy.average),
            "kappa": run.accuracy and or_none(run.accuracy.kappa),
            "position_only_accuracy": run.position_only,
            "test_sampled": run.accuracy and run.sampled,
            **{key: run.facts.get(key) for key in FACTS},
            "base_model": row.model,
            "settings": run.settings or row.settings,
            "error": run.error,
        }
        for names, row, run in _runs(results)
    ]


def _sweep_records(results: StudyResults) -> list[Record]:
    return [
        {
            **names,
            "fold": candidate.fold,
            "settings": candidate.values,
            "validation_accuracy": candidate.validation_accuracy,
            "overall_accuracy": candidate.test_accuracy,
            "chosen": candidate.chosen,
            **{key: candidate.facts.get(key) for key in _SWEEP_FACTS},
        }
        for names, _, run in _runs(results)
        for candidate in run.candidates
    ]


def _epoch_records(results: StudyResults) -> list[Record]:
    return [
        {**names, "fold": fold, **epoch}
        for names, _, run in _runs(results)
        for fold, history in enumerate(run.histories, 1)
        for epoch in history
    ]


def _confusion_records(results: StudyResults) -> Iterator[Record]:
    """The cells that hold any pixel."""
    for names, _, run in _runs(results):
        if accuracy := run.accuracy:
            classes = [*((c.id, c.name) for c in accuracy.legend), (None, "unknown")]
            counts = np.column_stack([accuracy.confusion, accuracy.unknown])
            for row, column in np.argwhere(counts):
                cells = *classes[row], *classes[column], int(counts[row, column])
                yield names | dict(zip(_CONFUSION, cells, strict=True))


def _test_records(results: StudyResults) -> list[Record]:
    return [
        {
            "scene": comparison.scene,
            "experiment": section.name,
            "split": comparison.split,
            "model_1": first,
            "model_2": second,
            **test._asdict(),
        }
        for section in results.sections
        for comparison in section.comparisons
        for (first, second), test in comparison.paired_tests.items()
    ]


def _light_records(results: StudyResults) -> list[Record]:
    return [
        {
            **names,
            "light": condition,
            "overall_accuracy": or_none(accuracy.overall),
            "average_accuracy": or_none(accuracy.average),
            "kappa": or_none(accuracy.kappa),
        }
        for names, _, run in _runs(results)
        for condition, accuracy in run.light.items()
    ]


def csv_files(results: StudyResults) -> dict[str, str]:
    """By name, those that have any row."""
    tables = {
        "results.csv": run_records(results),
        "sweep.csv": _sweep_records(results),
        "light.csv": _light_records(results),
        "paired-tests.csv": _test_records(results),
        "confusion.csv": list(_confusion_records(results)),
        "learning-curves.csv": _epoch_records(results),
    }
    return {name: to_csv(records) for name, records in tables.items() if records}


def to_csv(records: list[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(map(cell, record.values()) for record in records)
    return text.getvalue()
