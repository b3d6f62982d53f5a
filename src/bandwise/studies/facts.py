"""The sizes and times of a fit and of a run, under their names in results.csv."""

from typing import Any

import numpy as np

from bandwise.assess.draws import thin
from bandwise.studies.format_1_fits import is_built_in
from bandwise.studies.scenes import TRAIN, VALIDATION
from bandwise.studies.trials import Fold

Facts = dict[str, Any]

_AVERAGED = (
    "training_pixels",
    "validation_pixels",
    "epochs_run",
    "training_seconds",
    "scoring_seconds",
)


def training_seconds(fit: dict[str, Any]) -> float:
    """A network's own clock leaves out its preprocessing, and runs on across a checkpoint."""
    return float(fit["details"].get("training_seconds", fit["seconds"]))


def _pixels(fit: dict[str, Any], fold: Fold) -> Facts:
    """A model need not train on all that it is given."""
    details, training, validation = fit["details"], fold.count(TRAIN), fold.count(VALIDATION)
    if "validation_pixels" in details:
        # With none from the study, a network's recipe takes its own from the training pixels.
        training -= 0 if validation else details["validation_pixels"]
        validation = details["validation_pixels"]
    elif most := fit["settings"].get("max_pixels"):
        training = int(thin(fold.pixels(TRAIN).targets, most).sum())
    return {
        "training_pixels": details.get("training_pixels", training),
        "validation_pixels": validation,
    }


def arithmetic(model: str, details: dict[str, Any]) -> Facts:
    if (count := details.get("multiply_adds")) is None:
        return {}
    # The first release passed over unknown operations in silence. Its own networks had none.
    unknown = [] if is_built_in(model) else ["any that an earlier release missed"]
    uncounted = details.get("uncounted_operations", unknown)
    return {
        "multiply_adds": count,
        "flops": 2 * count,
        "multiply_adds_complete": not uncounted,
        "uncounted_operations": ", ".join(uncounted) or None,
    }


def _hardware(machine: dict[str, Any]) -> str:
    threads = f"{machine['threads']} thread" + "s" * (machine["threads"] != 1)
    text = f"{machine['processor']} ({threads}, {machine['memory_gb']} GB, {machine['system']})"
    return f"{text} with {machine['gpu']}" if "gpu" in machine else text


def fit_facts(fit: dict[str, Any], fold: Fold, tested: int, scoring_seconds: float) -> Facts:
    """From its fit.json."""
    details, machine = fit["details"], fit.get("machine")
    return {
        **_pixels(fit, fold),
        **{key: details.get(key) for key in ("epochs_run", "parameters")},
        **arithmetic(fit["model"], details),
        "test_pixels": tested,
        "cut_short": bool(details.get("cut_short")),
        "training_seconds": training_seconds(fit),
        "scoring_seconds": scoring_seconds,
        "test_pixels_per_second": tested / scoring_seconds if scoring_seconds else None,
        "device": details.get("device") or "cpu",
        "version": fit["version"],
        "hardware": machine and _hardware(machine),
        "versions": machine and machine["versions"],
    }


def mean(values: list[Any]) -> float | int | None:
    if None in values:
        return None
    return values[0] if len(set(values)) == 1 else float(np.mean(values))


def run_facts(folds: list[Facts]) -> Facts:
    """A network's size is the first fold's, as its settings are: a sweep chooses in each fold."""
    tested = sum(facts["test_pixels"] for facts in folds)
    return {
        **folds[0],
        **{key: mean([facts[key] for facts in folds]) for key in _AVERAGED},
        "test_pixels": tested,
        "folds": len(folds),
        "cut_short": any(facts["cut_short"] for facts in folds),
        "test_pixels_per_second": tested / sum(facts["scoring_seconds"] for facts in folds),
    }
