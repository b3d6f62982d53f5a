"""The code behind a user's model, wherever it lies and however it was imported.

Files lead to others by their imports, and objects lead to the files that define them. What has no
file, as in a notebook, is described by its byte code and its values.
"""

import ast
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from traceback import walk_stack
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

PACKAGE = Path(__file__).resolve().parents[1]
_STANDARD = Path(sysconfig.get_path("stdlib")).resolve()
_INSTALLED = {"site-packages", "dist-packages"}
_LAYOUT = {"__doc__", "__firstlineno__", "__module__"}

Namespace = dict[str, Any]


class Source(NamedTuple):
    file: Path
    content: bytes
    """As when its module was first seen. Until that is loaded again, the old code is what runs."""
    module: str | None

    @property
    def edited(self) -> bool:
        return self.file.is_file() and self.file.read_bytes() != self.content


_seen: dict[tuple[Path, str | None, int], tuple[object, Source]] = {}


def _source(file: Path, namespace: Namespace | None) -> Source:
    if namespace is None:
        return Source(file, file.read_bytes(), None)
    # Reloading keeps a module's namespace, and gives it a new spec.
    name, loading = namespace.get("__name__"), namespace.get("__spec__") or namespace
    if (key := (file, name, id(loading))) not in _seen:
        _seen[key] = loading, Source(file, file.read_bytes(), name)
    return _seen[key][1]


class Parsed(NamedTuple):
    code: str
    """Without comments, docstrings and layout."""
    imports: list[tuple[int, str]]
    """Each name that it may import, after the number of its leading dots."""
    scripts: list[str]
    """Its strings that end in .py."""


@lru_cache(maxsize=512)
def parse(content: bytes) -> Parsed:
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # A compiled module, or one that never runs.
        return Parsed(content.hex(), [], [])
    imports, scripts = [], []
    for node in ast.walk(tree):
        match node:
            case ast.Expr(ast.Constant()):
                node.value = ast.Constant("")
            case ast.Import(names):
                imports += [(0, alias.name) for alias in names]
            case ast.ImportFrom(module, names, level):
                imports += [(level, f"{module or ''}.{each.name}".lstrip(".")) for each in names]
            case ast.Call(ast.Name(call) | ast.Attribute(attr=call), [ast.Constant(str(name)), *_]):
                imports += [(0, name)] * (call in ("import_module", "__import__"))
            case ast.Constant(str(text)) if text.endswith(".py") and text.isprintable():
                scripts.append(text)
    return Parsed(ast.unparse(tree), imports, scripts)


