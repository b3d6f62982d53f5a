"""Finding a row's stored fits, whichever code, defaults and split rule made them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bandwise.progress import log
from bandwise.studies.design import ComparisonDesign, RowDesign
from bandwise.studies.fits import REQUEST, Fit, Request
from bandwise.studies.folder import Folder
from bandwise.studies.format_1 import Format1
from bandwise.studies.gathering import finished_runs
from bandwise.studies.variants import Variant


def _split_digests(row: RowDesign) -> list[str]:
    return [trial.digest for trial in row.trials]


class StoredRows:
    def __init__(self, folder: Folder, old: Format1) -> None:
        self._folder, self._old = folder, old
        self._finished = partial(finished_runs, folder)
        self._codes: dict[str, dict[str, None]] = defaultdict(dict)
        """Each model's versions, the newest first."""
        self._requests: dict[tuple[object, ...], dict[str, Request]] = defaultdict(dict)
        for key, stored in folder.read_all(REQUEST).items():
            request = Request(**stored)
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
        for trials in comparison.stored_trials(self._folder) if codes else ():
            for code in codes:
                row = comparison.row(variant, trials)
                for each in row.of_trials(*trials):
                    each.fit = self._stored_fit(each.fit, code, variant)
                yield row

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
            if (stored := self._fullest(comparison, today)) is today:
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
                cause = "the model's code or defaults have changed"
            log.info(
                f"Fitting {today.variant.entry.label} again on {comparison.entry.label}, "
                f"{comparison.split.label}, because {cause}. The earlier fits are kept."
            )
