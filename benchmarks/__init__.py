"""Benchmarks. Run one with `python -m benchmarks.NAME` from the root of the repository."""

import logging
import os
import sys
from pathlib import Path

sys.path.append(
    str(Path(__file__).parents[1] / "tests")
)  # as pytest does, so that the test helpers can import each other
os.environ |= {"MPLBACKEND": "agg", "TQDM_DISABLE": "1"}
logging.getLogger("sc_hyperdga").setLevel(logging.ERROR)
