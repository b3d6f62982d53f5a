"""The study file: its keys, and reading it. docs/study-file.md is the reference."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bandwise.errors import BandwiseError, unknown_name
from bandwise.files import expanded
from bandwise.report.study.published import Published

OWN = "own"
"""The split that takes a scene's own masks."""

PROTOCOLS = Path(__file__).with_name("protocols")

_Item = TypeVar("_Item")
Several = Annotated[
    list[_Item],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
    Field(min_length=1),
]
Count = Annotated[int, Field(ge=1)]
Name = Annotated[str, Field(min_length=1)]
Sweep = dict[str, Several[Any]]

_MOST_RUNS = 1000


class _Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if isinstance(given, str | Path):
            given = cls._spelled_out(str(given))
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
                    raise unknown_name("key", str(key), cls.model_fields)
            given = {key: str(v) if isinstance(v, Path) else v for key, v in given.items()}
        return given

    @classmethod
    def _spelled_out(cls, short: str) -> Any:
        """The table for which a bare string stands."""
        return short


class SplitEntry(_Table):
    rule: str | None = None
    counts: dict[str, Count] | list[Count] | None = None
    name: Name | None = None

    @classmethod
    def _spelled_out(cls, short: str) -> Any:
        return {"rule": "".join(short.lower().split())}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.rule is None) == (self.counts is None):
            raise ValueError('A split is a rule, such as "random:10%", or a table with counts.')
        return self

    @property
    def label(self) -> str:
        if self.counts is None:
            return self.name or str(self.rule)
        counts = self.counts.values() if isinstance(self.counts, dict) else self.counts
        return self.name or f"counts:{sum(counts)}"


class SceneEntry(_Table):
    cube: Name
    name: Name | None = None
    labels: Name | None = None
    train: Name | None = None
    validation: Name | None = None
    test: Name | None = None
    test_cube: Name | None = None
    adapt: Literal["auto", "never"] = "auto"
    dark_level: float = 0
    split: Several[SplitEntry] | None = None
    settings: dict[str, Any] = {}
    variable: str | None = None
    axes: str | None = None
    exclude: str | None = None
    mask: Name | None = None
    label_field: str | None = None
    group_field: str | None = None
    layer: str | None = None
    unlabelled: str | None = None

    @classmethod
    def _spelled_out(cls, short: str) -> Any:
        return {"cube": short}

    @model_validator(mode="after")
    def _check(self) -> Self:
        paired = self.train and self.test
        if (self.train or self.test or self.validation) and not (paired or self.test_cube):
            raise ValueError("A scene's own masks need both train and test.")
        if self.adapt != "auto" and not self.test_cube:
            raise ValueError("The key adapt is for a test_cube. Name one, or leave adapt out.")
        if self.train and self.labels:
            raise ValueError("Give either labels, or train and test.")
        return self

    @property
    def label(self) -> str:
        paths = map(Path, filter(None, [self.cube, self.test_cube]))
        # A wildcard goes by the name of its folder.
        names = [path.parent.name if path.stem == "*" else path.stem for path in paths]
        return self.name or " to ".join(name or "cubes" for name in names)

    @property
    def lists_masks(self) -> bool:
        """Whether it says itself which pixels test."""
        return bool(self.train or self.test_cube)


class ModelEntry(_Table):
    model: Name
    name: Name | None = None
    settings: dict[str, Any] = {}
    sweep: Sweep = {}
    test_sample: Count | None = None
    maps: bool | None = None

    @classmethod
    def _spelled_out(cls, short: str) -> Any:
        return {"model": short}

    @property
    def label(self) -> str:
        return self.name or self.model


class Experiment(_Table):
    """Scenes and models that share splits and tables."""

    name: Name | None = None
    title: str | None = None
    notes: Several[str] = Field(default_factory=list)
    scenes: Several[SceneEntry] = Field(default_factory=list)
    models: Several[ModelEntry] = Field(default_factory=list)
    split: Several[SplitEntry] | None = None
    gap: Annotated[int, Field(ge=0)] | None = None
    folds: Count | None = None
    validation: Annotated[float, Field(ge=0, lt=1)] | None = None
    runs: Annotated[int, Field(ge=1, le=_MOST_RUNS)] = 1
    seed: Annotated[int, Field(ge=0, lt=2**32 - _MOST_RUNS)] = 0
    settings: dict[str, Any] = {}
    sweep: Sweep = {}
    test_sample: Count | None = None
    maps: bool | None = None
    tsne: bool = True
    light: Several[str] = Field(default_factory=list)


