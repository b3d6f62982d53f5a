"""Running a study: check it, fit what is missing, and write its tables, figures and page."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bandwise.errors import BandwiseError
from bandwise.files import PathLike, expanded
from bandwise.mapping.memory import parse_memory
from bandwise.models.devices import check_device
from bandwise.models.plugins import load_plugins
from bandwise.progress import log
from bandwise.report.study.published import Published
from bandwise.report.study.records import Record, run_records
from bandwise.report.study.results import Section, StudyResults
from bandwise.report.study.table import Table, to_markdown
from bandwise.studies.changes import Changes, apply_changes
from bandwise.studies.design import ComparisonDesign, Design, Purpose, add_fits, concerning, outline
from bandwise.studies.distinct import require_distinct_rows
from bandwise.studies.execution import Runner
from bandwise.studies.file import StudyFile, locate, parse_study, read_study
from bandwise.studies.fits import FIT, Fit
from bandwise.studies.folder import Folder
from bandwise.studies.format_1 import Format1
from bandwise.studies.format_1_protocols import as_begun
from bandwise.studies.gathering import (
    ask_for_pictures,
    gather,
    overall_accuracy,
    seconds_by_part,
)
from bandwise.studies.rehearsal import prepares
from bandwise.studies.scenes import TEST
from bandwise.studies.stored_rows import StoredRows
from bandwise.studies.stored_trials import save_trials
from bandwise.studies.variants import KnownSettings


@dataclass(frozen=True)
class Study:
    """What `study` returns."""

    results: list[Record]
    """The rows of results.csv or, from a dry run, one row per run with its `status`."""
    summary: str
    """The main tables, as Markdown."""
    departures: list[str]
    failures: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    """By part of the work."""


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _listing(design: Design, folder: Folder, departures: list[str]) -> Study:
    records, rows = [], []
    distinct = design.distinct_fits()
    todo = {fit for fit in distinct if folder.missing(fit)}
    for comparison in design.comparisons:
        for position, variant in enumerate(comparison.variants):
            states = ["needs data"] * comparison.experiment.runs
            for n, trial in enumerate(comparison.trials):
                left = todo & {each.fit for each in comparison.rows[position].of_trials(trial)}
                failed = any(map(folder.error, left))
                states[n] = "failed" if failed else "to run" if left else "finished"
            names = {
                "experiment": str(comparison.experiment.name),
                "scene": comparison.entry.label,
                "split": comparison.split.label,
                "model": variant.entry.label,
            }
            for run, state in enumerate(states, 1):
                folds = len(comparison.trials[run - 1].folds) if comparison.trials else 1
                fits = folds * len(variant.candidates)
                records.append(names | {"run": run, "fits": fits, "status": state})
                rows.append([*names.values(), state, str(run), str(fits)])
    caption = f"{len(records):,} runs. Of {len(distinct):,} distinct fits, {len(todo):,} are to do."
    notes = []
    if absent := dict.fromkeys(
        comparison.entry.label for comparison in design.comparisons if not comparison.scene
    ):
        caption = f"{len(records):,} runs."
        notes.append(
            f"Not on this computer, and so not checked: {', '.join(absent)}. Run "
            "`bandwise datasets` to see how to get them, or pass --scene."
        )
    models = dict.fromkeys(v.entry.model for each in design.comparisons for v in each.variants)
    if unprepared := ", ".join(filter(prepares, models)):
        notes.append(f"Not checked: what is prepared for {unprepared}, such as a text encoder.")
    head = ["Experiment", "Scene", "Split", "Model", "Status", "Run", "Fits"]
    table = Table("runs", caption, head, rows, text_columns=5)
    return Study(records, "\n".join([to_markdown(table), *notes]), departures)


def _outcome(folder: Folder, fit: Fit) -> str:
    if fit.mapped or fit.embedded:
        return "made its " + " and ".join(
            ["map"] * fit.mapped + ["t-SNE plot"] * bool(fit.embedded)
        )
    test = next(part for part in fit.scored.values() if part.role == TEST)
    seconds = (folder.read(fit.key, FIT) or {})["seconds"]
    return f"{100 * overall_accuracy(folder, fit, test):.2f} %, fitted in {seconds:.1f} s"


def _published_for(comparison: ComparisonDesign, file: StudyFile) -> Published | None:
    here = comparison.experiment.name, comparison.entry.label, comparison.split.label
    return next((p for p in file.published if (p.experiment, p.scene, p.split) == here), None)


def _results(
    file: StudyFile, name: str, design: Design, folder: Folder, departures: list[str]
) -> StudyResults:
    sections: dict[str, Section] = {}
    for comparison in design.comparisons:
        key, entry = str(comparison.experiment.name), comparison.experiment
        section = sections.setdefault(
            key, Section(key, entry.title or key.capitalize(), entry.notes, [])
        )
        section.comparisons.append(gather(folder, comparison, _published_for(comparison, file)))
    beside = [_published_for(comparison, file) for comparison in design.comparisons]
    elsewhere = [p for p in file.published if p.experiment in sections and p not in beside]
    title = file.title or file.name or name
    return StudyResults(
        title, file.citation, file.notes, departures, [*sections.values()], elsewhere
    )


def _choose_fits(design: Design, folder: Folder, old: Format1, purpose: Purpose) -> list[Fit]:
    """A report takes what is stored. Fitting takes today's code, but keeps fits of format 1."""
    comparisons = [comparison for comparison in design.comparisons if comparison.scene]
    for comparison in comparisons:
        old.recognise(comparison)
    stored = StoredRows(folder, old)
    for comparison in comparisons:
        if purpose != "report":
            stored.carry_on(comparison)
        if folder.writable:
            save_trials(folder, comparison.split_key, comparison.trials)
        if purpose == "report":
            stored.substitute(comparison)
        elif folder.exists:
            stored.explain_refitting(comparison)
    return design.distinct_fits()


