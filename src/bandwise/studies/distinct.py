"""Refusing overrides that would put one model in several rows of a table."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations
from typing import Any

from bandwise.errors import BandwiseError
from bandwise.models.registry import network_spec
from bandwise.report.study.results import spell_settings
from bandwise.studies.design import Design
from bandwise.studies.file import Experiment
from bandwise.studies.rehearsal import build_options, sketch
from bandwise.studies.variants import KnownSettings, Variant, make_variant

_CONTENTS = ("_parameters", "_buffers", "_modules")


def _layers(model: str, settings: dict[str, Any]) -> str:
    """What a network's options build. One option can leave another with no effect."""
    spec = network_spec(model)
    if spec is None or (module := sketch(spec, settings)) is None:
        return repr(settings)
    own = build_options(spec, settings)
    parts: list[object] = [{key: value for key, value in settings.items() if key not in own}]
    for name, layer in module.named_modules():
        values = {key: value for key, value in vars(layer).items() if key not in _CONTENTS}
        parts += [name, type(layer), values]
    return repr([parts, list(module.buffers()), [weight.shape for weight in module.parameters()]])


def _asked(variant: Variant) -> frozenset[str]:
    return frozenset(candidate.model_dump_json() for candidate in variant.candidates)


def _options(variant: Variant) -> list[dict[str, Any]]:
    spec = network_spec(variant.entry.model)
    return [build_options(spec, dict(each)) for each in variant.candidates] if spec else []


class _Rows:
    """Compares rows, and builds each network once at most."""

    def __init__(self) -> None:
        self._built: dict[Hashable, frozenset[str]] = {}

    def _networks(self, variant: Variant) -> frozenset[str]:
        model = variant.entry.model
        if (key := (model, _asked(variant))) not in self._built:
            self._built[key] = frozenset(_layers(model, dict(c)) for c in variant.candidates)
        return self._built[key]

    def _same(self, first: Variant, second: Variant, *, built: bool) -> bool:
        if _asked(first) == _asked(second):
            return True
        return built and self._networks(first) == self._networks(second)

    def merged(
        self, before: list[Variant], after: list[Variant]
    ) -> Iterator[tuple[Variant, Variant]]:
        """The pairs that differed before, and no longer do."""
        for (a, new_a), (b, new_b) in combinations(zip(before, after, strict=True), 2):
            if a.entry.model != b.entry.model:
                continue
            built = (_options(a), _options(b)) != (_options(new_a), _options(new_b))
            if self._same(new_a, new_b, built=built) and not self._same(a, b, built=built):
                yield new_a, new_b


def require_distinct_rows(
    design: Design, plain: list[Experiment], overrides: Mapping[str, Any], known: KnownSettings
) -> None:
    """`plain` are the experiments without the `overrides`, which are settings and sweeps."""
    rows, listed = _Rows(), {experiment.name: experiment for experiment in plain}
    for comparison in design.comparisons if overrides else ():
        experiment, scene = listed[comparison.experiment.name], comparison.entry
        try:
            before = [make_variant(m, scene, experiment, {}, known) for m in experiment.models]
        except BandwiseError:  # The file's rows run only with the overrides.
            continue
        if pairs := list(rows.merged(before, comparison.variants)):
            names = dict.fromkeys(repr(variant.entry.label) for pair in pairs for variant in pair)
            raise BandwiseError(
                f"With {spell_settings(overrides)}, rows of the experiment {experiment.name!r} "
                f"would be the same model under different names: {', '.join(names)}. Choose "
                "other experiments (--only) or other rows (--models), or drop the setting."
            )
