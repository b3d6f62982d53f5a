"""A digest of the code that defines a model, so that editing a network reruns it and no other."""

import ast
import hashlib
import inspect
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType

from bandwise.models.registry import model_source, model_spec

_PACKAGE = Path(__file__).resolve().parents[1]
_SHARED = [_PACKAGE / name for name in ("models", "networks", "features", "_kernels")]
# What these give a model is among its settings, or changes no result.
_INTERFACES = [_PACKAGE / "networks" / "spec.py"]
_INTERFACES += [_PACKAGE / "models" / name for name in ("contract.py", "registry.py")]

_Import = ast.Import | ast.ImportFrom
_loaded: dict[ModuleType, tuple[object, str]] = {}


def _imported_files(imports: list[_Import], file: Path, roots: list[Path]) -> Iterator[Path]:
    for node in imports:
        if isinstance(node, ast.Import):
            names, bases = [alias.name for alias in node.names], roots
        else:
            module = node.module or ""
            names = [module, *(f"{module}.{alias.name}" for alias in node.names)]
            bases = [file.parents[node.level - 1]] if node.level else roots
        for base in bases:
            for name in filter(None, names):
                path = base.joinpath(*name.split("."))
                yield from filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py"))


@lru_cache(maxsize=256)
def _parsed(source: bytes) -> tuple[list[_Import], str]:
    """A file's imports, and its code without comments, docstrings and layout."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value = ast.Constant("")
    return [node for node in ast.walk(tree) if isinstance(node, _Import)], ast.unparse(tree)


def _file_sources(start: Path, depth: int) -> Iterator[str]:
    """A file, and what it imports from its own folder and from Bandwise's numerical code."""
    roots, folders = [start.parents[depth], _PACKAGE.parent], (start.parent, *_SHARED)
    waiting, seen = [start], {start, *_INTERFACES}
    while waiting:
        file = waiting.pop()
        imports, code = _parsed(file.read_bytes())
        for other in _imported_files(imports, file, roots):
            if other not in seen and any(map(other.is_relative_to, folders)):
                seen.add(other)
                waiting.append(other)
        yield code


def _bytecode(code: CodeType) -> str:
    constants = [_bytecode(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return repr([code.co_code, code.co_names, constants])


def _live_sources(module: ModuleType) -> Iterator[str]:
    """A notebook has no file, so its functions and methods stand for it."""
    for value in list(vars(module).values()):
        for member in vars(value).values() if inspect.isclass(value) else [value]:
            if inspect.isfunction(member) and member.__module__ == module.__name__:
                yield _bytecode(member.__code__)


def _digest(sources: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(set(sources))).encode()).hexdigest()


def _module_digest(module: ModuleType) -> str:
    file = Path(getattr(module, "__file__", ""))
    if not file.is_file():
        return _digest(_live_sources(module))
    # An edit counts once the module is loaded again: until then, the old code is what runs.
    if module not in _loaded or _loaded[module][0] is not module.__spec__:
        depth = module.__name__.count(".") + (file.stem == "__init__")
        _loaded[module] = module.__spec__, _digest(_file_sources(file.resolve(), depth))
    return _loaded[module][1]


def source_digest(model: str) -> str:
    """Of a model's own code and, for a network, of the code that trains it."""
    modules = [model_source(model)]
    if not model_spec(model).quick:
        modules.append(import_module("bandwise.models.network"))
    return _digest(map(_module_digest, modules))