def files_named(name: str, folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        path = folder.joinpath(*name.split("."))
        yield from filter(Path.is_file, (path / "__init__.py", path.with_name(f"{path.name}.py")))


def _bytecode(code: CodeType) -> Iterator[object]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _bytecode(constant)
        else:  # A set's order changes from one process to the next.
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()


def _installed_package(file: Path) -> Path | None:
    return next((top for top in (file, *file.parents) if top.parent.name in _INSTALLED), None)


def _is_own_class(kind: type) -> bool:
    """Whether it is of a notebook, or of a file that is neither installed nor Python's."""
    if (module := sys.modules.get(kind.__module__)) is None:
        return True
    if not (name := vars(module).get("__file__")):
        return kind.__module__ == "__main__"
    file = Path(name).resolve()
    return not (_installed_package(file) or any(map(file.is_relative_to, (PACKAGE, _STANDARD))))


def running_module() -> ModuleType | None:
    """The module whose top-level code is being imported now. A script or a notebook is none."""
    frames = (frame for frame, _ in walk_stack(None) if frame.f_code.co_name == "<module>")
    name = next((frame.f_globals.get("__name__") for frame in frames), None)
    return None if name in (None, "__main__") else sys.modules.get(str(name))


class UserCode:
    """All that some modules, functions, classes or values draw on."""

    def __init__(self, *roots: object) -> None:
        self.sources: set[Source] = set()
        self.texts: list[str] = []
        """What no file holds."""
        self.bandwise_files: set[Path] = set()
        self.packages: set[Path] = set()
        """Installed ones, as a folder or a lone file."""
        self._visited: dict[tuple[int, bool], object] = {}
        self._visit(roots, values=True)

    def _add_file(self, name: str | Path | None, namespace: Namespace | None) -> bool:
        """False if there is no such file."""
        if not name or not os.path.isfile(name):  # noqa: PTH113  (any string may come here)
            return False
        if (file := Path(name).resolve()).is_relative_to(PACKAGE):
            self.bandwise_files.add(file)
        elif package := _installed_package(file):
            self.packages.add(package)
        elif not file.is_relative_to(_STANDARD):
            self._add_source(_source(file, namespace), namespace or {})
        return True

    def _add_source(self, source: Source, namespace: Namespace) -> None:
        if source in self.sources:
            return
        self.sources.add(source)
        parsed = parse(source.content)
        for script in parsed.scripts:
            self._add_file(source.file.parent / script, None)
        for level, name in parsed.imports:
            self._add_import(source.file, namespace.get("__package__"), level, name)
        for key, value in list(namespace.items()):
            # A package gains each submodule that anyone imports.
            submodule = value is sys.modules.get(f"{source.module}.{key}")
            if not (submodule or key.startswith("__")):
                self._visit(value, values=False)

    def _add_import(self, file: Path, package: str | None, level: int, name: str) -> None:
        """The module and the packages above it, whether or not they are loaded yet."""
        folders, prefix, parts = [file.parent, *map(Path, sys.path)], "", name.split(".")
        if level:
            folders = list(file.parents[level - 1 : level])
            prefix = (package or "").rsplit(".", level - 1)[0] + "."
        for each in (".".join(parts[: n + 1]) for n in range(len(parts))):
            if module := sys.modules.get(prefix + each):
                self._visit(module, values=False)
            else:
                self._add_file(next(files_named(each, folders), None), None)

    def _visit(self, value: Any, *, values: bool) -> None:
        """Plain `values` are recorded only where no file says how they came about."""
        if value is None or isinstance(value, str | bytes | int | float):
            self.texts += [repr(value)] * values
        elif (id(value), values) not in self._visited:
            self._visited[id(value), values] = value
            parts, values = self._parts(value, values=values)
            for part in parts:
                self._visit(part, values=values)

    def _parts(self, value: Any, *, values: bool) -> tuple[Iterable[object], bool]:
        """Note any file that defines it. Give what it holds, and whether values count there."""
        match value:
            case ModuleType():
                self._add_file(vars(value).get("__file__"), vars(value))
                return (), False
            case FunctionType():
                return self._function(value, values=values)
            case type():
                self._visit(sys.modules.get(value.__module__), values=False)
                members = vars(value).items() if _is_own_class(value) else ()
                filed = hasattr(sys.modules.get(value.__module__), "__file__")
                own = [member for key, member in members if key not in _LAYOUT]
                return [*value.__bases__, *own], not filed
            case partial():
                return (value.func, value.args, value.keywords), values
            case MethodType() | staticmethod() | classmethod():
                return (value.__func__, getattr(value, "__self__", None)), values
            case property():
                return [value.fget], values
            case dict():
                return list(value.items()), values
            case list() | tuple():
                return value, values
        attributes = getattr(value, "__dict__", {})
        if isinstance(value, SimpleNamespace) or _is_own_class(type(value)):
            return (type(value), attributes), values
        return [attributes.get("__wrapped__")], values

    def _function(self, function: FunctionType, *, values: bool) -> tuple[list[object], bool]:
        code, namespace = function.__code__, function.__globals__
        parts = [function.__defaults__, function.__kwdefaults__, vars(function).get("__wrapped__")]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                parts.append(cell.cell_contents)
        if self._add_file(namespace.get("__file__"), namespace):
            if code.co_filename != namespace["__file__"]:  # It was run there by exec.
                self._add_file(code.co_filename, None)
            return parts, values
        self.texts.append(repr(list(_bytecode(code))))
        return [*parts, *(namespace[name] for name in _names(code) if name in namespace)], True
