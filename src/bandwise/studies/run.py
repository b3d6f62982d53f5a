"""Running a study: check it, fit what is missing, and write its tables, figures and page."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bandwise.errors import BandwiseError
from bandwise.files import PathLike
from bandwise.mapping.memory import parse_memory
from bandwise.models.devices import check_device
from bandwise.models.plugins import load_plugins
from bandwise.progress import log
from bandwise.report.study.published import Published
from bandwise.report.study.records import Record, run_records
from bandwise.report.study.results import Section, StudyResults
from bandwise.report.study.table import Table, to_markdown
from bandwise.studies.changes import Changes, apply_changes
from bandwise.studies.execution import Runner
from bandwise.studies.file import StudyFile, locate, parse_study, read_study
from bandwise.studies.folder import Folder
from bandwise.studies.gathering import (
    ask_for_pictures,
    gather,
    overall_accuracy,
    seconds_by_part,
)
from bandwise.studies.jobs import FIT, Job
from bandwise.studies.plan import Block, Plan, check_settings, concerning, make_plan
from bandwise.studies.scenes import TEST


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


def _listing(plan: Plan, folder: Folder, departures: list[str]) -> Study:
    records, rows = [], []
    todo = {key for key, job in plan.jobs.items() if folder.missing(job)}
    for block in plan.blocks:
        for variant in block.variants:
            states = ["needs data"] * block.experiment.runs
            for n, trial in enumerate(block.trials):
                keys = {slot.job.key for fold in trial.folds for slot in block.slots[variant, fold]}
                failed = any(folder.error(plan.jobs[key]) for key in keys & todo)
                states[n] = "failed" if failed else "to run" if keys & todo else "finished"
            names = {
                "experiment": str(block.experiment.name),
                "scene": block.entry.label,
                "split": block.split.label,
                "model": variant.entry.label,
            }
            for run, state in enumerate(states, 1):
                folds = len(block.trials[run - 1].folds) if block.trials else 1
                fits = folds * len(variant.candidates)
                records.append(names | {"run": run, "fits": fits, "status": state})
                rows.append([*names.values(), state, str(run), str(fits)])
    caption = (
        f"{len(records):,} runs. Of {len(plan.jobs):,} distinct fits, {len(todo):,} are to do."
    )
    notes = []
    if absent := dict.fromkeys(block.entry.label for block in plan.blocks if not block.scene):
        caption = f"{len(records):,} runs."
        notes.append(
            f"Not on this computer, and so not checked: {', '.join(absent)}. Run "
            "`bandwise datasets` to see how to get them, or pass --scene."
        )
    head = ["Experiment", "Scene", "Split", "Model", "Status", "Run", "Fits"]
    table = Table("runs", caption, head, rows, text_columns=5)
    return Study(records, "\n".join([to_markdown(table), *notes]), departures)


def _outcome(folder: Folder, job: Job) -> str:
    if job.mapped or job.embedded:
        return "made its " + " and ".join(
            ["map"] * job.mapped + ["t-SNE plot"] * bool(job.embedded)
        )
    test = next(part for part in job.scored.values() if part.role == TEST)
    seconds = (folder.read(job.key, FIT) or {})["seconds"]
    return f"{100 * overall_accuracy(folder, job, test):.2f} %, fitted in {seconds:.1f} s"


def _published_for(block: Block, file: StudyFile) -> Published | None:
    here = block.experiment.name, block.entry.label, block.split.label
    return next((p for p in file.published if (p.experiment, p.scene, p.split) == here), None)


def _results(
    file: StudyFile, name: str, plan: Plan, folder: Folder, departures: list[str]
) -> StudyResults:
    sections: dict[str, Section] = {}
    for block in plan.blocks:
        key, entry = str(block.experiment.name), block.experiment
        section = sections.setdefault(
            key, Section(key, entry.title or key.capitalize(), entry.notes, [])
        )
        section.comparisons.append(gather(folder, block, _published_for(block, file)))
    beside = [_published_for(block, file) for block in plan.blocks]
    elsewhere = [p for p in file.published if p.experiment in sections and p not in beside]
    title = file.title or file.name or name
    return StudyResults(
        title, file.citation, file.notes, departures, [*sections.values()], elsewhere
    )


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
    dry_run: bool = False,
    report_only: bool = False,
    scheduler: str | None = None,
    device: str = "auto",
    memory: str | int | None = None,
    plugins: Sequence[PathLike] | None = None,
) -> Study:
    """Run a study file, a protocol by name, or a mapping with a study file's keys, into `out`.

    The arguments from `only` to `tsne` override the file, and the outputs say so. A run that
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
    load_plugins(plugins)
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
    )
    listed = file.resolved()
    experiments, departures = apply_changes(listed, changes)
    # With no finished fit to recognise, a dry run need not read whole files.
    digest = str if dry_run and not folder.exists else folder.file_digest
    with concerning(f"Cannot use {called}"):
        check_settings(experiments, [m for e in listed for m in e.models], changes.settings)
        plan = make_plan(experiments, changes.settings, path.parent, digest, fetch=not dry_run)
    plan.seconds["checking"] = time.perf_counter() - start - sum(plan.seconds.values())
    for departure in departures:
        log.info(f"Departure from {called}: {departure}")
    if dry_run:
        return _listing(plan, folder, departures)

    jobs = list(plan.jobs.values())
    with folder.claimed(), ExitStack() as stack:
        runner = Runner(folder, device, budget, scheduler, [*map(Path, plugins or ())], stack)
        if not report_only:
            if done := sum(not folder.missing(job) for job in jobs):
                log.info(f"{done:,} of {len(jobs):,} fits are already finished.")
            runner.run(jobs, lambda job: _outcome(folder, job))
        pictured = [job for block in plan.blocks for job in ask_for_pictures(folder, block)]
        if not report_only:
            runner.run(dict.fromkeys(pictured), lambda job: _outcome(folder, job))
        with plan.timing("reporting"):
            from bandwise.report.study.outputs import Outputs

            results = _results(file, path.stem, plan, folder, departures)
            outputs = Outputs(results)
        for part, value in seconds_by_part(folder, jobs):
            plan.seconds[part] += value
        seconds = {part: round(value, 3) for part, value in plan.seconds.items()}
        folder.publish(
            path.stem, outputs.files(seconds), {"departures": departures, "seconds": seconds}
        )
        failures = [f"{job.title}: {error}" for job in jobs if (error := folder.error(job))]
    return Study(run_records(results), outputs.summary, departures, failures, seconds)
