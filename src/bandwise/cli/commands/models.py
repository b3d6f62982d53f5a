from typing import Annotated

from typer import Argument

from bandwise.cli import options


def command(
    name: Annotated[str | None, Argument(help="Show this model's settings.")] = None,
    plugins: options.Plugins = None,
    as_json: options.Json = False,
) -> None:
    """List the models, or one model's settings."""
    from bandwise.models.plugins import load_plugins
    from bandwise.models.registry import describe_model, model_names

    load_plugins(plugins)
    entries = [describe_model(each) for each in ([name] if name else model_names())]
    if as_json:
        options.print_json(entries)
        return
    options.print_table(
        ("Name", "Family", "Patch", "Components", "Parameters", "Paper"),
        [
            (
                entry["name"],
                entry["family"],
                entry["patch"] or "",
                entry["components"] or "all bands",
                f"{entry['parameters']:,}" if entry["parameters"] else "",
                entry["paper"],
            )
            for entry in entries
        ],
    )
    if name:
        print()
        options.print_table(
            ("Setting", "Default", "Meaning"),
            [
                (key, "" if s["default"] is None else s["default"], s["description"] or "")
                for key, s in entries[0]["settings"].items()
            ],
        )
