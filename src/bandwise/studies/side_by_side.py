"""Which of a study's fits share a GPU. A small network leaves most of one idle."""

from contextlib import suppress

from bandwise.errors import BandwiseError
from bandwise.models.devices import resolve_device
from bandwise.models.registry import is_built_in, network_spec
from bandwise.studies.fits import Fit, estimator_of

_MOST_AT_ONCE = 10
_SMALL_BYTES = 1_000_000_000
"""A network that trains within this is small."""
_COPIES = 4
"""Of a fit's memory. Each recorded graph has its own, as do the steps before the first."""


def _training_bytes(fit: Fit) -> float:
    """Infinite for a fit that must run alone: what it reaches in a time limit needs the device."""
    model, scene = fit.request.model, fit.scene.cubes.fitting
    if is_built_in(model) and network_spec(model) and not fit.request.settings.get("time_limit"):
        with suppress(BandwiseError):  # The fit itself will record this.
            estimator = estimator_of(model, fit.given)
            return estimator.spec.training_memory(scene, estimator.settings, "cpu")
    return float("inf")


def _free_bytes(device: str) -> int:
    if resolve_device(device) != "cuda":
        return 0
    import torch

    return torch.cuda.mem_get_info()[0]


def side_by_side(fits: list[Fit], device: str) -> tuple[list[Fit], int]:
    """Those fits, and how many may train at once."""
    networks = [fit for fit in fits if network_spec(fit.request.model) and not fit.timed]
    if len(networks) < 2 or not (free := _free_bytes(device)):
        return [], 1
    kinds = {fit: (fit.request.cube, fit.request.model, str(fit.given)) for fit in networks}
    sizes = {kind: _training_bytes(fit) for kind, fit in {k: f for f, k in kinds.items()}.items()}
    small = [fit for fit in networks if sizes[kinds[fit]] <= _SMALL_BYTES]
    largest = max((sizes[kinds[fit]] for fit in small), default=free)
    at_once = min(int(free / (_COPIES * largest)), len(small), _MOST_AT_ONCE)
    return (small, at_once) if at_once > 1 else ([], 1)
