"""Refusals of sizes that a network cannot take."""

from bandwise.errors import BandwiseError


def check_size(
    network: str,
    setting: str,
    value: int,
    *,
    least: int = 1,
    most: int | None = None,
    multiple: int = 1,
) -> None:
    if value < least:
        need = f"at least {least}"
    elif most is not None and value > most:
        need = f"at most {most}"
    elif value % multiple:
        need = f"a multiple of {multiple}"
    else:
        return
    raise BandwiseError(f"{network} cannot use {setting}={value}: {setting} must be {need}.")


def check_sizes(
    network: str,
    bands: int,
    patch: int,
    classes: int,
    *,
    least_bands: int = 1,
    least_patch: int = 1,
    patch_multiple: int = 1,
) -> None:
    """Check the three sizes that every network is built from."""
    if bands < least_bands:
        raise BandwiseError(
            f"{network} cannot use {bands} bands or components: it needs at least {least_bands}. "
            "Keep more of them, or choose another model."
        )
    check_size(network, "patch", patch, least=least_patch, multiple=patch_multiple)
    check_size(network, "classes", classes)
