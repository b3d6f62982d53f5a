"""What the header of a saved network tells a fit that starts from it. It loads no PyTorch."""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.assess.metrics import positions_in
from bandwise.data.fingerprint import fingerprint
from bandwise.data.labels import Labels
from bandwise.data.legend import Legend
from bandwise.data.training_pixels import TrainingPixels, pixels_under
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.files import expanded
from bandwise.models.file import described, stored_pixels


def names_a_file(weights: object) -> bool:
    """A scikit-learn classifier may have a setting of this name too, such as "distance"."""
    return isinstance(weights, str | Path) and expanded(weights).is_file()


def content_digest(file: str) -> str:
    """It stands for the file in a study's keys and tables."""
    path = expanded(file).absolute()
    status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(maxsize=64)
def _digest(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class SavedNetwork:
    file: str
    name: str
    settings: dict[str, Any]
    prepare: tuple[str, ...]
    legend: Legend
    pixels: tuple[TrainingPixels, ...]
    """Whose labels it has learned, from its own fit or from the weights that began that."""

    @classmethod
    def read(cls, file: str) -> "SavedNetwork":
        if not expanded(file).is_file():
            raise BandwiseError(
                f"There is no file of weights at {file}. Name a model.safetensors that classify, "
                "pretrain or a study wrote."
            )
        with described(expanded(file)) as stored:
            own, inherited = stored_pixels(stored)
            legend, steps = Legend.from_json(stored["classes"]), tuple(stored.get("prepare", ()))
            return cls(
                file, stored["name"], dict(stored["settings"]), steps, legend, own + inherited
            )

    def require_prepared_alike(self, steps: tuple[str, ...]) -> None:
        if steps != self.prepare:
            theirs, ours = (",".join(each) or "none" for each in (self.prepare, steps))
            raise BandwiseError(
                f"The weights in {self.file} are for spectra prepared by {theirs}, and not by "
                f"{ours}. Set prepare to {theirs}."
            )

    def require_unseen(self, data: TrainingSet, test: Labels) -> None:
        """Refuse test pixels, on the grid of `data`, whose labels these weights have learned."""
        seen = 0
        for cube, own, _ in data.by_cube(test) if self.pixels else ():
            record = pixels_under(self.pixels, cube.grid, fingerprint(cube.source))
            seen += int(record.holds(own).sum()) if record else 0
        if seen:
            raise BandwiseError(
                f"The weights in {self.file} were trained on {seen:,} of the {len(test):,} test "
                "pixels, so the accuracy would be too high. Test on other pixels, or start from "
                "weights that were fitted on another scene or made by pretrain."
            )

    def pixels_in(self, legend: Legend) -> tuple[TrainingPixels, ...]:
        """With the ids that their classes have in a new model, or else its `unknown`."""
        ours = {entry.name: entry.id for entry in legend}
        table = np.array(
            [*(ours.get(name, legend.unknown) for name in self.legend.names), legend.unknown]
        )
        return tuple(
            replace(record, ids=table[positions_in(self.legend, np.asarray(record.ids))])
            for record in self.pixels
        )
