"""Mean distances between sets of cells, in time linear in the number of cells.

Euclidean and hyperbolic space have negative type, so distances are squared distances between feature vectors. Landmarks
give the leading features (Nyström's method), and with them a low-rank model of each distance. Means of the model are
sums over cells. The residual is small, and is averaged over each cell's distances to a subsample of every set. Every
cell therefore contributes, and the means are unbiased.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf

from .._parallel import map_in_threads, split_rows
from ._metric_points import MetricPoints

_MAX_EXACT_CELL_COUNT = 4096
"""Up to this cell count, all pairwise distances are computed."""
_PARTNER_COUNT = 2048
"""Approximate size of each cell's subsample. Higher values narrow the interval of a null effect, and cost time."""
_ROW_CHUNK_SIZE = 256
_MAX_LANDMARKS = 128
_MAX_LANDMARKS_IF_SUBSAMPLED = 320
_MAX_LANDMARKS_PER_DIMENSION = 24
"""Higher values reduce the residual that the subsample estimates. Run time is quadratic in the landmark count."""
_RANK_TOLERANCE = 1e-7
"""Relative to the largest pivot. Distances between near-duplicate cells have rounding errors of about 1e-8."""


class DistanceModel(NamedTuple):
    """Approximates the distance between cells i and j by ``offset[i] + offset[j] - features[i] @ features[j]``."""

    features: np.ndarray
    offset: np.ndarray


def _invert_cholesky_factor(gram: np.ndarray) -> np.ndarray:
    """Return a square `W` such that ``W @ W.T`` inverts `gram` on a subset of landmarks that has full rank.

    Pivoting skips landmarks that are linearly dependent up to rounding, which would make `gram` indefinite.
    """
    factor, pivots, rank, _ = dpstrf(gram, tol=_RANK_TOLERANCE * gram.diagonal().max())
    inverse = np.zeros_like(gram)
    inverse[pivots[:rank] - 1, :rank] = np.linalg.inv(np.triu(factor[:rank, :rank]))  # LAPACK indices are 1-based
    return inverse


def fit_distance_model(cells: MetricPoints) -> DistanceModel:
    """Fit the Nyström model to `cells`, which must be in random order, except that duplicates are adjacent."""
    is_first_occurrence = np.r_[True, (cells.points[1:] != cells.points[:-1]).any(axis=1)]
    limit = _MAX_LANDMARKS if len(is_first_occurrence) <= _MAX_EXACT_CELL_COUNT else _MAX_LANDMARKS_IF_SUBSAMPLED
    landmarks = np.flatnonzero(is_first_occurrence)[: min(limit, _MAX_LANDMARKS_PER_DIMENSION * cells.points.shape[1])]
    products = cells.compute_distances(cells.take_rows(landmarks))
    products[landmarks, np.arange(len(landmarks))] = 0
    offset = products.mean(axis=1)
    offset -= offset[landmarks].mean() / 2
    products -= offset[:, None]
    products -= offset[landmarks]
    gram = -products[landmarks]
    projection = _invert_cholesky_factor(gram)
    for chunk in split_rows(products):
        chunk[:] = chunk @ projection
    return DistanceModel(products, offset)


class _SetIndex(NamedTuple):
    """Set k has the cell indices ``order[starts[k] : starts[k] + sizes[k]]``."""

    order: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray


