"""Writing outputs so that a final name never holds half a file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bandwise.errors import BandwiseError

PathLike = str | os.PathLike[str]


def _identity(path: Path) -> tuple[int, int]:
    """What `Path.samefile` compares."""
    status = path.stat()
    return status.st_dev, status.st_ino


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse, before any work, outputs that would destroy something or cannot be written."""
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
    If a move fails, the old set is put back.
    """
    names = sorted(str(file.relative_to(staged)) for file in staged.rglob("*") if file.is_file())
    previous = staged / "previous"
    old = [name for name in {*names, *replaces} if (folder / name).is_file()]
    moves = [(folder / name, previous / name) for name in old]
    moves += [(staged / name, folder / name) for name in names]
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists() and not source.exists():
                target.replace(source)
        raise
