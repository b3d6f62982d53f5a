"""The error that a user's mistake raises, and the wording that its messages share."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class BandwiseError(ValueError):
    """A problem that the user can mend. The message names the file, the cause and the remedy."""


class RunError(BandwiseError):
    """A problem of the whole run. Skipping the cube that met it would only hide it."""


class OffImageError(BandwiseError):
    """None of a file's labels lies on an image's data. In a campaign, that is no mistake."""


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> BandwiseError:
    """The refusal of a mistyped name, with the nearest valid ones."""
    spelled = {choice.lower(): choice for choice in valid}
    nearest = [spelled[match] for match in get_close_matches(name.lower(), spelled)]
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    choices = ", ".join(spelled.values()) or "none"
    return BandwiseError(f"Unknown {kind} {name!r}.{hint} Choices: {choices}.")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise BandwiseError(
            f"{purpose} needs the {extra!r} extra ({error}). "
            f'In the Bandwise folder, run: pip install ".[{extra}]"'
        ) from error
