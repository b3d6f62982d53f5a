"""Writing outputs so that a final name never holds half a file."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from bandwise.errors import BandwiseError
from bandwise.progress import log

PathLike = str | os.PathLike[str]

_JOURNAL = "previous/.journal.json"
"""Within the staged folder, the moves that `publish` is making."""
_STAGES = (".bandwise-*", ".*.bandwise/staged")


def _identity(path: Path) -> tuple[int, int]:
    """What `Path.samefile` compares."""
    status = path.stat()
    return status.st_dev, status.st_ino


def expanded(path: PathLike) -> Path:
    """With a leading ~ as the home folder. A name such as ~copy.tif, which is no user's, stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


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
    journal = staged / _JOURNAL
    journal.parent.mkdir(exist_ok=True)
    with FileLock(journal.with_suffix(".lock")):
        try:
            journal.write_text(json.dumps([old, names]), encoding="utf-8")
            for source, target in _moves(staged, folder, old, names):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
        except BaseException:
            _undo(_moves(staged, folder, old, names))
            journal.unlink(missing_ok=True)
            raise
        journal.unlink()


def _moves(staged: Path, folder: Path, old: list[str], new: list[str]) -> list[tuple[Path, Path]]:
    moves = [(folder / name, staged / "previous" / name) for name in old]
    return moves + [(staged / name, folder / name) for name in new]


def _undo(moves: list[tuple[Path, Path]]) -> None:
    for source, target in reversed(moves):
        if target.exists() and not source.exists():
            target.replace(source)


def recover(folder: Path) -> None:
    """Put back the old set of files, wherever a kill has stopped `publish` in this folder."""
    for journal in [file for hidden in _STAGES for file in folder.glob(f"{hidden}/{_JOURNAL}")]:
        # A live run holds the lock, and a journal that is cut short was followed by no move.
        with (
            suppress(TimeoutError, FileNotFoundError, ValueError, TypeError),
            FileLock(journal.with_suffix(".lock"), timeout=0),
        ):
            moves = _moves(journal.parents[1], folder, *json.loads(journal.read_bytes()))
            if all(end.resolve().is_relative_to(folder.resolve()) for two in moves for end in two):
                _undo(moves)
                journal.unlink()
                log.info(f"Put back the files in {folder} that a stopped run was replacing.")
