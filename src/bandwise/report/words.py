"""An assessment in plain words, for the report and the terminal alike."""

from typing import Any

Metrics = dict[str, Any]

_TESTED_ON = {
    "groups": "ground that the model had not seen",
    "cubes": "cubes that the model had not seen",
    "blocks": "held-out blocks",
    "random": "randomly drawn pixels",
    "given": "the test labels",
}


def percent(share: float | None) -> str:
    return "not estimable" if share is None else f"{100 * share:.1f} %"


def tested_on(metrics: Metrics) -> str:
    return _TESTED_ON[metrics["split"]["kind"]]


def headline(metrics: Metrics) -> str:
    if metrics["overall_accuracy"] is None:
        return f"Accuracy is not estimable. {metrics['split']['description']}"
    interval = ""
    if metrics["intervals"]:
        low, high = metrics["intervals"]["overall_accuracy"]
        interval = f" (95 % interval {100 * low:.0f} to {100 * high:.0f} %)"
    return (
        f"Overall accuracy is {percent(metrics['overall_accuracy'])}{interval} on "
        f"{tested_on(metrics)}, for {metrics['classes_assessed']} of "
        f"{len(metrics['classes'])} classes."
    )


def control(figures: Metrics) -> str:
    return (
        f"Position alone scores {percent(figures['position_only_accuracy'])}; the median test "
        f"pixel is {figures['median_distance_pixels']:.1f} pixels from a training pixel."
    )


def control_warning(figures: Metrics) -> str | None:
    """What it means when the control comes near the accuracy, if it does."""
    accuracy, position = figures["overall_accuracy"], figures["position_only_accuracy"]
    if accuracy is None or position < accuracy - 0.1:
        return None
    return (
        "Copying the class of the nearest training pixel, without looking at the image, scores "
        f"{percent(position)}, against the model's {percent(accuracy)}. So this figure does not "
        "show that the spectra tell the classes apart, or that the map is right away from the "
        "labels."
    )


def summary(metrics: Metrics) -> list[str]:
    """The sentences that `classify` prints."""
    lines = [headline(metrics)]
    if metrics["overall_accuracy"] is not None:
        kappa = "not estimable" if metrics["kappa"] is None else f"{metrics['kappa']:.3f}"
        lines += [
            f"Average accuracy is {percent(metrics['average_accuracy'])} and kappa is {kappa}.",
            control(metrics),
        ]
    if warning := control_warning(metrics):
        lines.append(warning)
    if papers := metrics["random_pixels"]:
        lines.append(
            f"On random pixels, as papers measure it: {percent(papers['overall_accuracy'])}. "
            + control(papers)
        )
    return lines
