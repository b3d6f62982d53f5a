"""A network, with its preprocessing and its classes, as one ONNX file."""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from bandwise import __version__
from bandwise.arrays import Floats
from bandwise.data.validity import valid_pixels
from bandwise.errors import BandwiseError, import_extra
from bandwise.files import PathLike, atomic, check_outputs
from bandwise.models.file import read_model
from bandwise.models.fitted import FittedModel
from bandwise.models.network_classifier import NetworkClassifier
from bandwise.models.plugins import load_plugins
from bandwise.models.traced_preparation import traced
from bandwise.progress import log
from bandwise.quiet import ignoring_warnings

if TYPE_CHECKING:
    from bandwise.workflows.model import Model

_OPSET = 18
_LARGEST_FILE = 2_000_000_000
_TOLERANCE = 1e-3


class _Pipeline(nn.Module):
    """Patches of spectra, (N, stored bands, patch, patch), to probabilities and class ids."""

    used: Tensor
    centre: Tensor
    weights: Tensor
    ids: Tensor

    def __init__(self, fitted: FittedModel, classifier: NetworkClassifier) -> None:
        super().__init__()
        projection = classifier.projection
        self.network, self.halo = classifier.module, classifier.halo
        self.prepare, self.temperature = traced(fitted.preparation), classifier.temperature
        self.unit_range, self.nodata = projection.unit_range, fitted.legend.nodata
        self.register_buffer("used", torch.tensor(fitted.bands.used))
        self.register_buffer("centre", torch.tensor(projection.centre, dtype=torch.float32))
        self.register_buffer("weights", torch.tensor(projection.weights, dtype=torch.float32))
        self.register_buffer("ids", torch.tensor(fitted.legend.ids))

    def _valid(self, spectra: Tensor) -> Tensor:
        """The rule of `valid_pixels`, for float32 with no declared no-data value."""
        level = spectra[..., :1]
        fill = level == 0
        if len(self.used) >= 4:
            fill = fill | (level <= -999) | (level == -50) | (level == 32767) | (level == 65535)
        measured = (spectra.abs() < 1e18).all(3, keepdim=True)
        return measured & ~(fill & (spectra == level).all(3, keepdim=True))

    def forward(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        spectra = patches.index_select(1, self.used).permute(0, 2, 3, 1)
        valid = self._valid(spectra)
        centred = torch.where(valid, self.prepare(spectra) - self.centre, 0)
        features = centred @ self.weights if self.weights.ndim == 2 else centred * self.weights
        if self.unit_range:
            features = features - features.amin(3, keepdim=True)
            features = features / features.amax(3, keepdim=True).clamp(torch.finfo().tiny)
        logits = self.network(features.permute(0, 3, 1, 2).contiguous())
        probabilities = (logits / self.temperature).softmax(1)
        seen = valid[:, self.halo, self.halo]
        ids = torch.where(seen[:, 0], self.ids[logits.argmax(1)], self.nodata)
        return torch.where(seen, probabilities, torch.nan), ids


def _metadata(fitted: FittedModel, classifier: NetworkClassifier) -> dict[str, str]:
    values = {
        "model": fitted.name,
        "class_ids": fitted.legend.ids.tolist(),
        "class_names": fitted.legend.names,
        "class_colours": [entry.colour for entry in fitted.legend],
        "nodata": fitted.legend.nodata,
        "bands": fitted.bands.count,
        "used_bands": fitted.bands.used,
        "wavelengths_nm": fitted.bands.wavelengths_nm,
        "scale": fitted.bands.scale,
        "prepare": fitted.prepare,
        "patch": classifier.patch,
        "padding": classifier.padding,
        "bandwise_version": __version__,
    }
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}


