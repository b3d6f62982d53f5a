"""Hyperspectral image classification: a cube and a few labels in, a map and a report out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bandwise.errors import BandwiseError

if TYPE_CHECKING:
    from bandwise.assess.assessment import Assessment as Assessment
    from bandwise.data.cube import Cube as Cube
    from bandwise.data.labels import Labels as Labels
    from bandwise.io.open_cube import open_cube as open_cube
    from bandwise.io.read_labels import read_labels as read_labels
    from bandwise.models.registry import create_network as create_network
    from bandwise.models.registry import register_network as register_network
    from bandwise.models.scikit_learn import register_model as register_model
    from bandwise.networks.spec import NetworkSpec as NetworkSpec
    from bandwise.networks.spec import Recipe as Recipe
    from bandwise.studies.run import study as study
    from bandwise.workflows.classify import classify as classify
    from bandwise.workflows.cross_validate import cross_validate as cross_validate
    from bandwise.workflows.evaluate import evaluate as evaluate
    from bandwise.workflows.example import example as example
    from bandwise.workflows.export import export as export
    from bandwise.workflows.info import info as info
    from bandwise.workflows.model import Model as Model
    from bandwise.workflows.model import fit as fit
    from bandwise.workflows.model import load_model as load_model
    from bandwise.workflows.predict import predict as predict
    from bandwise.workflows.pretrain import pretrain as pretrain
    from bandwise.workflows.result import Result as Result
    from bandwise.workflows.sample import sample as sample
    from bandwise.workflows.tabulate import tabulate as tabulate

__version__ = "0.1.0"

# Public names load on first use, so that the command line starts without NumPy or PyTorch.
_HOMES = {
    "Assessment": "assess.assessment",
    "Cube": "data.cube",
    "Labels": "data.labels",
    "Model": "workflows.model",
    "Result": "workflows.result",
    "NetworkSpec": "networks.spec",
    "Recipe": "networks.spec",
    "classify": "workflows.classify",
    "create_network": "models.registry",
    "cross_validate": "workflows.cross_validate",
    "evaluate": "workflows.evaluate",
    "example": "workflows.example",
    "export": "workflows.export",
    "fit": "workflows.model",
    "info": "workflows.info",
    "load_model": "workflows.model",
    "open_cube": "io.open_cube",
    "predict": "workflows.predict",
    "pretrain": "workflows.pretrain",
    "read_labels": "io.read_labels",
    "register_model": "models.scikit_learn",
    "register_network": "models.registry",
    "sample": "workflows.sample",
    "study": "studies.run",
    "tabulate": "workflows.tabulate",
}

__all__ = ["BandwiseError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bandwise' has no attribute {name!r}")
    return getattr(import_module(f"bandwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
