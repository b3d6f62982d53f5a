"""The model file: safetensors, with a JSON description in its header. It holds no code."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from bandwise import __version__
from bandwise.arrays import Array
from bandwise.data.background import Background
from bandwise.data.bands import BandSet
from bandwise.data.legend import Legend
from bandwise.data.training_pixels import TrainingPixels
from bandwise.errors import BandwiseError
from bandwise.features.preparation import parse_steps
from bandwise.files import PathLike, atomic
from bandwise.light.kept import UNLABELLED, KeptSpectra
from bandwise.memo import once_each
from bandwise.models.array_checks import FLOAT, StoredArrays, require
from bandwise.models.contract import State
from bandwise.models.description_checks import check_description
from bandwise.models.fitted import FittedModel
from bandwise.models.registry import model_spec

FORMAT_VERSION = 3
_SINCE_FORMAT_3 = {"prepare", "calibrated", "background", "inherited_pixels"}
"""Keys that an older reader would pass over, and so map wrongly. A file with none has format 2."""


def _contents(model: FittedModel) -> tuple[dict[str, Any], dict[str, Array]]:
    state = model.classifier.state()
    arrays = state.arrays | {
        "cube.band_means": model.band_means,
        "cube.band_deviations": model.band_deviations,
    }
    if model.kept is not None:
        arrays |= {
            f"kept.{name}": getattr(model.kept, name) for name in ("spectra", "places", "targets")
        }
    description = {
        "name": model.name,
        "classes": model.legend.to_json(),
        "bands": asdict(model.bands),
        "settings": model.settings,
        "seed": model.seed,
        "training_pixels": [record.to_json() for record in model.training_pixels],
        "state": state.values,
    }
    if model.prepare:
        description["prepare"] = model.prepare
    if model.calibrated:
        description["calibrated"] = True
    if model.background:
        description["background"] = model.background.to_json()
    if model.inherited_pixels:
        description["inherited_pixels"] = [record.to_json() for record in model.inherited_pixels]
    # safetensors copies an array's buffer as it lies, whatever its strides.
    return description, {name: np.asarray(array, order="C") for name, array in arrays.items()}


def _checksum(description: str, arrays: dict[str, Array]) -> str:
    value = zlib.crc32(description.encode())
    for name in sorted(arrays):
        value = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, value)
    return f"{value:08x}"


def _tensors_and_header(model: FittedModel) -> tuple[dict[str, Array], dict[str, str]]:
    description, arrays = _contents(model)
    text = json.dumps(description | {"details": model.details})
    return arrays, {
        "format": "bandwise-model",
        "format_version": str(FORMAT_VERSION if _SINCE_FORMAT_3 & description.keys() else 2),
        "written_by": __version__,
        "model": text,
        "crc32": _checksum(text, arrays),
    }


@once_each
def model_digest(model: FittedModel) -> str:
    """Equal for models that give equal maps, whatever their timings and histories."""
    description, arrays = _contents(model)
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def model_bytes(model: FittedModel) -> bytes:
    return safetensors.numpy.save(*_tensors_and_header(model))


def save_model(model: FittedModel, path: PathLike) -> None:
    arrays, header = _tensors_and_header(model)
    with atomic(Path(path)) as scratch:
        # safetensors makes a file that only its owner can read; keep the usual permissions.
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, scratch, header)
        except SafetensorError as error:
            raise BandwiseError(f"Cannot write {path}: {error}. Is the disk full?") from error
        scratch.chmod(mode)


def _check_header(header: dict[str, str], source: str) -> None:
    version = header.get("format_version", "")
    if header.get("format") != "bandwise-model" or not version.isdecimal():
        raise BandwiseError(
            f"{source} is not a Bandwise model. Use the model.safetensors that classify wrote."
        )
    if int(version) > FORMAT_VERSION:
        raise BandwiseError(
            f"{source} has format version {version}, which is newer than this Bandwise can read "
            f"({FORMAT_VERSION}). Upgrade Bandwise."
        )


def _check_agreement(model: FittedModel) -> None:
    """Check the classifier, whose arrays agree with one another, against the header."""
    bands, projection = model.bands, model.classifier.projection
    check_description(model)
    for what, found, described in (
        ("bands", len(projection.centre), len(bands.used)),
        ("components", projection.features, model.settings.get("components")),
        ("classes", model.classifier.classes, len(model.legend) or None),
    ):
        require(
            None in (found, described) or found == described,
            f"arrays are for {found} {what}, and its header describes {described}",
        )


def _kept_spectra(checked: StoredArrays, stored: dict[str, Any]) -> KeptSpectra:
    spectra = checked.take("kept.spectra", np.float32, "kept", "bands")
    places = checked.take("kept.places", np.int32, "kept", 3)
    targets = checked.take("kept.targets", np.int32, "kept")
    classes = {*targets.tolist(), UNLABELLED}
    require(classes == set(range(UNLABELLED, len(stored["classes"]))), "kept classes are damaged")
    return KeptSpectra(spectra, places, targets)


def stored_pixels(
    stored: dict[str, Any],
) -> tuple[tuple[TrainingPixels, ...], tuple[TrainingPixels, ...]]:
    """A description's own training pixels, and those that it inherited. Format 1 had one record."""
    own = [stored["trained"]] if "trained" in stored else stored["training_pixels"]
    read = TrainingPixels.from_json
    return tuple(map(read, own)), tuple(map(read, stored.get("inherited_pixels", ())))


