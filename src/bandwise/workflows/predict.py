"""Mapping cubes into files with a fitted model."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bandwise.data.band_matching import matched
from bandwise.data.cube import Cube
from bandwise.errors import BandwiseError, import_extra
from bandwise.files import PathLike, check_outputs, publish
from bandwise.io.open_cube import open_cube
from bandwise.mapping.engine import check_tile_size
from bandwise.mapping.formats import ENDINGS, check_format, is_derived
from bandwise.mapping.memory import check_memory, parse_memory
from bandwise.mapping.names import distinct_stems, expand
from bandwise.mapping.to_files import MapSummary, Outputs, cube_version, digest, map_to_files
from bandwise.mapping.workspace import workspace
from bandwise.models import adaptation
from bandwise.models.devices import check_device
from bandwise.models.file import model_digest, read_model
from bandwise.models.plugins import load_plugins
from bandwise.progress import log

if TYPE_CHECKING:
    from bandwise.workflows.model import Model

_ENDS = ("-confidence", "-probabilities")


@dataclass(frozen=True)
class Prediction:
    source: str
    outputs: Outputs
    summary: MapSummary | None = None
    """None if the cube failed, or if an interrupted run over several had already mapped it."""
    error: str | None = None


@dataclass(frozen=True)
class _Target:
    """One cube's outputs, and the receipt by which an unfinished run over several knows them."""

    source: str
    outputs: Outputs
    receipt: Path

    def stamp(self, outputs: Outputs) -> str:
        return digest([(s.st_size, s.st_mtime_ns) for s in map(Path.stat, outputs.paths)])

    def mapped_from(self) -> str | None:
        """The version of the cube that this very command mapped into the present outputs."""
        with suppress(OSError):
            stamp, _, version = self.receipt.read_text(encoding="utf-8").partition(" ")
            return version if stamp == self.stamp(self.outputs) else None
        return None

    def check(self, inputs: Sequence[Path], *, overwrite: bool) -> None:
        overwrite = overwrite or self.mapped_from() is not None
        for file in self.outputs.files:
            check_outputs([file], inputs, overwrite=overwrite or is_derived(file))


def _outputs(
    sources: list[str], out: Path, format: str | None, confidence: bool, probabilities: bool
) -> list[Outputs]:
    extras = [_ENDS[0] * confidence, _ENDS[1] * probabilities]
    ending = f".{(format or 'tif').lower().lstrip('.')}"
    if out.is_dir() or not out.suffix or (len(sources) > 1 and out.suffix.lower() not in ENDINGS):
        stems = distinct_stems(sources, list(dict.fromkeys(["", *extras])))
        maps = [out / f"{stem}{ending}" for stem in stems]
    elif len(sources) > 1:
        raise BandwiseError(
            f"There are {len(sources)} cubes, and {out} names one file. Give --out a folder."
        )
    elif format and ending != out.suffix.lower():
        raise BandwiseError(f"--format {format} contradicts the name {out}. Leave --format out.")
    else:
        maps = [out]
    return [
        Outputs(path, *(path.with_name(f"{path.stem}{x}.tif") if x else None for x in extras))
        for path in maps
    ]


def _input_files(sources: list[str], opener: Callable[[str], Cube]) -> list[Path]:
    files = [Path(source) for source in sources if "://" not in source]
    for source in list(files):
        # A cube that does not open is reported when its turn comes.
        with suppress(BandwiseError, OSError):
            files += opener(str(source)).files
    return files


