"""The hardware and the software on which a fit ran."""

import platform
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from bandwise.parallel import thread_count
from bandwise.workflows.provenance import versions


def _processor() -> str:
    """Its maker's name for it. Python's own answer, outside Windows, is only "x86_64" or "arm"."""
    name = None
    if platform.system() == "Darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        name = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    elif (listing := Path("/proc/cpuinfo")).is_file():
        found = re.search(r"model name\s*:(.*)", listing.read_text("ascii", "replace"))
        name = found and found[1]
    return " ".join((name or platform.processor() or platform.machine()).split())


@cache
def _computer() -> dict[str, Any]:
    return {
        "processor": _processor(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions(),
    }


def describe_machine(device: str) -> dict[str, Any]:
    """It names neither the computer nor its user, since a study's folder is for sharing."""
    machine = _computer() | {"threads": thread_count()}
    if device == "cuda":
        import torch

        machine["gpu"] = f"{torch.cuda.get_device_name()} (CUDA {torch.version.cuda})"
    elif device == "mps":
        machine["gpu"] = "its own GPU (Metal)"
    return machine
