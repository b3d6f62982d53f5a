"""Public scenes that open by name."""

import re
from pathlib import Path

from bandwise.io.datasets.catalogue import DATASETS
from bandwise.io.datasets.dataset import Dataset

__all__ = ["DATASETS", "Dataset", "find_dataset"]


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def find_dataset(name: object) -> Dataset | None:
    """The data set of this name or title, in any letter case. A file of that name comes first."""
    if not isinstance(name, str):
        return None
    found = (each for each in DATASETS if _plain(name) in (_plain(each.name), _plain(each.title)))
    dataset = next(found, None)
    return None if dataset is None or Path(name).is_file() else dataset
