"""The only package that starts workers, cancels them and shows progress."""

from .blas import limit_blas_threads
from .chunks import CHUNK_SIZE, MAX_BATCHES, split_by_cost, split_cells, split_queries, split_rows
from .executors import map_by_size, map_in_threads, map_with_joblib
from .progress import track_progress
from .workers import raise_if_cancelled, resolve_n_jobs

__all__ = [
    "CHUNK_SIZE",
    "MAX_BATCHES",
    "limit_blas_threads",
    "map_by_size",
    "map_in_threads",
    "map_with_joblib",
    "raise_if_cancelled",
    "resolve_n_jobs",
    "split_by_cost",
    "split_cells",
    "split_queries",
    "split_rows",
    "track_progress",
]
