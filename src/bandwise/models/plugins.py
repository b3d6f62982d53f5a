"""Networks from outside the package. Only the user names code to run; a model file never does."""

import hashlib
import importlib.util
import sys
from collections.abc import Iterable
from pathlib import Path

from bandwise.errors import BandwiseError
from bandwise.files import PathLike


def load_plugins(paths: Iterable[PathLike] | None) -> None:
    """Run each Python file once, so that it can call `bandwise.register_network`."""
    for path in map(Path, paths or ()):
        if not path.is_file():
            raise BandwiseError(f"There is no plug-in file at {path}. Check the path.")
        name = f"bandwise_plugin_{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}"
        if name in sys.modules:
            continue
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise BandwiseError(f"{path} is not a Python file. A plug-in's name ends in .py.")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            raise BandwiseError(
                f"The plug-in {path} failed: {type(error).__name__}: {error}. "
                f"Run `python {path}` to see where."
            ) from error
