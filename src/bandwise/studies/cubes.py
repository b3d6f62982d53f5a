"""The cubes of a study's scene: those that fitting sees, and those that only test."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bandwise.assess.draws import within_limit
from bandwise.data.band_matching import matched
from bandwise.data.cube import Cube
from bandwise.data.fingerprint import fingerprint
from bandwise.data.labels import Labels
from bandwise.data.matching import listed, name_key
from bandwise.data.scene import Scene
from bandwise.errors import BandwiseError
from bandwise.io.campaign import Campaign, ReadOptions
from bandwise.io.open_cube import open_cube
from bandwise.io.read_campaign import read_members
from bandwise.progress import log
from bandwise.studies.file import SceneEntry

_READING = {"variable", "axes", "exclude", "label_field", "group_field", "layer", "unlabelled"}


@dataclass(frozen=True, eq=False)
class Opened:
    """What a scene's `cube` or `test_cube` names: one cube, a manifest or a wildcard."""

    cubes: tuple[Cube, ...]
    """As they were opened."""
    scene: Scene
    """The same, on the bands that they have in common."""
    campaign: Campaign | None = None
    """With the labels, for all but a lone cube, whose labels are read when they are needed."""
    labels: Labels | None = None
    test: Labels | None = None

    @classmethod
    def of(
        cls, source: str, entry: SceneEntry, mask: object, labels: str | None, test: str | None
    ) -> "Opened":
        reading = ReadOptions(mask=mask, **entry.model_dump(include=_READING))
        campaign = Campaign.of(source, labels, reading)
        if not (campaign.several or campaign.manifests):
            options = entry.model_dump(include={"variable", "axes", "exclude"})
            cube = open_cube(campaign.members[0].entry.cube, mask=mask, **options)
            for note in cube.notes:
                log.info(note)
            return cls((cube,), Scene.of([cube]))
        found = read_members(campaign, test).labelled()
        cubes, own = tuple(member.cube for member in found.members), within_limit(found.data.labels)
        for note in (*own.audit.notes, *(found.test.audit.notes if found.test else ())):
            log.info(f"{own.name}: {note}")
        return cls(cubes, found.data.scene, campaign, own, found.test and within_limit(found.test))

    @property
    def groups(self) -> set[str]:
        members = self.campaign.usable if self.campaign else []
        return {name_key(member.entry.group) for member in members if member.entry.group}

    @property
    def fingerprints(self) -> list[str]:
        return [fingerprint(cube.source) for cube in self.cubes]


@dataclass(frozen=True, eq=False)
class StudyCubes:
    """A Dask worker opens them again from the same entry."""

    entry: SceneEntry
    own: Opened
    tested: Opened | None
    """The `test_cube`."""

    @classmethod
    def of(cls, entry: SceneEntry) -> "StudyCubes":
        test = None if entry.test_cube else entry.test
        own = Opened.of(entry.cube, entry, entry.mask, entry.train or entry.labels, test)
        if own.campaign and entry.validation:
            raise BandwiseError(
                "A scene of several cubes takes no validation mask. Set a share of the training "
                "pixels aside instead, as in validation = 0.3 at the top of the study."
            )
        if not entry.test_cube:
            return cls(entry, own, None)
        # A model takes its background to any other cube, and so no label there may lie on it.
        maskings = (cube.masking for cube in own.cubes if cube.masking != "given")
        tested = Opened.of(entry.test_cube, entry, next(maskings, None), entry.test, None)
        if not (own.campaign or tested.campaign) and own.fingerprints == tested.fingerprints:
            return cls(entry, own, None)  # Its two masks lie on one cube.
        _require_apart(own, tested)
        for cube in tested.cubes:
            matched(cube, own.scene.bands)
        return cls(entry, own, tested)

    @property
    def fitting(self) -> Scene:
        """All that a model may see while it is fitted."""
        return self.own.scene

    @cached_property
    def layout(self) -> Scene:
        """Every cube, on the grid that the scene's labels use. The test cubes come last."""
        return Scene((*self.fitting.cubes, *self.tested.cubes)) if self.tested else self.fitting

    @property
    def opened(self) -> tuple[Cube, ...]:
        return self.own.cubes + (self.tested.cubes if self.tested else ())

    @property
    def fingerprints(self) -> list[str]:
        return self.own.fingerprints + (self.tested.fingerprints if self.tested else [])

    @property
    def skipped(self) -> list[str]:
        campaigns = [side.campaign for side in (self.own, self.tested) if side and side.campaign]
        return [member.entry.title for each in campaigns for member in each.members if member.error]

    def is_tested(self, number: int) -> bool:
        """Whether this cube of the layout is a test cube."""
        return number >= len(self.own.cubes)

    def laid_out(self, labels: Labels, *, tested: bool = False) -> Labels:
        """From the grid of the training cubes, or of the test cubes, to that of the layout."""
        if not self.tested:
            return labels
        top = self.layout.tops[len(self.own.cubes)] if tested else 0
        return replace(labels, rows=labels.rows + top, grid=self.layout.grid)

    def for_fitting(self, labels: Labels) -> Labels:
        return replace(labels, grid=self.fitting.grid) if self.tested else labels

    def on_cube(self, labels: Labels, number: int) -> Labels:
        """Those on one cube of the layout, on its own grid."""
        own = labels.take(self.layout.cube_numbers(labels.rows) == number)
        rows = own.rows - self.layout.tops[number]
        return replace(own, rows=rows, grid=self.layout.cubes[number].grid)

    def pictured(self, train: Labels) -> int:
        """The cube that a fit maps: the first that has no training pixel, or else the first."""
        if self.tested:
            return len(self.own.cubes)
        trained = np.bincount(self.layout.cube_numbers(train.rows), minlength=len(self.own.cubes))
        return int(np.argmin(trained > 0))


def _require_apart(own: Opened, tested: Opened) -> None:
    trained = set(own.fingerprints)
    if twice := [cube.name for cube in tested.cubes if fingerprint(cube.source) in trained]:
        raise BandwiseError(
            f"A test cube must not train, and these are on both sides: {listed(twice, 5)}. "
            "List each under cube or under test_cube."
        )
    if shared := sorted(own.groups & tested.groups):
        raise BandwiseError(
            f"A group is held out whole, and these are on both sides: {listed(shared, 5)}. "
            "List each group's cubes under cube or under test_cube."
        )
