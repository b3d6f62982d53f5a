"""Run by every process of the tests: `conftest.py` puts this folder on PYTHONPATH."""

import gc

# At its default, the collector takes a third of the time that importing PyTorch does.
gc.set_threshold(100_000)
