"""Writing outputs so that a final name never holds half a file."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from bandwise.errors import BandwiseError
from bandwise.progress import log

PathLike = str | os.PathLike[str]

_JOURNAL, _PLAN = ".bandwise-publishing-", "plan.json"


def _identity(path: Path) -> tuple[int, int]:
    """What `Path.samefile` compares."""
    status = path.stat()
    return status.st_dev, status.st_ino


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse, before any work, outputs that would destroy something or cannot be written."""
    outputs = list(outputs)
    for folder in {parent for output in outputs for parent in output.absolute().parents[:2]}:
        recover(folder)
    sources = {_identity(source) for source in inputs if source.exists()}
    for output in outputs:
        if not output.exists():
            folder = next(parent for parent in output.absolute().parents if parent.exists())
            if not folder.is_dir() or not os.access(folder, os.W_OK):
                raise BandwiseError(
                    f"Cannot write {output}: {folder} is not a writable folder. "
                    "Choose another --out."
                )
        elif _identity(output) in sources:
            raise BandwiseError(f"{output} is one of the inputs. Choose another --out.")
        elif output.is_dir():
            raise BandwiseError(f"{output} is a folder, and a file must go there. Move it away.")
        elif not overwrite:
            raise BandwiseError(
                f"{output} already exists. Pass --overwrite to replace it, or choose another --out."
            )


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".bandwise-", dir=path.parent) as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)


def publish(staged: Path, folder: Path, replaces: Iterable[str] = ()) -> None:
    """Move all that is in `staged` into `folder` as a set: no new one stands beside an old one.

    `replaces` names further old files, such as sidecars, that the new set makes stale.
    If a move fails, the old set is put back; after a kill, the next `check_outputs` does that.
    """
    names = sorted(str(file.relative_to(staged)) for file in staged.rglob("*") if file.is_file())
    old = [name for name in {*names, *replaces} if (folder / name).is_file()]
    plan = {"staged": os.path.relpath(staged, folder), "old": old, "new": names}
    (journal := folder / f"{_JOURNAL}{uuid4().hex}").mkdir(parents=True)
    with _holding(journal):
        try:
            (journal / _PLAN).write_text(json.dumps(plan), encoding="utf-8")
            for source, target in _moves(folder, plan):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
        except BaseException:
            _undo(folder, plan)
            (journal / _PLAN).unlink(missing_ok=True)
            raise
        (journal / _PLAN).unlink()


def _moves(folder: Path, plan: dict[str, Any]) -> list[tuple[Path, Path]]:
    staged = folder / plan["staged"]
    moves = [(folder / name, staged / "previous" / name) for name in plan["old"]]
    return moves + [(staged / name, folder / name) for name in plan["new"]]


def _undo(folder: Path, plan: dict[str, Any]) -> None:
    for source, target in reversed(_moves(folder, plan)):
        if target.exists() and not source.exists():
            target.replace(source)


@contextmanager
def _holding(journal: Path) -> Iterator[None]:
    """Raises TimeoutError while a live process holds the journal."""
    from filelock import FileLock

    try:
        with FileLock(journal / "lock", timeout=0):
            yield
    finally:
        if not (journal / _PLAN).exists():
            shutil.rmtree(journal, ignore_errors=True)


def recover(folder: Path) -> None:
    """Put back the old set of files, wherever a kill has stopped `publish` in this folder."""
    for file in list(folder.glob(f"{_JOURNAL}*/{_PLAN}")):
        with suppress(TimeoutError, FileNotFoundError), _holding(file.parent):
            # A plan that is cut short was not followed by any move.
            with suppress(ValueError, LookupError, TypeError):
                plan = json.loads(file.read_bytes())
                paths = [path.resolve() for move in _moves(folder, plan) for path in move]
                inside = all(path.is_relative_to(folder.resolve()) for path in paths)
                if inside and (folder / plan["staged"]).is_dir():
                    _undo(folder, plan)
                    log.info(f"Put back the files in {folder} that a stopped run was replacing.")
            file.unlink()
