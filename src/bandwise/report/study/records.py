"""A study's results as flat records, and as CSV."""

import csv
import io
from collections.abc import Iterator
from typing import Any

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
    "training_seconds",
    "scoring_seconds",
    "test_pixels_per_second",
    "mapping_seconds",
    "map_pixels_per_second",
    "device",
    "version",
)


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


def sweep_records(results: StudyResults) -> list[Record]:
    return [
        {
            **names,
            "fold": candidate.fold,
            "settings": candidate.values,
            "validation_accuracy": candidate.validation_accuracy,
            "overall_accuracy": candidate.test_accuracy,
            "chosen": candidate.chosen,
        }
        for names, _, run in _runs(results)
        for candidate in run.candidates
    ]


def to_csv(records: list[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(map(cell, record.values()) for record in records)
    return text.getvalue()
