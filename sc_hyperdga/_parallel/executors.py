"""Parallel maps, on local threads or on the user's joblib backend."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from functools import partial

import joblib
import numpy as np
from joblib.parallel import ThreadingBackend, get_active_backend

from .chunks import CHUNK_SIZE
from .progress import open_progress_bar, track_progress
from .workers import WorkerState, get_default_n_jobs, raise_if_cancelled, resolve_n_jobs, worker_state

_POLL_SECONDS = 0.1
"""The interval at which a waiting thread updates its progress bar, and handles an interrupt that is not a signal."""

_MIN_THREADED_SIZE = 1000
"""Smaller sets run on one thread: their work is mostly Python, so threads would contend for the GIL."""

_MESSAGES_PER_WORKER = 32
"""More messages to a joblib worker balance the load better, and cost more round trips."""


def _wait_for_futures(futures: list[Future], count_results: Callable[[], int], total: int, title: str | None) -> None:
    """Wait until all `futures` are done, and raise the first exception at once."""
    pending = set(futures)
    with open_progress_bar(total, title) as bar:
        while pending:
            done, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if bar is not None:
                bar.update(count_results() - bar.n)


def map_in_threads[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item], *, n_jobs: int | None, title: str | None = None
) -> list[Value]:
    """Apply `function` to `items` on local threads, so that it may write to shared arrays.

    An interrupt or an error is raised without waiting for the other threads, which are cancelled.
    """
    n_threads = min(resolve_n_jobs(n_jobs), len(items))
    if n_threads < 2:
        return [function(item) for item in track_progress(items, len(items), title if len(items) > 1 else None)]
    cancel_event = threading.Event()
    outer_state = worker_state.get()
    outer_events = outer_state.cancel_events if outer_state else ()
    state = WorkerState((*outer_events, cancel_event), get_default_n_jobs())
    results: dict[int, Value] = {}
    indices = iter(range(len(items)))  # shared by the threads, since a future for each item takes 1.6 kB

    def process_items() -> None:
        worker_state.set(state)
        for index in indices:
            raise_if_cancelled()
            results[index] = function(items[index])

    executor = ThreadPoolExecutor(n_threads, "sc-hyperdga")
    try:
        futures = [executor.submit(process_items) for _ in range(n_threads)]
        _wait_for_futures(futures, results.__len__, len(items), title)
    finally:
        cancel_event.set()
        executor.shutdown(wait=False)
    return [results[index] for index in range(len(items))]


def map_by_size[Value](
    function: Callable[[int, int | None], Value], sizes: np.ndarray, *, n_jobs: int | None, title: str | None = None
) -> list[Value]:
    """Call ``function(index, n_jobs)`` for each of `sizes`: large sets get all threads, and medium ones one each."""
    values: dict[int, Value] = {}

    def map_subset(is_selected: np.ndarray, *, outer_n_jobs: int | None, inner_n_jobs: int | None) -> None:
        indices = np.flatnonzero(is_selected).tolist()
        results = map_in_threads(lambda index: function(index, inner_n_jobs), indices, n_jobs=outer_n_jobs, title=title)
        values.update(zip(indices, results, strict=True))

    is_small = sizes < _MIN_THREADED_SIZE
    is_large = sizes > CHUNK_SIZE
    map_subset(is_large, outer_n_jobs=1, inner_n_jobs=n_jobs)
    map_subset(~is_large & ~is_small, outer_n_jobs=n_jobs, inner_n_jobs=1)
    map_subset(is_small, outer_n_jobs=1, inner_n_jobs=1)
    return [values[index] for index in range(len(sizes))]


def _call_as_worker[Item, Value](function: Callable[[Item], Value], item: Item) -> Value:
    """Call `function` in a joblib worker, with a state that disables its progress bars."""
    token = worker_state.set(WorkerState((), get_default_n_jobs()))
    try:
        return function(item)
    finally:
        worker_state.reset(token)


def map_with_joblib[Item, Value](
    function: Callable[[Item], Value], items: Sequence[Item], *, n_jobs: int | None, title: str
) -> list[Value]:
    """Apply the pure `function` to `items` on the user's joblib backend, or else on local threads."""
    backend, _ = get_active_backend(prefer="threads")
    if isinstance(backend, ThreadingBackend):  # joblib's own threads add 10 ms to each call
        return map_in_threads(function, items, n_jobs=n_jobs, title=title)
    resolve_n_jobs(n_jobs)  # validates it
    n_workers = joblib.effective_n_jobs(get_default_n_jobs() if n_jobs is None else n_jobs)
    return_as = "generator" if backend.supports_return_generator else "list"
    batch_size = 1 + len(items) // (_MESSAGES_PER_WORKER * n_workers)
    parallel = joblib.Parallel(n_workers, return_as=return_as, batch_size=batch_size)
    calls = map(joblib.delayed(partial(_call_as_worker, function)), items)
    return list(track_progress(parallel(calls), len(items), title))
