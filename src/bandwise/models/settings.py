"""A model's settings, checked before any work."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from bandwise.errors import BandwiseError, unknown_name


class Settings(BaseModel):
    """Subclasses declare a field per `--set` key. Text such as "1e-3" converts to the type."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, model: str, given: Mapping[str, Any]) -> Self:
        for key in given:
            if key not in cls.model_fields:
                raise unknown_name(f"{model} setting", key, cls.model_fields)
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            subject = f"{problem['loc'][0]}={problem['input']!r}" if problem["loc"] else "settings"
            raise BandwiseError(f"Cannot use {subject} for {model}: {problem['msg']}.") from None