def predict(
    model: "PathLike | Model",
    cubes: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    format: str | None = None,
    confidence: bool = False,
    probabilities: bool = False,
    min_pixels: int = 1,
    adapt: str = "auto",
    variable: str | None = None,
    axes: str | None = None,
    exclude: str | None = None,
    mask: PathLike | None = None,
    tile_size: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    plugins: Iterable[PathLike] | None = None,
    overwrite: bool = False,
) -> list[Prediction]:
    """Map files, URLs or wildcards into `out`: a file for one cube, a folder for several.

    With `adapt="auto"`, a cube's light is corrected where the evidence shows that to be right.
    A lone cube's failure is raised. Among several, it is recorded in that cube's `error`, and the
    others finish. The same call continues an interrupted one.
    """
    budget = parse_memory(memory)
    check_tile_size(tile_size)
    adaptation.check_mode(adapt)
    plugin_files = [Path(plugin) for plugin in plugins or ()]
    load_plugins(plugin_files)
    inputs = [*plugin_files, *([Path(mask)] if mask else [])]
    if isinstance(model, str | os.PathLike):
        fitted = read_model(model)
        inputs.append(Path(model))
    else:
        fitted = model.fitted
    listed = [cubes] if isinstance(cubes, str | os.PathLike) else cubes
    sources = expand(os.fspath(cube) for cube in listed)
    if not sources:
        raise BandwiseError("There is no cube to map. Name at least one.")
    opener = partial(open_cube, variable=variable, axes=axes, exclude=exclude, mask=mask)

    command = [model_digest(fitted), min_pixels, adapt, variable, axes, exclude, str(mask)]
    targets = []
    for source, outputs in zip(
        sources, _outputs(sources, Path(out), format, confidence, probabilities), strict=True
    ):
        check_format(outputs.map, fitted.legend)
        receipt = outputs.map.with_name(f".{digest([command, source, outputs.map.name])}.mapped")
        targets.append(_Target(source, outputs, receipt))
    if any(file.exists() for target in targets for file in target.outputs.files):
        inputs += _input_files(sources, opener)
    for target in targets:
        target.check(inputs, overwrite=overwrite)

    with ExitStack() as stack:
        cluster = None
        if scheduler:
            import_extra("distributed", "cluster", "--scheduler")
            from bandwise.mapping.workers import start_cluster

            cluster = stack.enter_context(
                start_cluster(scheduler, fitted, plugins=plugin_files, device=device)
            )
        else:
            check_device(device)
            fitted.classifier.to(device)

        def map_one(target: _Target) -> MapSummary | None:
            cube, final = opener(target.source), target.outputs
            matched(cube, fitted.bands)
            version = cube_version(cube)
            if target.mapped_from() == version:
                log.info(f"{final.map} was finished by an earlier run.")
                return None
            for note in cube.notes:
                log.info(note)
            settled = adaptation.adapt(cube, fitted, adapt)
            extra = final.memory(min_pixels)
            limit = check_memory(budget, cube, fitted, extra=extra, tile_size=tile_size)
            with workspace(final.map) as work:
                # Another run may have finished since the first look.
                target.check(cube.files, overwrite=overwrite)
                staged = final.inside(work.staged)
                summary = map_to_files(
                    cube,
                    fitted,
                    staged,
                    work.tiles,
                    adaptation=settled,
                    memory=limit,
                    tile_size=tile_size,
                    min_pixels=min_pixels,
                    cluster=cluster,
                )
                if len(targets) > 1:
                    target.receipt.write_text(f"{target.stamp(staged)} {version}", encoding="utf-8")
                publish(work.staged, final.map.parent, [file.name for file in final.files])
            for end in _ENDS:
                old = final.map.with_name(f"{final.map.stem}{end}.tif")
                if old.exists() and not any(old in other.outputs.paths for other in targets):
                    log.info(f"{old} is from an earlier run, and may not match the new map.")
            return summary

        results = []
        for number, target in enumerate(targets, 1):
            if len(targets) > 1:
                log.info(f"Cube {number} of {len(targets)}: {target.source}")
            try:
                results.append(Prediction(target.source, target.outputs, map_one(target)))
            except (BandwiseError, OSError) as error:
                if len(targets) == 1:
                    raise
                log.warning(f"Cannot map {target.source}. {error}")
                results.append(Prediction(target.source, target.outputs, error=str(error)))
    if not any(result.error for result in results):
        for target in targets:
            target.receipt.unlink(missing_ok=True)
    return results
