"""Deduplication of cells into sites, the distinct points, in an order that is independent of the order of the cells."""

import numpy as np

from .._compile import jit_inline, jit_kernel
from .tree import compute_kd_order

_ROW_BITS = np.uint64(27)  # enough to index MAX_CELLS rows
_ROW_MASK = np.uint64(2**27 - 1)


@jit_kernel
def hash_rows(points: np.ndarray) -> np.ndarray:
    """Hash each row to 64 bits. Stored digests are sums of these hashes, so the values must never change."""
    hashes = np.empty(len(points), np.uint64)
    for i in range(len(points)):
        h = np.uint64(0)
        for k in range(points.shape[1]):  # one round of SplitMix64 for each coordinate; -0.0 + 0.0 is 0.0
            h += np.float64(points[i, k] + 0.0).view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
            h = (h ^ (h >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            h = (h ^ (h >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            h ^= h >> np.uint64(31)
        hashes[i] = h
    return hashes


def compute_run_digests(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Compute an order-independent digest of each run of `points` between consecutive `offsets`."""
    prefix_sums = np.zeros(len(points) + 1, np.uint64)
    np.cumsum(hash_rows(points), out=prefix_sums[1:])
    return np.diff(prefix_sums[offsets])


@jit_inline
def _compare_rows(points: np.ndarray, i: int, j: int) -> float:
    """Return the first nonzero difference between rows `i` and `j` of `points`, or 0 if they are equal."""
    difference = 0.0
    k = 0
    while difference == 0 and k < points.shape[1]:
        difference = points[i, k] - points[j, k]
        k += 1
    return difference


@jit_kernel
def _assign_site_indices(points: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a representative cell of each site, and the site of each cell.

    `keys` is sorted, and each key has a hash in its high bits and a row index in its low bits.
    """
    n = len(keys)
    cell_of_site = np.empty(n, np.uint32)
    site_of_cell = np.empty(n, np.uint32)
    n_sites = 0
    start = 0
    while start < n:
        # The next site is the lexicographically smallest point with the next hash.
        stop = start + 1
        min_cell = keys[start] & _ROW_MASK
        while stop < n and keys[stop] >> _ROW_BITS == keys[start] >> _ROW_BITS:
            if _compare_rows(points, keys[stop] & _ROW_MASK, min_cell) < 0:  # different points may collide
                min_cell = keys[stop] & _ROW_MASK
            stop += 1
        # Move its cells before `start`. Other cells with this hash remain for the next iteration.
        for k in range(start, stop):
            cell = keys[k] & _ROW_MASK
            if cell == min_cell or _compare_rows(points, cell, min_cell) == 0:
                site_of_cell[cell] = n_sites
                keys[k], keys[start] = keys[start], keys[k]
                start += 1
        cell_of_site[n_sites] = min_cell
        n_sites += 1
    return cell_of_site[:n_sites], site_of_cell


def find_sites(points: np.ndarray, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `points` in k-d order, and the site index of each cell."""
    # With the row index in the low bits of each key, a sort suffices, which is faster than an argsort.
    keys = hash_rows(points)
    keys &= ~_ROW_MASK
    keys |= np.arange(len(points), dtype=np.uint64)
    keys.sort()
    cell_of_site, site_of_cell = _assign_site_indices(points, keys)
    sites = points.take(cell_of_site, axis=0)
    order = compute_kd_order(sites, n_jobs)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order), dtype=order.dtype)
    return sites.take(order, axis=0), rank.take(site_of_cell)
