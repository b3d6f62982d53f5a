"""Networks from outside the package. Only the user names code to run; a model file never does."""

import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from bandwise.errors import BandwiseError
from bandwise.files import PathLike

_latest: dict[Path, str] = {}


def load_plugins(paths: Iterable[PathLike] | None) -> None:
    """Run each Python file that is new or changed, so that it can register its networks."""
    for path in map(Path, paths or ()):
        if not path.is_file():
            raise BandwiseError(f"There is no plug-in file at {path}. Check the path.")
        source = path.read_bytes()
        name = f"bandwise_plugin_{hashlib.sha256(source).hexdigest()[:16]}"
        if _latest.get(path.resolve()) == name:
            continue
        sys.modules[name] = module = ModuleType(name)
        module.__file__ = str(path.resolve())
        try:
            # From the source, since cached byte code can outlive a quick edit.
            exec(compile(source, module.__file__, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise BandwiseError(
                f"The plug-in {path} failed: {type(error).__name__}: {error}. "
                f"Run `python {path}` to see where."
            ) from error
        _latest[path.resolve()] = name
