"""Scenes and splits as a caption names them."""

import re

from bandwise.io.datasets import find_dataset

_SPLITS = {
    r"random:(.+)%": r"\1 % for training",
    r"random:1": "one pixel per class for training",
    r"random:(\d+)": r"\1 pixels per class for training",
    r"counts:(\d+)": r"\1 pixels for training",
    r"spatial": "spatial split",
    r"spatial:(\d+)": r"spatial split in \1 folds",
    r"disjoint": "disjoint patches",
    r"disjoint:(\d+)": "disjoint patches of \\1 \N{MULTIPLICATION SIGN} \\1",
    r"cube": "whole cubes held out",
    r"cube:(\d+)": r"whole cubes held out in \1 folds",
    r"own": "given training and test pixels",
}


def scene_title(label: str, cube: str) -> str:
    """A data set's proper name, unless the study gives it another."""
    dataset = find_dataset(cube)
    return dataset.title if dataset and label in (dataset.name, cube) else label


def split_title(label: str) -> str:
    for pattern, words in _SPLITS.items():
        if match := re.fullmatch(pattern, label):
            return match.expand(words)
    return label
