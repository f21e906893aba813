"""Set-up shared by the tests and by the examples in docstrings."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "agg"
collect_ignore = [] if find_spec("torch") else ["sc_hyperdga/losses", "tests/losses"]


@pytest.fixture(scope="session")
def reference_data():
    """The directory of real data and expected tables. If the variable is set, a missing file fails its test."""
    if "HYPERDGA_REFERENCE_DATA" not in os.environ:
        pytest.skip("needs real data: set HYPERDGA_REFERENCE_DATA (see docs/contributing.md)")
    return Path(os.environ["HYPERDGA_REFERENCE_DATA"])


@pytest.fixture
def downloads(reference_data):
    import scanpy as sc

    previous_directory, sc.settings.datasetdir = sc.settings.datasetdir, reference_data / "data" / "downloads"
    yield
    sc.settings.datasetdir = previous_directory


@pytest.fixture(autouse=True)
def _prepare_doctests_and_close_figures(request, doctest_namespace):
    import matplotlib.pyplot as plt

    import sc_hyperdga

    doctest_namespace["hd"] = sc_hyperdga
    if request.node.name.startswith(("sc_hyperdga.datasets._published", "sc_hyperdga.datasets._experiments")):
        request.getfixturevalue("downloads")
    yield
    plt.close("all")


@pytest.fixture
def edge_pvalue_only(monkeypatch):
    """Makes `pvalue` and `pvalue_min` those of the edge test, whose minimum attainable p-value is not stored."""
    monkeypatch.setattr("sc_hyperdga.tl._hyperdga_test.combine_pvalues", lambda parts: parts[0])