def study(
    source: PathLike | Mapping[str, Any],
    out: PathLike | None = None,
    *,
    only: str | Sequence[str] | None = None,
    scenes: Any = None,
    models: str | Sequence[str] | None = None,
    split: Any = None,
    runs: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    test_sample: int | Mapping[str, int] | None = None,
    maps: bool | None = None,
    tsne: bool | None = None,
    light: str | Sequence[str] | None = None,
    dry_run: bool = False,
    report_only: bool = False,
    scheduler: str | None = None,
    device: str = "auto",
    memory: str | int | None = None,
    plugins: Sequence[PathLike] | None = None,
) -> Study:
    """Run a study file, a protocol by name, or a mapping with a study file's keys, into `out`.

    The arguments from `only` to `light` override the file, and the outputs say so. A run that
    fails is recorded and listed in the result's `failures`; it raises nothing.
    """
    start = time.perf_counter()
    if out is None and not dry_run:
        raise BandwiseError("A study needs a folder for its results. Pass --out DIR.")
    if isinstance(source, Mapping):
        file, path, called = parse_study(source, "the study"), Path("study"), "the study"
    else:
        path = locate(Path(source))
        file, called = read_study(path), str(source)
    folder, budget = Folder(None if out is None else Path(out)), parse_memory(memory)
    if scheduler is None:
        check_device(device)
    own = [path.parent / expanded(each) for each in file.plugins]
    plugin_files = [each for each in own if each.exists() or not report_only]
    plugin_files += map(Path, plugins or ())
    load_plugins(plugin_files)
    changes = Changes(
        only=_several(only),
        scenes=_several(scenes),
        models=_several(models),
        split=_several(split),
        runs=runs,
        seed=seed,
        settings=settings or {},
        sweep=sweep or {},
        test_sample={"": test_sample} if isinstance(test_sample, int) else test_sample or {},
        maps=maps,
        tsne=tsne,
        light=_several(light),
    )
    file = as_begun(file, path, folder)
    listed = file.resolved()
    experiments, departures = apply_changes(listed, changes)
    purpose: Purpose = "list" if dry_run else "report" if report_only else "fit"
    known = KnownSettings(folder.read_all(FIT).values() if purpose == "report" else ())
    with concerning(f"Cannot use {called}"):
        design = outline(
            experiments, [m for e in listed for m in e.models], changes.settings, known
        )
        if purpose != "report":
            plain, _ = apply_changes(listed, replace(changes, sweep={}))
            require_distinct_rows(design, plain, {**changes.sweep, **changes.settings}, known)
        add_fits(design, path.parent, folder, purpose)
    design.seconds["checking"] = time.perf_counter() - start - sum(design.seconds.values())
    for departure in departures:
        log.info(f"Departure from {called}: {departure}")
    if dry_run:
        _choose_fits(design, folder, Format1(folder), purpose)
        return _listing(design, folder, departures)

    with folder.claimed(), ExitStack() as stack:
        old = Format1(folder)
        fits = _choose_fits(design, folder, old, purpose)
        runner = Runner(folder, device, budget, scheduler, plugin_files, stack)
        if not report_only:
            if done := sum(not folder.missing(fit) for fit in fits):
                log.info(f"{done:,} of {len(fits):,} fits are already finished.")
            runner.run(fits, lambda fit: _outcome(folder, fit))
        pictured = [
            fit for comparison in design.comparisons for fit in ask_for_pictures(folder, comparison)
        ]
        if not report_only:
            runner.run(dict.fromkeys(pictured), lambda fit: _outcome(folder, fit))
        with design.timing("reporting"):
            from bandwise.report.study.outputs import Outputs

            results = _results(file, path.stem, design, folder, departures)
            records = run_records(results)
            outputs = old.outputs_for(design, records) or Outputs(results)
        for part, value in seconds_by_part(folder, fits):
            design.seconds[part] += value
        seconds = {part: round(value, 3) for part, value in design.seconds.items()}
        folder.publish(
            path.stem, outputs.files(seconds), {"departures": departures, "seconds": seconds}
        )
        failures = [f"{fit.title}: {error}" for fit in fits if (error := folder.error(fit))]
    return Study(records, outputs.summary, departures, failures, seconds)
