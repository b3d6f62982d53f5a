"""All that the open pages share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bandwise.app.features import Features
from bandwise.app.finish import Finish
from bandwise.app.label_file import LabelFile
from bandwise.app.live import Live
from bandwise.app.pictures import Pictures
from bandwise.data.band_matching import matched
from bandwise.data.scene import Scene
from bandwise.errors import BandwiseError
from bandwise.io.campaign import Campaign, ReadOptions
from bandwise.io.read_campaign import read_members

_CUBE_OPTIONS = ("variable", "axes", "exclude", "mask", "white", "dark")


@dataclass(frozen=True, eq=False)
class Session:
    names: list[str]
    """Of the scene's cubes."""
    skipped: list[str]
    features: Features
    pictures: Pictures
    file: LabelFile
    live: Live
    finish: Finish

    @classmethod
    def open(
        cls, cubes: list[str], labels: Path, out: Path | None = None, **reading: Any
    ) -> "Session":
        options = ReadOptions(**reading)
        campaign = Campaign.of(cubes, None, options)
        bands, members = read_members(campaign).bands, campaign.usable
        for member in members:
            if member.cube.grid.lookup:
                raise BandwiseError(
                    f"{member.cube.name} is a swath, which the page cannot place. Draw its labels "
                    "in a GIS, or orthorectify it first."
                )
        if len({member.cube.grid.transform is None for member in members}) > 1:
            raise BandwiseError(
                "Some of the cubes are georeferenced and some are not, so one file cannot hold "
                "the labels of all. Label the two kinds apart, and join them in a manifest."
            )
        scene = Scene(tuple(matched(member.cube, bands) for member in members))
        file, features = (
            LabelFile(labels, scene.cubes, options.layer, options.label_field),
            Features(scene),
        )
        given = ((name, getattr(options, name)) for name in _CUBE_OPTIONS)
        arguments = [*cubes, *(f"--{name}={value}" for name, value in given if value is not None)]
        return cls(
            [member.name for member in members],
            [f"Skipped {own.entry.title}. {own.error}" for own in campaign.members if own.error],
            features,
            Pictures(features),
            file,
            Live(features, file.snapshot),
            Finish(arguments, file, out),
        )

    @property
    def scene(self) -> Scene:
        return self.features.scene

    def close(self) -> None:
        self.finish.stop()
        self.live.close()
