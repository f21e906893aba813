"""Parallel scheduling of computations on pairs, by batches of pairs or by pools of their points."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._parallel import MAX_BATCHES, map_with_joblib, split_by_cost
from ._pairs import Pairs
from ._records import concatenate_records

_MIN_PARALLEL_POOL_COUNT = 4
"""Below this count, pools run sequentially, each on all threads. Otherwise they run in parallel, each on one thread."""


class PooledSets(NamedTuple):
    """Concatenated point sets. Each set in `target_indices` is compared with the union of the others."""

    points: np.ndarray
    rows: np.ndarray
    """The row index of each point in `Pairs.points`."""
    sizes: np.ndarray
    target_indices: np.ndarray

    def get_membership_mask(self, set_index: int) -> np.ndarray:
        """Return a Boolean mask of the points that belong to the set `set_index`."""
        return np.repeat(np.arange(len(self.sizes)) == set_index, self.sizes)


def map_pair_batches[Record](
    function: Callable[[np.ndarray, int | None], Record],
    sets: np.ndarray,
    costs: np.ndarray,
    min_batch_cost: float,
    *,
    n_jobs: int | None,
    title: str,
) -> Record:
    """Call `function(batch, n_jobs)` on batches of `sets` of similar cost. Return one record, ordered as `sets`."""
    batches = split_by_cost(costs, min_batch_cost)
    process_batch = partial(_call_with_n_jobs, function, n_jobs if len(batches) == 1 else 1)
    records = map_with_joblib(process_batch, [sets[batch] for batch in batches], n_jobs=n_jobs, title=title)
    inverse_order = np.empty(len(sets), int)
    inverse_order[np.concatenate(batches)] = np.arange(len(sets))
    return concatenate_records(records, inverse_order)


def _call_with_n_jobs[Record](
    function: Callable[[np.ndarray, int | None], Record], n_jobs: int | None, sets: np.ndarray
) -> Record:
    return function(sets, n_jobs)


def _build_pool(pairs: Pairs, start: int, stop: int) -> PooledSets:
    """Gather the points common to the pairs ``pairs.sets[start:stop]``."""
    sets = pairs.sets[start]
    target_indices = np.zeros(1, int)
    if pairs.is_against_rest:
        target_indices = pairs.sets[start:stop, 0] % pairs.sets_per_stratum
        sets = sets[0] - target_indices[0] + np.arange(pairs.sets_per_stratum)
    rows = np.concatenate([np.arange(pairs.start[s], pairs.start[s + 1], dtype=np.uint32) for s in sets])
    return PooledSets(pairs.points.take(rows, axis=0), rows, pairs.start[sets + 1] - pairs.start[sets], target_indices)


def _apply_to_pools[Record](
    function: Callable[[PooledSets, int | None], Record], pairs: Pairs, ranges: np.ndarray, n_jobs: int | None
) -> Record:
    return concatenate_records([function(_build_pool(pairs, start, stop), n_jobs) for start, stop in ranges.tolist()])


def map_pooled_sets[Record](
    function: Callable[[PooledSets, int | None], Record], pairs: Pairs, *, n_jobs: int | None, title: str
) -> Record:
    """Concatenate the records that `function(pool, n_jobs)` returns, with one entry per `pool.target_indices`.

    Each pair has its own pool. If `pairs.is_against_rest`, the pairs of a stratum share one pool.
    """
    if pairs.is_against_rest:
        starts = np.unique(pairs.sets[:, 0] // pairs.sets_per_stratum, return_index=True)[1]
    else:
        starts = np.arange(len(pairs.sets))
    ranges = np.c_[starts, np.append(starts[1:], len(pairs.sets))]
    process_batch = partial(_apply_to_pools, function, pairs)
    if len(ranges) < _MIN_PARALLEL_POOL_COUNT:
        return process_batch(ranges, n_jobs)
    batches = np.array_split(ranges, min(len(ranges), MAX_BATCHES))
    return concatenate_records(map_with_joblib(partial(process_batch, n_jobs=1), batches, n_jobs=n_jobs, title=title))
