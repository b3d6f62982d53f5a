"""A real Dask scheduler and two workers on loopback. Import the `cluster` fixture to use them."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest


class RunningCluster(NamedTuple):
    address: str
    workers: list[subprocess.Popen]
    """Each runs without a nanny, so killing it leaves nothing behind and nothing restarts it."""


@contextmanager
def _dask(folder, name, *arguments):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with (folder / f"{name}.log").open("wb") as log:
        command = [sys.executable, "-m", "dask", *map(str, arguments), *loopback]
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


@contextmanager
def running_cluster(folder, workers=2):
    from distributed import Client

    file = folder / "scheduler.json"
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            _dask(folder, "scheduler", "scheduler", "--port", 0, "--scheduler-file", file)
        )
        options = ["--scheduler-file", file, "--no-nanny", "--nthreads", 1, "--memory-limit", 0]
        options += ["--local-directory", folder]
        processes = [
            stack.enter_context(_dask(folder, f"worker-{number}", "worker", *options))
            for number in range(workers)
        ]
        deadline = time.monotonic() + 120
        while not (file.exists() and file.read_text(encoding="utf-8").endswith("}")):
            assert scheduler.poll() is None, (folder / "scheduler.log").read_text(encoding="utf-8")
            assert time.monotonic() < deadline, "The scheduler did not start."
            time.sleep(0.05)
        address = json.loads(file.read_text(encoding="utf-8"))["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield RunningCluster(address, processes)


@pytest.fixture
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