def _select_cells(sets: _SetIndex, chunk: int, n_chunks: int, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell and set indices of ``counts[k]`` cells of each set k, taken cyclically from `chunk` onwards."""
    set_index = np.repeat(np.arange(len(counts)), counts)
    position = (
        np.arange(len(set_index)) - (counts.cumsum() - counts)[set_index] + (chunk * sets.sizes // n_chunks)[set_index]
    )
    return sets.order[sets.starts[set_index] + position % sets.sizes[set_index]], set_index


class _ControlVariate(NamedTuple):
    """The distance model of the cells, and its mean over each set."""

    cell_model: DistanceModel
    set_means: DistanceModel


def _compute_chunk_means(
    cells: MetricPoints, control: _ControlVariate | None, sets: _SetIndex, n_chunks: int, by_cell: bool, chunk: int
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the mean distance from each cell of `chunk` to the other cells of each set.

    If `by_cell`, return the cell indices and a row for each cell. Otherwise return the indices of the sets that occur
    in `chunk`, and the sum of the rows of each set.
    """
    chunk_sizes = (chunk + 1) * sets.sizes // n_chunks - chunk * sets.sizes // n_chunks
    rows, set_index = _select_cells(sets, chunk, n_chunks, chunk_sizes)
    n_partners = np.maximum(chunk_sizes, np.minimum(sets.sizes, 2 + _PARTNER_COUNT // 4 // len(sets.sizes)))
    partners, _ = _select_cells(sets, chunk, n_chunks, n_partners)
    starts = n_partners.cumsum() - n_partners
    self_index = starts[set_index] + np.arange(len(rows)) - set_index.searchsorted(set_index)  # of `rows` in `partners`

    partner_cells = cells.take_rows(partners)
    sums = np.empty((len(rows), len(starts)))
    for start in range(0, len(rows), _ROW_CHUNK_SIZE):
        row_slice = slice(start, start + _ROW_CHUNK_SIZE)
        distances = cells.take_rows(rows[row_slice]).compute_distances(partner_cells)
        distances[np.arange(len(distances)), self_index[row_slice]] = 0
        sums[row_slice] = np.add.reduceat(distances, starts, axis=1)
    is_member = set_index[:, None] == np.arange(len(starts))
    means = sums / np.maximum(n_partners - is_member, 1)

    if control:  # add the model's mean over each set, and subtract its mean over that set's subsample
        model = control.cell_model
        features = model.features[rows]
        offset = model.offset[rows, None]
        self_distance = is_member * (2 * offset - np.square(features).sum(axis=1, keepdims=True))
        partner_means = _average_model(model, partners, n_partners)
        for sign, mean, count in (1, control.set_means, sets.sizes), (-1, partner_means, n_partners):
            model_sums = (offset + mean.offset - features @ mean.features.T) * count
            means += sign * (model_sums - self_distance) / np.maximum(count - is_member, 1)
    if by_cell:
        return rows, means
    nonempty_sets = np.flatnonzero(chunk_sizes)
    return nonempty_sets, np.add.reduceat(means, set_index.searchsorted(nonempty_sets))


def _average_model(model: DistanceModel, rows: np.ndarray, sizes: np.ndarray) -> DistanceModel:
    """Average `model` over consecutive runs of `rows`, whose lengths are `sizes`."""
    bounds = np.append(0, sizes.cumsum())
    averaging_matrix = sparse.csr_array((np.repeat(1 / sizes, sizes), rows, bounds), (len(sizes), len(model.offset)))
    return DistanceModel(averaging_matrix @ model.features, averaging_matrix @ model.offset)


def compute_mean_distances(
    cells: MetricPoints, set_of_cell: np.ndarray, model: DistanceModel | None, by_cell: bool, n_jobs: int | None
) -> np.ndarray:
    """Return the mean distance from each cell if `by_cell`, or else from each set, to the other cells of each set.

    If `model` is `None`, it is fitted when needed.
    """
    n_cells = len(set_of_cell)
    sizes = np.bincount(set_of_cell)
    starts = sizes.cumsum() - sizes
    if n_cells <= _MAX_EXACT_CELL_COUNT:
        n_chunks = 1
        order = np.argsort(set_of_cell, kind="stable")
        control = None
    else:
        n_chunks = n_cells // _PARTNER_COUNT
        # The random key distributes duplicate cells, which are adjacent, over the chunks.
        order = np.lexsort((np.random.default_rng(0).random(n_cells), set_of_cell))
        model = model or fit_distance_model(cells)
        control = _ControlVariate(model, _average_model(model, order, sizes))
    process_chunk = partial(_compute_chunk_means, cells, control, _SetIndex(order, starts, sizes), n_chunks, by_cell)
    means = np.zeros((n_cells if by_cell else len(sizes), len(sizes)))
    for rows, chunk_means in map_in_threads(process_chunk, range(n_chunks), n_jobs=n_jobs):
        means[rows] += chunk_means
    if by_cell:
        return means
    means /= sizes[:, None]
    return (means + means.T) / 2
