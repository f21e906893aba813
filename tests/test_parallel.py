import io
import os
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import scanpy as sc
from threadpoolctl import threadpool_info

import sc_hyperdga as hd
from sc_hyperdga import _parallel
from sc_hyperdga._parallel import map_in_threads, map_with_joblib, resolve_n_jobs
from sc_hyperdga.pairs import REST, Pairs, map_pooled_sets


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def capture_stderr(monkeypatch):
    """A function that calls `function` with a new `stream_type` as stderr, and returns the text written to it."""
    monkeypatch.setattr(_parallel.progress, "_BAR_DELAY_SECONDS", 0)

    def run_and_capture(stream_type, function):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream_type())
            function()
            return sys.stderr.getvalue()

    return run_and_capture


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(("stream", "is_shown"), [(Terminal, True), (Notebook, True), (io.StringIO, False)])
def test_progress_bars_show_only_in_a_terminal_or_notebook(capture_stderr, stream, is_shown, n_jobs):
    text = capture_stderr(stream, lambda: map_in_threads(abs, range(5), n_jobs=n_jobs, title="Counting"))
    assert ("Counting" in text) if is_shown else (text == "")


def test_workers_draw_no_progress_bars(capture_stderr):
    def run_inner_map(_):
        return map_in_threads(abs, range(5), n_jobs=1, title="Inner")

    text = capture_stderr(Terminal, lambda: map_in_threads(run_inner_map, range(5), n_jobs=2, title="Outer"))
    assert "Outer" in text
    assert "Inner" not in text


@pytest.mark.parametrize(("verbosity", "is_shown"), [("error", False), ("warning", True)])
def test_scanpys_verbosity_controls_progress_bars_and_log_messages(capture_stderr, caplog, verbosity, is_shown):
    previous_verbosity, sc.settings.verbosity = sc.settings.verbosity, verbosity
    try:
        text = capture_stderr(Terminal, lambda: map_in_threads(abs, range(5), n_jobs=1, title="Counting"))
        hd.tl.hyperdga(hd.datasets.branching(30), "cell_type")  # logs that groups are small
    finally:
        sc.settings.verbosity = previous_verbosity
    assert bool(text) == is_shown
    assert ("min_cells" in caplog.text) == is_shown


def test_joblibs_n_jobs_is_the_default():
    assert resolve_n_jobs(None) == joblib.cpu_count()
    with joblib.parallel_config(n_jobs=37):
        assert resolve_n_jobs(None) == 37
        assert resolve_n_jobs(3) == 3
        assert map_in_threads(resolve_n_jobs, [None, None], n_jobs=2) == [37, 37]
    with joblib.parallel_config(n_jobs=1):
        threads = map_with_joblib(lambda _: threading.get_ident(), range(9), n_jobs=None, title="")
    assert set(threads) == {threading.get_ident()}


def _get_pid_and_item(item):
    return os.getpid(), item


def test_joblibs_n_jobs_limits_its_processes():
    with joblib.parallel_config(backend="loky", n_jobs=1):
        assert map_with_joblib(_get_pid_and_item, range(3), n_jobs=None, title="") == [
            (os.getpid(), k) for k in range(3)
        ]


def test_the_multiprocessing_backend_gives_the_same_table():
    adata = hd.datasets.branching(600)
    hd.tl.hyperdga(adata, "cell_type")
    expected = hd.get.pairs(adata)
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        assert map_with_joblib(abs, range(0, -9, -1), n_jobs=None, title="") == list(range(9))
        hd.tl.hyperdga(adata, "cell_type")
    assert hd.get.pairs(adata).equals(expected)


def _sum_target_and_pool(pool, n_jobs):
    return np.array([[pool.points[pool.get_membership_mask(k)].sum(), pool.points.sum()] for k in pool.target_indices])


def test_many_pairs_keep_their_order_and_take_little_memory():
    n = 250
    pairs = Pairs(np.arange(n, dtype=float)[:, None], np.arange(n + 1), np.transpose(np.triu_indices(n, 1)), n)
    tracemalloc.start()
    rows = map_pooled_sets(_sum_target_and_pool, pairs, n_jobs=2, title="")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(rows, np.c_[pairs.sets[:, 0], pairs.sets.sum(axis=1)])
    assert peak < 200 * len(rows)


def test_sets_are_pooled_with_the_rest_of_their_own_stratum():
    set_indices = np.array([1, 2, 3, 8, 9, 11, 13])
    pairs = Pairs(np.arange(15.0)[:, None], np.arange(16), np.c_[set_indices, np.full(7, REST)], 3)
    rows = map_pooled_sets(_sum_target_and_pool, pairs, n_jobs=2, title="")
    np.testing.assert_array_equal(rows, np.c_[set_indices, [3, 3, 12, 21, 30, 30, 39]])


def test_distances_do_not_depend_on_the_query_chunk_size(monkeypatch):
    a, b = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 150, 5))
    expected = hd.metrics.chamfer(a, b), hd.metrics.matching(a, b)
    monkeypatch.setattr(_parallel.chunks, "_COORDINATE_CHUNK_SIZE", 6 * b.size)
    assert _parallel.split_queries(16, b, 100) == [(0, 7), (7, 14), (14, 16)]
    assert (hd.metrics.chamfer(a, b), hd.metrics.matching(a, b)) == pytest.approx(expected, rel=1e-10)


def test_overlapping_calls_restore_the_blas_thread_count():
    def get_thread_counts():
        return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

    expected = get_thread_counts()
    first, second = _parallel.limit_blas_threads(), _parallel.limit_blas_threads()
    with ThreadPoolExecutor(1) as other_thread:
        first.__enter__()
        assert 1 in get_thread_counts()
        other_thread.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        other_thread.submit(second.__exit__, None, None, None).result()
    assert get_thread_counts() == expected
