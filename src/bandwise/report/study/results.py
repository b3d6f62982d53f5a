"""What a study measured, in the shape that its tables and figures take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bandwise.arrays import Array, Floats, Integers
from bandwise.assess.metrics import Accuracy, McNemar
from bandwise.assess.paired import PairedTest, paired_tests
from bandwise.data.grid import Window
from bandwise.data.legend import Legend
from bandwise.report.study.published import Published
from bandwise.report.study.titles import split_title

CONTROL = "Position only"


class Candidate(NamedTuple):
    """One setting of a sweep, in one fold of one run."""

    fold: int
    values: dict[str, Any]
    validation_accuracy: float
    test_accuracy: float
    chosen: bool
    facts: dict[str, Any]


@dataclass(frozen=True)
class Run:
    """One model in one run. Accuracy is pooled over the run's folds, and costs are per fit."""

    number: int
    seed: int
    accuracy: Accuracy | None = None
    """None if the run failed or has not been made."""
    error: str | None = None
    position_only: float | None = None
    """On the pixels that this model scored."""
    sampled: bool = False
    paired: bool = True
    """False for a stored run on other pixels than those of its comparison."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Sizes and times, under their names in results.csv."""
    settings: dict[str, Any] = field(default_factory=dict)
    """As used in the first fold."""
    chosen: list[dict[str, Any]] = field(default_factory=list)
    """Per fold, the values that a search or a sweep chose."""
    candidates: list[Candidate] = field(default_factory=list)
    histories: list[list[dict[str, Any]]] = field(default_factory=list)
    """Per fold, a network's loss and accuracies in each epoch."""
    light: dict[str, Accuracy] = field(default_factory=dict)
    """On the same pixels, under each condition of other light that has been scored."""

    @property
    def status(self) -> str:
        return "finished" if self.accuracy else "failed" if self.error else "not run"


class MapViews(NamedTuple):
    """The class ids of one map, in the three ways that figures show them."""

    whole: Integers
    labelled: Integers
    inset: Integers
    """Not thinned."""


class Embedding(NamedTuple):
    points: Floats
    ids: Integers


@dataclass
class Row:
    """One model with its settings, over all runs."""

    name: str
    model: str
    settings: dict[str, Any]
    """Every setting that is not swept, defaults included."""
    sweep: dict[str, list[Any]]
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    map: MapViews | None = None
    embedding: Embedding | None = None

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.accuracy]

    @property
    def accuracies(self) -> list[Accuracy]:
        return [run.accuracy for run in self.runs if run.accuracy]

    def swept(self, measure: str) -> Floats:
        """A mean over runs and folds per candidate, with an axis per swept setting."""
        values = [getattr(c, measure) for run in self.finished for c in run.candidates]
        means: Floats = np.reshape(values, (-1, *map(len, self.sweep.values()))).mean(axis=0)
        return means


class Panels(NamedTuple):
    """The first run's scene, thinned to the size of a figure."""

    composite: Array
    reference: MapViews
    parts: dict[str, Integers]
    """The labels in each role, by the title of their panel."""
    inset: Window
    """In the scene's own pixels."""
    step: int
    """The scene's pixels to one of a panel, along each side."""


@dataclass
class Comparison:
    """The models of one experiment on one scene and split."""

    scene: str
    split: str
    description: str
    legend: Legend
    counts: dict[str, Integers]
    """The first run's training, validation and test pixels per class, in its first fold."""
    rows: list[Row]
    control: list[Accuracy] = field(default_factory=list)
    validation_control: list[float] = field(default_factory=list)
    mcnemar: dict[tuple[str, str], list[McNemar]] = field(default_factory=dict)
    differences: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    """Per run, the first model's OA less the second's, on the pixels that both scored."""
    overlap: list[dict[int, float]] = field(default_factory=list)
    """Per run and side of patch, the share of test patches that hold a training pixel."""
    published: Published | None = None
    """A paper's figures for this very scene and split."""
    panels: Panels | None = None
    scene_title: str = ""
    """The scene as a caption names it."""
    conditions: list[str] = field(default_factory=list)
    """The other light under which the study tests."""

    @property
    def title(self) -> str:
        return f"{self.scene_title}, {split_title(self.split)}"

    @property
    def paired_tests(self) -> dict[tuple[str, str], PairedTest]:
        return paired_tests({pair: runs for pair, runs in self.differences.items() if runs[1:]})


@dataclass
class Section:
    """One experiment."""

    name: str
    title: str
    notes: list[str]
    comparisons: list[Comparison]

    @property
    def places(self) -> tuple[str, list[str]]:
        """In words: the split or the scene that all comparisons share, and the rest of each."""
        scenes = [comparison.scene_title for comparison in self.comparisons]
        splits = [split_title(comparison.split) for comparison in self.comparisons]
        if len(set(splits)) == 1:
            return splits[0], scenes
        if len(set(scenes)) == 1:
            return scenes[0], splits
        return "", [comparison.title for comparison in self.comparisons]


@dataclass
class StudyResults:
    title: str
    citation: str | None
    notes: list[str]
    departures: list[str]
    """Each way in which the study as run differs from its file."""
    sections: list[Section]
    published_elsewhere: list[Published]
    """A paper's figures for scenes or splits that were not run."""


def mean_and_deviation(values: Iterable[Any]) -> tuple[float, float | None] | None:
    """In percent, over the runs in which the figure is estimable."""
    known = 100 * np.array([value for value in values if not np.isnan(value)])
    if not len(known):
        return None
    return float(known.mean()), float(known.std(ddof=1)) if len(known) > 1 else None


def spell(value: Any) -> str:
    """A setting's value as a study file would give it."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def spell_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {spell(value)}" for key, value in settings.items())
