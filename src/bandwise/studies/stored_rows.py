"""Finding a row's stored fits, whichever code, defaults and split rule made them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from bandwise.errors import BandwiseError
from bandwise.models.registry import model_names
from bandwise.progress import log
from bandwise.studies.design import ComparisonDesign, Evaluation, RowDesign
from bandwise.studies.fits import FIT, REQUEST, Fit, Request
from bandwise.studies.folder import Folder
from bandwise.studies.format_1 import Format1
from bandwise.studies.format_1_fits import CODE, is_built_in, key_then
from bandwise.studies.gathering import finished_runs
from bandwise.studies.sources import files_digest
from bandwise.studies.trials import Trial
from bandwise.studies.variants import Variant

_REDESIGNED = ("auto",)
"""Since the first release. Every other model has its method still, and at most rounds otherwise."""


def _split_digests(row: RowDesign) -> list[str]:
    return [trial.digest for trial in row.trials]


def _may_be_joined(row: RowDesign, first: dict[Evaluation, Fit]) -> bool:
    """Whether today's fits are of the same model as these of the first release."""
    return row.variant.entry.model not in _REDESIGNED and all(
        fit.request.settings.items() <= each.fit.request.settings.items()
        for each, fit in first.items()
    )


def _with_fits(row: RowDesign, fits: dict[Evaluation, Fit]) -> RowDesign:
    evaluations = {
        fold: [replace(each, fit=fits.get(each, each.fit)) for each in candidates]
        for fold, candidates in row.evaluations.items()
    }
    return replace(row, evaluations=evaluations)


class StoredRows:
    def __init__(self, folder: Folder, old: Format1) -> None:
        self._folder, self._old = folder, old
        self._finished = partial(finished_runs, folder)
        self._codes: dict[str, dict[str, None]] = defaultdict(dict)
        """Each model's versions, the newest first."""
        self._requests: dict[tuple[object, ...], dict[str, Request]] = defaultdict(dict)
        stored = {key: Request(**values) for key, values in folder.read_all(REQUEST).items()}
        for key, request in (stored | old.recognised).items():
            self._codes[request.model][request.code] = None
            self._requests[request.apart_from_settings][key] = request

    def _stored_fit(self, fit: Fit, code: str, variant: Variant) -> Fit:
        """Without one, a fit whose key names no folder."""
        wanted = fit.request._replace(code=code).apart_from_settings
        found = [
            replace(fit, key=key, request=request)
            for key, request in self._requests.get(wanted, {}).items()
            if fit.accepts(request, variant.defaults)
        ]
        absent = replace(fit, key=f"absent-{fit.key}")
        return min(found, key=lambda each: len(self._folder.missing(each)), default=absent)

    def _versions(self, comparison: ComparisonDesign, variant: Variant) -> Iterator[RowDesign]:
        """The row in each version of the model's code, on each stored split."""
        codes = self._codes[variant.entry.model]
        then = self._old.trials.get(comparison.split_key, [])
        unsaved = [then] * (not self._folder.writable and len(then) == len(comparison.trials))
        for trials in chain(comparison.stored_trials(self._folder), unsaved) if codes else ():
            for code in codes:
                row = comparison.row(variant, trials)
                first = self._first_release(row) if code != CODE else {}
                for each in row.of_trials(*trials):
                    each.fit = self._stored_fit(each.fit, code, variant)
                yield row
                if first and _may_be_joined(row, first):
                    yield _with_fits(row, first)

    def _first_release(self, row: RowDesign) -> dict[Evaluation, Fit]:
        """The row's finished fits of format 1, unless the user's code has changed since."""
        model, found = row.variant.entry.model, {}
        if CODE not in self._codes[model] or model not in model_names():
            return {}
        source = None if is_built_in(model) else files_digest(model)
        for each in row.of_trials(*row.trials):
            fit = self._stored_fit(each.fit, CODE, row.variant)
            files = FIT, *(part.file for part in (each.test, each.validation) if part)
            unchanged = source is None or key_then(fit.scene, fit.request, source) == fit.key
            if unchanged and all(self._folder.read(fit.key, name) for name in files):
                found[each] = fit
        return found

    def _carried_on(
        self, comparison: ComparisonDesign, today: RowDesign, trials: list[Trial]
    ) -> RowDesign | None:
        """The row with its fits of format 1, if it has any that can stay."""
        if self._finished(today) == len(today.trials):
            return None
        row = comparison.row(today.variant, trials)
        first = self._first_release(row)
        if first and (len(first) == len(row.of_trials(*trials)) or _may_be_joined(row, first)):
            return _with_fits(row, first)
        if not first and is_built_in(today.variant.entry.model):
            recorded = self._old.recorded_runs(comparison, today)
            return replace(today, recorded=recorded) if len(recorded) == len(trials) else None
        return None

    def carry_on(self, comparison: ComparisonDesign) -> None:
        """Keep the finished fits of format 1. The rest are split as they were, to stay paired."""
        if not self._old.exists and not any(CODE in codes for codes in self._codes.values()):
            return
        try:
            trials = comparison.drawn_trials(format_1=True)
        except BandwiseError:  # That release could not have run it.
            trials = comparison.trials
        kept = [self._carried_on(comparison, row, trials) for row in comparison.rows]
        if any(row and not row.recorded for row in kept):
            comparison.trials = trials
        comparison.rows = [
            row or comparison.row(variant, comparison.trials)
            for row, variant in zip(kept, comparison.variants, strict=True)
        ]
        if names := ", ".join(row.variant.entry.label for row in kept if row):
            log.info(
                f"Keeping what Bandwise 0.1.0 fitted of {names} on {comparison.entry.label}, "
                f"{comparison.split.label}. To fit it all with today's code, use a new folder."
            )

    def _fullest(self, comparison: ComparisonDesign, today: RowDesign) -> RowDesign:
        """The version of a row that has the most finished runs. Today's wins a tie."""
        if self._finished(today) == len(today.trials):
            return today
        versions = [today, *self._versions(comparison, today.variant)]
        versions.append(replace(today, recorded=self._old.recorded_runs(comparison, today)))
        return max(versions, key=self._finished)

    def substitute(self, comparison: ComparisonDesign) -> None:
        """Give each row its stored fits, and the comparison the split that most rows share."""
        comparison.rows = [self._fullest(comparison, row) for row in comparison.rows]
        if rows := [row for row in comparison.rows if not row.recorded and self._finished(row)]:
            splits = list(map(_split_digests, rows))
            comparison.trials = max(rows, key=lambda row: splits.count(_split_digests(row))).trials

    def explain_refitting(self, comparison: ComparisonDesign) -> None:
        for today in comparison.rows:
            if today.recorded or (stored := self._fullest(comparison, today)) is today:
                continue
            if stored.recorded or _split_digests(stored) != _split_digests(today):
                cause = "the rule that splits the pixels has changed"
            elif today.of_trials(*today.trials)[0].fit.request.code in {
                each.fit.request.code
                for each in stored.of_trials(*stored.trials)
                if not self._folder.missing(each.fit)
            }:
                cause = "the cube or its labels are now read differently"
            else:
                cause = "the model's code or defaults have changed, or may have"
            log.info(
                f"Fitting {today.variant.entry.label} again on {comparison.entry.label}, "
                f"{comparison.split.label}, because {cause}. The earlier fits are kept."
            )
