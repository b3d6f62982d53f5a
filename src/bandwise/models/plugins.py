"""Networks from outside the package. Only the user names code to run; a model file never does."""

import hashlib
import sys
from collections.abc import Iterable
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from bandwise.errors import BandwiseError
from bandwise.files import PathLike
from bandwise.models.user_code import Source, UserCode

_latest: dict[Path, tuple[ModuleType, set[Source]]] = {}
"""Each plug-in as it was last run, with the files that it drew on then."""


def _unload(sources: set[Source]) -> None:
    """Whole packages go, since a module that is kept would hold on to the old code."""
    packages = {str(source.module).partition(".")[0] for source in sources} - {"__main__"}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    for source in sources:
        if source.edited and source.file.suffix == ".py":
            # Cached byte code is dated to the second, and can outlive a quick edit.
            Path(cache_from_source(source.file)).unlink(missing_ok=True)
    invalidate_caches()


def _forget_edited() -> None:
    for path, (module, sources) in list(_latest.items()):
        imported = {each for each in sources | UserCode(module).sources if each.file != path}
        if any(source.edited for source in imported):
            _unload({source for source in imported if source.module})
            del _latest[path]


def load_plugins(paths: Iterable[PathLike] | None) -> None:
    """Run each Python file that is new or changed, or whose imports are, to register its models."""
    if paths:
        _forget_edited()
    for path in map(Path, paths or ()):
        if not path.is_file():
            raise BandwiseError(f"There is no plug-in file at {path}. Check the path.")
        source, file = path.read_bytes(), path.resolve()
        name = f"bandwise_plugin_{hashlib.sha256(source).hexdigest()[:16]}"
        if file in _latest and _latest[file][0].__name__ == name:
            continue
        sys.modules[name] = module = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(source, module.__file__, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise BandwiseError(
                f"The plug-in {path} failed: {type(error).__name__}: {error}. "
                f"Run `python {path}` to see where."
            ) from error
        _latest[file] = module, UserCode(module).sources
