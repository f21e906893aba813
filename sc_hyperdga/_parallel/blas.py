"""Limiting the threads of BLAS."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_get_controller = cache(ThreadpoolController)
_lock = threading.Lock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to the calling thread, so that `n_jobs` bounds the thread count and does not change rounding.

    A library that an overlapping call has already limited is left to that call. Otherwise this one would record 1 as
    the original thread count, and could restore that last.
    """
    with _lock:
        libraries = _get_controller().select(user_api="blas")
        threaded_paths = [library["filepath"] for library in libraries.info() if library["num_threads"] != 1]
        limiter = libraries.select(filepath=threaded_paths).limit(limits=1)
    with limiter:
        yield
