"""The other light under which a study tests its models."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bandwise.errors import BandwiseError, unknown_name
from bandwise.light.simulation import CHANGES

_ALL, _CORRECTED = "all", "corrected"


class Light(NamedTuple):
    changes: tuple[str, ...]
    corrected: bool
    """Whether the light is then corrected, as `predict` would correct it."""
    dark_level: float
    """The part of each value that is not light."""

    @property
    def label(self) -> str:
        return "+".join([*self.changes, *[_CORRECTED] * self.corrected])


def _conditions(text: str, dark_level: float) -> Iterator[Light]:
    words = [word.strip().replace("_", "-").replace(" ", "-") for word in text.lower().split("+")]
    for word in words:
        if word not in (known := [*CHANGES, _ALL, _CORRECTED]):
            raise unknown_name("change of light", word, known)
    changes = tuple(word for word in words if word != _CORRECTED)
    if not changes or (_ALL in changes and changes != (_ALL,)):
        raise BandwiseError(
            f'Cannot use the light "{text}". Write changes such as "haze+shadow", or "all" for '
            'each in turn, with or without "+corrected".'
        )
    for each in [(name,) for name in CHANGES] if _ALL in changes else [changes]:
        yield Light(each, _CORRECTED in words, dark_level)


def parse_light(texts: Iterable[str], dark_level: float) -> list[Light]:
    return list(dict.fromkeys(each for text in texts for each in _conditions(text, dark_level)))