class StudyFile(Experiment):
    """Its own keys are the defaults of its experiments or, without any, its one experiment."""

    citation: str | None = None
    plugins: Several[Path] = Field(default_factory=list)
    experiments: list[Experiment] = []
    published: list[Published] = []

    def resolved(self) -> list[Experiment]:
        """Each experiment with all that it inherits."""
        own = {"name", "title", "notes"}
        inherited = {key: getattr(self, key) for key in Experiment.model_fields.keys() - own}
        scenes = {scene.label: scene for scene in self.scenes}
        models = {model.label: model for model in self.models}
        resolved = []
        for entry in self.experiments or [Experiment(name="comparison")]:
            keys = inherited | {key: getattr(entry, key) for key in entry.model_fields_set}
            keys["settings"] = _merged(self.settings, entry.settings)
            # A bare name refers to the scene or model of that name at the top of the file.
            keys["scenes"] = [
                scenes.get(scene.cube, scene) if len(scene.model_fields_set) == 1 else scene
                for scene in keys["scenes"]
            ]
            keys["models"] = [
                models.get(model.model, model) if len(model.model_fields_set) == 1 else model
                for model in keys["models"]
            ]
            resolved.append(entry.model_copy(update=keys))
        return resolved

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not all(entry.name for entry in self.experiments):
            raise ValueError("Give every experiment a name.")
        experiments = {str(entry.name): entry for entry in self.resolved()}
        require_distinct("experiments", [str(entry.name) for entry in self.experiments])
        for name, entry in experiments.items():
            for kind, example in (("scenes", "indian-pines"), ("models", "svm")):
                if not getattr(entry, kind):
                    where = f"Experiment {name!r}" if self.experiments else "It"
                    raise ValueError(f'{where} lists no {kind}. Add {kind} = ["{example}"].')
                require_distinct(kind, [item.label for item in getattr(entry, kind)])
        for table in self.published:
            if table.experiment not in experiments:
                raise unknown_name("experiment", table.experiment, experiments)
        return self


def require_distinct(kind: str, names: list[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise BandwiseError(f"Two {kind} are called {name!r}. Give each its own name.")
        seen.add(name)


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = base[key] | over[key]
    return merged


def protocol_names() -> list[str]:
    return sorted(file.stem for file in PROTOCOLS.glob("*.toml"))


def locate(source: str | Path) -> Path:
    """A study file, from its path or a protocol's name."""
    path = Path(source)
    if path.is_file():
        return path
    if str(source) in protocol_names():
        return PROTOCOLS / f"{source}.toml"
    if path.suffix or path.is_dir():
        raise BandwiseError(f"There is no study file at {path}. Check the path.")
    raise unknown_name("study file or protocol", str(source), protocol_names())


def parse_study(content: Mapping[str, Any], name: str) -> StudyFile:
    try:
        return StudyFile.model_validate(content)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            # Items are counted from 1, as a reader of the file counts them.
            steps = [f"item {s + 1}" if isinstance(s, int) else s for s in problem["loc"]]
            message = problem["msg"].removeprefix("Value error, ").rstrip(".")
            if problem["type"] not in ("value_error", "missing"):
                message += f", not {problem['input']!r}"
            problems.append(f"{', '.join(steps)}: {message}." if steps else f"{message}.")
        raise BandwiseError(f"Cannot use {name}: " + "\n".join(problems[:10])) from None


def _beside(value: Any, folder: Path, *, weights: bool = False) -> Any:
    """With each file of weights, in whichever settings or sweep, taken from the study's folder."""
    if isinstance(value, dict):
        return {key: _beside(own, folder, weights=key == "weights") for key, own in value.items()}
    if isinstance(value, list):
        return [_beside(own, folder, weights=weights) for own in value]
    if not (weights and isinstance(value, str)):
        return value
    path = folder / expanded(value)
    return str(path) if path.suffix == ".safetensors" or path.is_file() else value


def read_study(path: Path) -> StudyFile:
    try:
        text = path.read_text(encoding="utf-8-sig")
        content = tomllib.loads(text)
    except UnicodeDecodeError:
        raise BandwiseError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().split("\n")[-1]
        # Escapes show up what pasting brings along unseen, such as a no-break space.
        shown = line[:200].encode("ascii", "backslashreplace").decode()
        raise BandwiseError(
            f"{path} is not valid TOML: {error}.\n    {shown}\nWrite key = value, with plain "
            "spaces and straight quotes. A path with backslashes needs single quotes."
        ) from None
    return parse_study(_beside(content, path.parent), str(path))
