"""Figures that a paper printed. They stay text, so that they are shown exactly as printed."""

from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator


class Published(BaseModel):
    """One table of a paper, on one scene. Each list runs along `models`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    source: str
    experiment: str = "comparison"
    scene: str
    split: str
    models: list[str]
    unavailable: list[str] = []
    """Those of `models` that cannot be built, and so have published figures only."""
    note: str | None = None
    overall_accuracy: list[str]
    average_accuracy: list[str] | None = None
    kappa: list[str] | None = None
    chosen: list[str] | None = None
    """The values that a grid search or a sweep chose."""
    producers_accuracy: list[list[str]] = []
    """A list per class, in order of class id."""
    users_accuracy: list[list[str]] = []
    f1: list[list[str]] = []
    mcnemar: list[tuple[str, str, str]] = []
    """Two models, and their statistic."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        overall = [self.overall_accuracy, self.average_accuracy, self.kappa, self.chosen]
        for figures in [*overall, *self.producers_accuracy, *self.users_accuracy, *self.f1]:
            if figures is not None and len(figures) != len(self.models):
                raise ValueError(f"Each list needs {len(self.models)} figures, one per model.")
        if stray := [name for name in self.unavailable if name not in self.models]:
            raise ValueError(f"unavailable names {stray[0]!r}, which is not among its models.")
        return self

    def label(self, model: str) -> str:
        return f"{model} (published only)" if model in self.unavailable else model

    def figure(self, measure: str, model: str) -> str:
        figures: list[str] | None = getattr(self, measure)
        return figures[self.models.index(model)] if figures and model in self.models else ""
