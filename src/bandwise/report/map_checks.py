"""The results of `sample` and `evaluate` as text for a terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bandwise.report.words import area_places, percent, span, with_interval

_MISSING = "not estimable"
_MOST_OF_MAP = 0.9


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in (headings, *rows)
    )


def _percent(value: float | None, interval: list[float] | None = None) -> str:
    return percent(value) + (f" ({span(interval).removesuffix(' %')})" if interval else "")


def _area(value: float | None, places: int, margin: float | None = None) -> str:
    """A margin is left out where it would reach below zero, or round to nothing."""
    if value is None:
        return _MISSING
    shown = margin is not None and round(margin, places) and margin <= value
    return f"{value:,.{places}f}" + (f" +- {margin:,.{places}f}" if shown else "")


def sample_text(result: dict[str, Any], out: Path) -> str:
    rows = [[c["name"], _percent(c["share"]), f"{c['points']:,}"] for c in result["classes"]]
    return (
        f"{_table(['Class', 'Share of map', 'Points'], rows)}\n\n"
        f"Wrote {result['points']:,} points to {out}, for a standard error in overall accuracy "
        f"near {100 * result['expected_standard_error']:.1f} percentage points.\n"
        "Fill in the field 'reference' with the true class at each, without moving it. Then give "
        "the file to `bandwise evaluate` as --labels."
    )


def evaluation_text(result: dict[str, Any]) -> str:
    parts = []
    for figures in filter(None, (result, result.get("other_map"))):
        if figures["area_weighted"] is not None:
            parts.append(_weighted(figures["map"], figures["area_weighted"]))
        parts.append(_counted(figures))
    return "\n\n".join([*parts, *filter(None, [comparison(result), estimate_checked(result)])])


def comparison(result: dict[str, Any]) -> str | None:
    if "mcnemar_statistic" not in result:
        return None
    verdict = "differ" if result["mcnemar_p_value"] < 0.05 else "cannot be told apart"
    return (
        f"McNemar's statistic {result['mcnemar_statistic']:.2f} "
        f"(p = {result['mcnemar_p_value']:.2g}): the maps {verdict} at the 5 % level. Only the "
        f"first is right at {result['mcnemar_only_first_correct']:,} pixels, and only the "
        f"second at {result['mcnemar_only_second_correct']:,}."
    )


def estimate_checked(result: dict[str, Any]) -> str | None:
    """How the accuracy that `classify` estimated compares with the one that is found."""
    if (claim := result["own_estimate"]) is None:
        return None
    text = (
        f"The map's own report estimated that {percent(claim['map_accuracy'])} of it is right "
        f"(95 % interval {span(claim['interval'])}). "
    )
    if weighted := result["area_weighted"]:
        measured = _percent(weighted["overall_accuracy"], weighted["overall_accuracy_interval"])
        return text + f"These points find {measured}, with the ground that trained it included."
    found = result["overall_accuracy"]
    low, high = claim["interval"]
    side = "below" if found < low else "above" if found > high else "inside"
    text += f"These labels find {percent(found)}, which is {side} that interval."
    mapped = sum(entry["pixels"] for entry in result["areas"]["classes"])
    covered = (result["test_pixels"] + result["training_pixels_left_out"]) / mapped
    if covered < _MOST_OF_MAP:
        text += (
            f" But they cover only {percent(covered)} of the map, and the estimate is for all of "
            "it, so the two need not agree."
        )
    return text


def _counted(figures: dict[str, Any]) -> str:
    kappa = _MISSING if figures["kappa"] is None else f"{figures['kappa']:.3f}"
    lines = [
        f"{figures['map']}, counted over {figures['test_pixels']:,} reference pixels",
        f"Overall accuracy  {with_interval(figures, 'overall_accuracy')}",
        f"Average accuracy  {_percent(figures['average_accuracy'])} "
        f"({figures['classes_assessed']} of {len(figures['classes'])} classes)",
        f"Kappa             {kappa}",
    ]
    if (control := figures["position_only_accuracy"]) is not None:
        lines.append(
            f"Position alone    {_percent(control)} (the class of the nearest training pixel, a "
            f"median of {figures['median_distance_pixels']:.1f} pixels away)"
        )
    headings = ["Class", "Pixels", "Producer's", "User's"]
    rows = [
        [
            c["name"],
            f"{c['test_pixels']:,}",
            *(_percent(c[f"{k}_accuracy"], c[f"{k}_interval"]) for k in ("producers", "users")),
        ]
        for c in figures["classes"]
    ]
    hectares = {c["id"]: c["hectares"] for c in figures["areas"]["classes"]}
    if figures["area_weighted"] is None and None not in hectares.values():
        headings.append("Mapped ha (unadjusted)")
        for row, c in zip(rows, figures["classes"], strict=True):
            row.append(_area(hectares.get(c["id"], 0), area_places(list(hectares.values()))))
    return "\n".join([*lines, "", _table(headings, rows)])


def _weighted(name: str, estimate: dict[str, Any]) -> str:
    in_hectares = estimate["unit"] == "hectares"
    places = area_places([c["mapped_area"] for c in estimate["classes"]]) if in_hectares else 0
    unit = "ha" if in_hectares else "pixels"
    headings = ["Class", "Points", f"Mapped {unit}", f"Estimated {unit}", "Interval"]
    headings += ["Producer's", "User's"]
    rows = [
        [
            c["name"],
            f"{c['points']:,}",
            _area(c["mapped_area"], places),
            _area(c["area"], places, c["area_margin"]),
            " to ".join(_area(end, places) for end in c["area_interval"] or ()),
            *(_percent(c[k], c[f"{k}_interval"]) for k in ("producers_accuracy", "users_accuracy")),
        ]
        for c in estimate["classes"]
    ]
    overall = _percent(estimate["overall_accuracy"], estimate["overall_accuracy_interval"])
    return (
        f"{name}, area-weighted from {estimate['points']:,} random points, with 95 % intervals\n"
        f"Overall accuracy  {overall}\n\n{_table(headings, rows)}\n{estimate['basis']} "
        "Quote the intervals: the usual +- margin is too narrow for a rare class."
    )
