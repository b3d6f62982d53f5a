"""Bandwise as a guest in another program: its threads, its processes and its folders."""

import multiprocessing

import pytest

from tests.processes import run_script

MODELS = ["auto", "hybridsn", "mlp"]

FIT = """
import sys
import numpy as np
import bandwise
from tests.scenes import fields

values, ids = fields()
model = bandwise.fit(values, ids, sys.argv[1], **({} if sys.argv[1] == "auto" else {"epochs": 1}))
expected = model.predict(values)
"""


def test_the_blas_gets_its_threads_back_when_the_first_caller_leaves_first():
    script = """
import threading
from threadpoolctl import threadpool_info
from bandwise.parallel import one_blas_thread

entered, may_leave = threading.Event(), threading.Event()

def second_caller():
    with one_blas_thread():
        entered.set()
        may_leave.wait()

before, second = threadpool_info(), threading.Thread(target=second_caller, daemon=True)
with one_blas_thread():
    assert all(pool["num_threads"] == 1 for pool in threadpool_info())
    second.start()
    entered.wait()
may_leave.set()
second.join()
assert threadpool_info() == before
"""
    run_script(script)


@pytest.mark.parametrize("name", ["auto", "hybridsn"])
def test_threads_that_predict_together_leave_every_limit_as_it_was(name, tmp_path):
    script = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info

def limits():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}

np.save(sys.argv[2], values)
model.predict(sys.argv[2])
before = limits()
with ThreadPoolExecutor(3) as pool:
    for found in pool.map(model.predict, [values, sys.argv[2]] * 6):
        np.testing.assert_array_equal(found, expected)
assert limits() == before
"""
    run_script(FIT + script, name, tmp_path / "cube.npy")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_has_predicted_predicts_in_a_worker_process(name):
    script = """
import multiprocessing

for method in sys.argv[2:]:
    with multiprocessing.get_context(method).Pool(1) as pool:
        found = pool.apply_async(model.predict, [values]).get(timeout=200)
    np.testing.assert_array_equal(found, expected)
np.testing.assert_array_equal(model.predict(values), expected)
"""
    methods = {"fork", "spawn"} & set(multiprocessing.get_all_start_methods())
    run_script(FIT + script, name, *sorted(methods))


def test_commands_run_where_compiled_code_cannot_be_cached(tmp_path):
    script = """
import os, sys
import numpy as np
from numba.core.caching import _CacheLocator
from bandwise.cli.app import main
from tests.scenes import fields

def read_only(locator):
    raise PermissionError(locator.get_cache_path())

_CacheLocator.ensure_cache_path = read_only
os.chdir(sys.argv[1])
for name, array in zip(("cube.npy", "labels.npy"), fields()):
    np.save(name, array)
main(sys.argv[2].split())
"""
    run_script(script, tmp_path, "classify cube.npy --labels labels.npy --out run")
    run_script(script, tmp_path, "predict run/model.safetensors cube.npy --out again.tif")
    assert (tmp_path / "again.tif").exists()
