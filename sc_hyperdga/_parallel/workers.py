"""The state that a worker inherits from its caller: cancellation events, and the default of `n_jobs`."""

import threading
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import NamedTuple

import joblib
from joblib.parallel import get_active_backend

_count_cores = cache(joblib.cpu_count)


class WorkerState(NamedTuple):
    """The context of a worker thread or process."""

    cancel_events: tuple[threading.Event, ...]
    """One for each enclosing parallel map."""
    default_n_jobs: int


worker_state: ContextVar[WorkerState | None] = ContextVar("worker_state", default=None)


class _Cancelled(BaseException):
    """Unwinds a worker whose result is no longer needed."""


def raise_if_cancelled() -> None:
    """Raise `_Cancelled` if an enclosing map was interrupted or has failed. Kernels and `track_progress` call it."""
    state = worker_state.get()
    if state and any(map(threading.Event.is_set, state.cancel_events)):
        raise _Cancelled


def get_default_n_jobs() -> int:
    """Return the `n_jobs` of `joblib.parallel_config`, or else -1."""
    if state := worker_state.get():  # joblib's configuration is thread-local
        return state.default_n_jobs
    _, n_jobs = get_active_backend(prefer=None, require=None)
    return n_jobs or -1


def resolve_n_jobs(n_jobs: int | None) -> int:
    """Validate `n_jobs`, and return the worker count: -1 is all cores, -2 all but one, and `None` the default."""
    if n_jobs is None:
        n_jobs = get_default_n_jobs()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a non-zero integer, or None for all cores, not {n_jobs!r}.")
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, _count_cores() + 1 + int(n_jobs))
