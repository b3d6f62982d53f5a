from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from bandwise.cli import options
from bandwise.errors import BandwiseError


def _names(given: list[str] | None) -> list[str]:
    return [name.strip() for text in given or () for name in text.split(",") if name.strip()]


def _settings(given: list[str] | None) -> dict[str, Any]:
    shared, by_model = [], defaultdict(list)
    for text in given or ():
        model, dot, _ = text.partition("=")[0].rpartition(".")
        if dot:
            by_model[model.strip()].append(text[len(model) + 1 :])
        else:
            shared.append(text)
    own = {model: options.parse_settings(pairs) for model, pairs in by_model.items()}
    return options.parse_settings(shared) | own


def _samples(given: list[str] | None) -> dict[str, int]:
    samples = {}
    for text in given or ():
        model, _, size = text.rpartition("=")
        if not size.strip().isdecimal():
            raise BandwiseError(f"Cannot use --test-sample {text}. Write 2000 or vp-hype=2000.")
        samples[model.strip()] = int(size)
    return samples


def command(
    file: Annotated[
        str,
        Argument(
            metavar="FILE.toml",
            help="A study file, or a protocol: convvitmamba, seyrek-uysal or vp-hype.",
        ),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="The study's folder.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the study and list its runs. Nothing is written.")
    ] = False,
    report_only: Annotated[
        bool, Option("--report-only", help="Write the outputs from the runs that are finished.")
    ] = False,
    only: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Run only these experiments.")
    ] = None,
    scenes: Annotated[
        list[str] | None, Option("--scene", metavar="CUBE", help="Run on this scene instead.")
    ] = None,
    labels: Annotated[
        list[str] | None, Option(metavar="FILE", help="The labels of the one --scene.")
    ] = None,
    test_labels: Annotated[
        list[str] | None, Option(metavar="FILE", help="Its test mask; --labels then all train.")
    ] = None,
    test_cube: Annotated[
        str | None, Option(metavar="CUBE", help="The cube that --test-labels are for.")
    ] = None,
    label_field: options.LabelField = None,
    models: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Keep, or add, these models only.")
    ] = None,
    split: Annotated[
        list[str] | None, Option(metavar="RULE,...", help="Use these splits instead.")
    ] = None,
    runs: Annotated[int | None, Option(metavar="N", help="Make this many runs instead.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The first run's seed.")] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="[MODEL.]KEY=VALUE", help="A setting, for the models that have it."
        ),
    ] = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE,...", help="Sweep these values instead.")
    ] = None,
    test_sample: Annotated[
        list[str] | None,
        Option(metavar="[MODEL=]N", help="Score a random sample of the test pixels."),
    ] = None,
    maps: Annotated[
        bool | None, Option("--maps/--no-maps", help="Map the whole scene in the first run.")
    ] = None,
    tsne: Annotated[
        bool | None, Option("--tsne/--no-tsne", help="Plot the networks' learned features.")
    ] = None,
    light: Annotated[
        list[str] | None, Option(metavar="CHANGE,...", help="Also test under other light, or all.")
    ] = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    memory: options.Memory = None,
    plugins: options.Plugins = None,
) -> None:
    """Compare models over scenes and runs. The same command continues an interrupted study."""
    from bandwise.studies.run import study

    entries: list[Any] = list(scenes or ())
    if labels or test_labels or label_field or test_cube:
        if len(entries) != 1 or not (labels or test_cube):
            raise BandwiseError("Labels belong to one scene. Pass one --scene, and --labels.")
        if (labels and labels[1:]) or (test_labels and test_labels[1:]):
            raise BandwiseError(
                "A study takes --labels and --test-labels once each. Give one file."
            )
        files = {"train" if test_labels else "labels": labels, "test": test_labels}
        named = {key: given[0] for key, given in files.items() if given}
        entries = [
            {"cube": entries[0], "label_field": label_field, "test_cube": test_cube, **named}
        ]
    if not all("=" in text for text in sweep or ()):
        raise BandwiseError("Write each sweep as KEY=VALUE,VALUE, such as --sweep patch=5,9.")
    swept = options.parse_settings(sweep)
    result = study(
        file,
        out,
        only=_names(only),
        scenes=entries,
        models=_names(models),
        split=_names(split),
        runs=runs,
        seed=seed,
        settings=_settings(settings),
        sweep={key: _names([values]) for key, values in swept.items()},
        test_sample=_samples(test_sample),
        maps=maps,
        tsne=tsne,
        light=_names(light),
        dry_run=dry_run,
        report_only=report_only,
        scheduler=scheduler,
        device=device,
        memory=memory,
        plugins=plugins,
    )
    print(result.summary)
    if out and not dry_run:
        print(out / "report.html")
    if result.failures:
        raise BandwiseError(
            f"{len(result.failures)} of the study's fits failed, and the rest are in {out}. Mend "
            "the cause and run the same command to try them again.\n"
            + "\n".join(result.failures[:10])
        )
