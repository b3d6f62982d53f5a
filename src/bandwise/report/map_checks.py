"""The results of `sample` and `evaluate` as text for a terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

_MISSING = "not estimable"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in (headings, *rows)
    )


def _percent(value: float | None, margin: float | None = None) -> str:
    if value is None:
        return _MISSING
    return f"{100 * value:.1f}{'' if margin is None else f' +- {100 * margin:.1f}'} %"


def _area(value: float | None, margin: float | None, places: int) -> str:
    if value is None:
        return _MISSING
    return f"{value:,.{places}f}{'' if margin is None else f' +- {margin:,.{places}f}'}"


def _places(areas: Sequence[float]) -> int:
    """Decimals enough for a field trial, and none for a province."""
    return sum(sum(areas) < limit for limit in (10_000, 1_000, 100, 1, 0.1))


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
    if "mcnemar_statistic" in result:
        verdict = "differ" if result["mcnemar_p_value"] < 0.05 else "cannot be told apart"
        parts.append(
            f"McNemar's statistic {result['mcnemar_statistic']:.2f} "
            f"(p = {result['mcnemar_p_value']:.2g}): the maps {verdict} at the 5 % level. Only the "
            f"first is right at {result['mcnemar_only_first_correct']:,} pixels, and only the "
            f"second at {result['mcnemar_only_second_correct']:,}."
        )
    return "\n\n".join(parts)


def _counted(figures: dict[str, Any]) -> str:
    overall = _percent(figures["overall_accuracy"])
    if interval := (figures["intervals"] or {}).get("overall_accuracy"):
        overall += f" (95 % interval {100 * interval[0]:.1f} to {_percent(interval[1])})"
    kappa = _MISSING if figures["kappa"] is None else f"{figures['kappa']:.3f}"
    lines = [
        f"{figures['map']}, counted over {figures['test_pixels']:,} reference pixels",
        f"Overall accuracy  {overall}",
        f"Average accuracy  {_percent(figures['average_accuracy'])} "
        f"({figures['classes_assessed']} of {len(figures['classes'])} classes)",
        f"Kappa             {kappa}",
    ]
    if (control := figures["position_only_accuracy"]) is not None:
        lines.append(
            f"Position alone    {_percent(control)} (the class of the nearest training pixel, a "
            f"median of {figures['median_distance_pixels']:.1f} pixels away)"
        )
    headings = ["Class", "Pixels", "Producer's", "User's", "F1"]
    rows = [
        [
            c["name"],
            f"{c['test_pixels']:,}",
            *(_percent(c[key]) for key in ("producers_accuracy", "users_accuracy", "f1")),
        ]
        for c in figures["classes"]
    ]
    hectares = {c["id"]: c["hectares"] for c in figures["areas"]["classes"]}
    if figures["area_weighted"] is None and None not in hectares.values():
        headings.append("Mapped ha (unadjusted)")
        for row, c in zip(rows, figures["classes"], strict=True):
            row.append(_area(hectares.get(c["id"], 0), None, _places(list(hectares.values()))))
    return "\n".join([*lines, "", _table(headings, rows)])


def _weighted(name: str, estimate: dict[str, Any]) -> str:
    in_hectares = estimate["unit"] == "hectares"
    places = _places([c["mapped_area"] for c in estimate["classes"]]) if in_hectares else 0
    unit = "ha" if in_hectares else "pixels"
    headings = ["Class", "Points", f"Mapped {unit}", f"Estimated {unit}", "Producer's", "User's"]
    rows = [
        [
            c["name"],
            f"{c['points']:,}",
            _area(c["mapped_area"], None, places),
            _area(c["area"], c["area_margin"], places),
            *(_percent(c[k], c[f"{k}_margin"]) for k in ("producers_accuracy", "users_accuracy")),
        ]
        for c in estimate["classes"]
    ]
    overall = _percent(estimate["overall_accuracy"], estimate["overall_accuracy_margin"])
    return (
        f"{name}, area-weighted from {estimate['points']:,} random points, with 95 % intervals\n"
        f"Overall accuracy  {overall}\n\n{_table(headings, rows)}\n{estimate['basis']}"
    )