def _trial_patches(fitted: FittedModel, patch: int) -> Floats:
    """Five patches near the training cube's spectra, with gaps and an edge among them."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(5, patch, patch, len(fitted.bands.used))) / 10
    noise += rng.normal(size=(5, 1, 1, 1))
    patches = np.full((5, patch, patch, fitted.bands.count), np.nan, np.float32)
    patches[..., list(fitted.bands.used)] = fitted.band_means + fitted.band_deviations * noise
    patches[1, : patch // 2] = 0
    patches[2, :, : patch // 2, fitted.bands.used[-1]] = np.nan
    patches[3, patch // 2, patch // 2] = np.nan
    return np.ascontiguousarray(patches.transpose(0, 3, 1, 2))


def _own_probabilities(fitted: FittedModel, classifier: NetworkClassifier, patch: Floats) -> Floats:
    spectra = patch[list(fitted.bands.used)].transpose(1, 2, 0)
    valid = valid_pixels(spectra, None)
    if not valid[classifier.halo, classifier.halo]:
        return np.full(len(fitted.legend), np.nan)
    features = np.zeros((*valid.shape, classifier.projection.features), np.float32)
    features[valid] = classifier.project(fitted.preparation.apply(spectra[valid]))
    return classifier.score(features, valid, np.ones((1, 1), bool)).probabilities.ravel()


def _verify(path: Path, fitted: FittedModel, classifier: NetworkClassifier) -> None:
    """Run the file at two batch sizes that the exporter never saw."""
    runtime = import_extra("onnxruntime", "onnx", "Exporting")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    patches = _trial_patches(fitted, classifier.patch)
    expected = np.array([_own_probabilities(fitted, classifier, patch) for patch in patches])
    for count in 1, len(patches):
        (found,) = session.run(["probabilities"], {"patches": patches[:count]})
        if not np.allclose(found, expected[:count], rtol=0, atol=_TOLERANCE, equal_nan=True):
            raise ValueError("ONNX Runtime does not give the model's own probabilities")


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter logs its own internals, and prints whole graphs when it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with ignoring_warnings(), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)


def _write(path: Path, fitted: FittedModel, classifier: NetworkClassifier) -> None:
    program = torch.onnx.export(
        _Pipeline(fitted, classifier).eval(),
        (torch.ones(2, fitted.bands.count, classifier.patch, classifier.patch),),
        input_names=["patches"],
        output_names=["probabilities", "class_id"],
        dynamic_shapes=[{0: torch.export.Dim("batch")}],
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
        # Its rewriting drops an added 1e-8 as if it were zero. A runtime optimises on loading.
        optimize=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        # Each node carries a stack trace, with paths on this computer.
        node.metadata_props.clear()
        # A convolution with no bias is given one of zeros, which in 3-D has the wrong shape.
        bias = node.inputs[2] if node.op_type == "Conv" and len(node.inputs) == 3 else None
        if bias is not None and (maker := bias.producer()) and maker.op_type == "Expand":
            node.replace_input_with(2, None)
    converter = import_extra("onnxscript", "onnx", "Exporting")
    converter.optimizer.fold_constants(program.model)
    converter.optimizer.remove_unused_nodes(program.model)
    program.model.graph.metadata_props.clear()
    program.model.metadata_props.update(_metadata(fitted, classifier))
    converter.ir.save(program.model, path, format="protobuf")


def _network(fitted: FittedModel, subject: str) -> NetworkClassifier:
    classifier = fitted.classifier
    if not isinstance(classifier, NetworkClassifier):
        raise BandwiseError(
            f"Cannot export {subject}: only networks can be written as ONNX. "
            "Train one, for example with --model hybridsn, or map with bandwise predict."
        )
    size = sum(values.nbytes for values in classifier.module.state_dict().values())
    if size > _LARGEST_FILE:
        raise BandwiseError(
            f"Cannot export {subject}: it has {size / 1e9:.1f} GB of weights, and an ONNX file "
            "holds 2 GB. Train a smaller network."
        )
    return classifier


def export(
    model: "Model | PathLike",
    out: PathLike,
    *,
    plugins: Iterable[PathLike] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a network as ONNX. The file appears only once ONNX Runtime has reproduced the model."""
    out = Path(out)
    load_plugins(plugins)
    if isinstance(model, str | os.PathLike):
        check_outputs([out], [Path(model)], overwrite=overwrite)
        fitted = read_model(model)
        subject = f"the {fitted.name} model in {model}"
    else:
        check_outputs([out], [], overwrite=overwrite)
        fitted, subject = model.fitted, f"this {model.name} model"
    classifier = _network(fitted, subject)
    for module in "onnx", "onnxscript", "onnxruntime":
        import_extra(module, "onnx", "Exporting")
    device = classifier.device
    with atomic(out) as scratch:
        try:
            classifier.to("cpu")
            with _quietly(), torch.no_grad():
                _write(scratch, fitted, classifier)
                _verify(scratch, fitted, classifier)
        except OSError:
            raise
        except Exception as error:  # The exporter and the runtime share no narrower class.
            reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
            raise BandwiseError(
                f"Cannot export {subject}: {reason}. Use another network, or bandwise predict."
            ) from error
        finally:
            classifier.to(device)
    if fitted.bands.scale != 1:
        log.info(
            f"{out} takes scaled values. Multiply values stored like the training cube's by "
            f"{fitted.bands.scale:g}, and add any offset that their file declares."
        )
    return out