@contextmanager
def _description(header: dict[str, str], source: str) -> Iterator[dict[str, Any]]:
    """Whatever goes wrong in using it is the file's fault."""
    try:
        yield json.loads(header["model"])
    except BandwiseError as error:
        raise BandwiseError(f"Cannot open {source}. {error}") from error
    except (
        LookupError,
        AttributeError,
        TypeError,
        ValueError,
        RuntimeError,
        OverflowError,
        zlib.error,
    ) as error:
        raise BandwiseError(
            f"{source} does not hold the model that it describes ({error!r}). Fit it again."
        ) from error


def _rebuild(header: dict[str, str], arrays: dict[str, Array], source: str) -> FittedModel:
    if _checksum(header.get("model", ""), arrays) != header.get("crc32"):
        raise BandwiseError(
            f"{source} is damaged: its checksum does not match. Copy it again, or fit it again."
        )
    with _description(header, source) as stored:
        own, inherited = stored_pixels(stored)
        bands, background = BandSet.from_json(stored["bands"]), stored.get("background")
        checked = StoredArrays(arrays, bands=len(bands.used))
        means = checked.take("cube.band_means", FLOAT, "bands")
        deviations = checked.take("cube.band_deviations", FLOAT, "bands")
        kept = _kept_spectra(checked, stored) if "kept.spectra" in arrays else None
        model = FittedModel(
            name=stored["name"],
            classifier=model_spec(stored["name"]).restore(
                State(stored["state"], checked.remaining)
            ),
            legend=Legend.from_json(stored["classes"]),
            bands=bands,
            settings=stored["settings"],
            details=stored["details"],
            seed=stored["seed"],
            training_pixels=own,
            band_means=means,
            band_deviations=deviations,
            kept=kept,
            prepare=parse_steps(stored.get("prepare")),
            calibrated=bool(stored.get("calibrated")),
            background=background and Background.from_json(background),
            inherited_pixels=inherited,
        )
        _check_agreement(model)
        return model


def _read(path: PathLike, *, whole: bool) -> tuple[dict[str, str], dict[str, Array]]:
    if not Path(path).is_file():
        raise BandwiseError(
            f"There is no model file at {path}. Name the model.safetensors that classify wrote."
        )
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_header(header, str(path))
            return header, {name: file.get_tensor(name) for name in file.keys() if whole}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise BandwiseError(
            f"{path} is damaged or is not a safetensors model file ({error}). "
            "Use the model.safetensors that classify wrote; pickles are never opened."
        ) from error


def described(path: PathLike) -> AbstractContextManager[dict[str, Any]]:
    """A file's description alone, which is quick to read and is not checked against its arrays."""
    return _description(_read(path, whole=False)[0], str(path))


def read_model(path: PathLike, *, needs_classes: bool = True) -> FittedModel:
    model = _rebuild(*_read(path, whole=True), str(path))
    if needs_classes and not len(model.legend):
        raise BandwiseError(
            f"{path} holds pretrained weights, which know no classes. Fit a model from them: "
            f"--model {model.name} --set weights={path}"
        )
    return model


def model_from_bytes(data: bytes) -> FittedModel:
    """The inverse of `model_bytes`, for sending a model to another process."""
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    _check_header(header, "The model")
    return _rebuild(header, safetensors.numpy.load(data), "the model")
