"""What `classify` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bandwise.report import words
from bandwise.workflows.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Result:
    model: Model
    metrics: dict[str, Any]
    """The content of metrics.json."""
    folder: Path

    def __str__(self) -> str:
        return "\n".join([*words.summary(self.metrics), f"Report: {self.folder / 'report.html'}"])

    def __repr__(self) -> str:
        return f"<Result in {self.folder}: {words.headline(self.metrics)}>"

    def plot(self) -> "Figure":
        """Draw the map with its legend. A large map is drawn from its overviews."""
        from bandwise.report.charts import map_figure
        from bandwise.report.previews import reduced

        return map_figure(reduced(self.folder / "map.tif"), self.model.fitted.legend)

    def _repr_html_(self) -> str:
        from bandwise.report.figures import image_uri, paint
        from bandwise.report.page import render
        from bandwise.report.previews import reduced

        fitted = self.model.fitted
        return render(
            "notebook.html",
            model=fitted,
            metrics=self.metrics,
            picture=image_uri(paint(reduced(self.folder / "map.tif"), fitted.legend)),
        )
