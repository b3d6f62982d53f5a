"""A digest of the code that defines a model, so that editing a network reruns it and no other."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from bandwise.models.registry import (
    is_built_in,
    model_origin,
    model_source,
    model_spec,
    network_spec,
)
from bandwise.models.user_code import PACKAGE, Source, UserCode, files_named, parse
from bandwise.progress import log
from bandwise.studies.rehearsal import sketch

_LAYERS = [PACKAGE / name for name in ("networks", "features", "_kernels")]
_SHARED = [PACKAGE / "models", *_LAYERS]
# What these give a model is among its settings, or changes no result.
_INTERFACES = [PACKAGE / "networks" / "spec.py"]
_INTERFACES += [PACKAGE / "models" / name for name in ("contract.py", "registry.py")]
_GENERAL_LIBRARIES = {"torch", "numpy", "scipy", "sklearn", "pandas", "matplotlib", "tqdm"}
"""Upgrading one of these fits nothing again. Any other installed package may hold a network."""


@cache
def _bandwise_code(start: Path) -> list[str]:
    """One of Bandwise's files, and the numerical code that it imports."""
    waiting, seen, found = [start], {start, *_INTERFACES}, []
    while waiting:
        parsed = parse(waiting.pop().read_bytes())
        found.append(parsed.code)
        for _, name in parsed.imports:
            for each in (name, name.rpartition(".")[0] or name):
                for file in files_named(each, [PACKAGE.parent]):
                    if file not in seen and any(map(file.is_relative_to, _SHARED)):
                        seen.add(file)
                        waiting.append(file)
    return found


@cache
def _package_digest(package: Path) -> str:
    files = sorted(package.rglob("*.py")) if package.is_dir() else [package]
    return hashlib.sha256(b"\n".join(map(Path.read_bytes, files))).hexdigest()


@cache
def _warn_once(source: Source) -> None:
    log.warning(
        f"{source.file} has changed since Python imported it, and the study uses the earlier "
        "code. To use the edit, restart Python."
    )


def user_code(model: str) -> UserCode:
    """Of a model that is not built in."""
    if (spec := network_spec(model)) is None:
        return UserCode(model_spec(model).code, model_origin(model))
    # Building it runs any import that waits inside a function, and shows each layer's class.
    module = sketch(spec, {"components": spec.components})
    layers = [type(layer) for layer in module.modules()] if module is not None else []
    inputs = spec.preprocessing, spec.padding
    return UserCode(spec.build, spec.prepare, inputs, model_origin(model), layers)


def _plugin_code(model: str) -> Iterator[str]:
    code = user_code(model)
    yield repr(code.texts)
    for source in code.sources:
        if source.edited:
            _warn_once(source)
        yield parse(source.content).code
    for file in code.bandwise_files:
        if file not in _INTERFACES and any(map(file.is_relative_to, _LAYERS)):
            yield from _bandwise_code(file)
    for package in code.packages:
        if package.name not in _GENERAL_LIBRARIES:
            yield _package_digest(package)


def digest_of_code(texts: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(set(texts))).encode()).hexdigest()


def files_digest(model: str) -> str:
    """Of the user's files alone. The first release gave a plug-in this, if they shared a folder."""
    return digest_of_code(parse(source.content).code for source in user_code(model).sources)


def source_digest(model: str) -> str:
    """Of a model's own code and, for a network, of the code that trains it."""
    if is_built_in(model):
        texts = list(_bandwise_code(Path(str(model_source(model).__file__)).resolve()))
    else:
        texts = list(_plugin_code(model))
    if network_spec(model):
        texts += _bandwise_code(PACKAGE / "models" / "network.py")
    elif not is_built_in(model):
        texts += _bandwise_code(PACKAGE / "models" / "scikit_learn.py")
    return digest_of_code(texts)
