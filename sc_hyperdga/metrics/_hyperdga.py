"""HyperDGA: edge counts and scores of the Delaunay graph of each pair."""

from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Seed, check_choice, check_integer, draw_seed
from .._docs import expand_shared_parameters
from .._log import logger
from ..delaunay import Graph, GraphTooLargeError, build_delaunay_graph, count_contacts
from ..delaunay.coincident import count_total_site_edges
from ..delaunay.high_dimensional._sampling import MIN_SITES, Sampler
from ..pairs import Pairs, PooledSets, concatenate_records, map_pooled_sets
from ._merging import count_by_merging

MIN_CELLS = 10
MAX_DENSITY = 0.9
"""Maximum fraction of all possible edges. In a denser graph, even separated groups have most of their possible
heterogeneous edges."""

Method = Literal["auto", "exact", "sampled"]


class Counts(NamedTuple):
    """Cell and edge counts, with one entry per pair."""

    n_a: np.ndarray
    n_b: np.ndarray
    n_edges: np.ndarray
    n_heterogeneous: np.ndarray
    standard_error: np.ndarray
    """The standard error of `hyperdga`. It is 0 unless the counts are estimates."""

    def select_pairs(self, indices: np.ndarray) -> Self:
        """Return the counts of the pairs at `indices`."""
        return type(self)(*(field[indices] for field in self))

    @property
    def hyperdga(self) -> np.ndarray:
        """The score of Medbouhi et al. (2024)."""
        return 1 - self.n_heterogeneous / self.n_edges

    def is_too_small(self, min_cells: int) -> np.ndarray:
        """Return whether each pair has a group with fewer than `min_cells` cells, too few to measure mixing."""
        return np.minimum(self.n_a, self.n_b) < min_cells

    @property
    def is_too_dense(self) -> np.ndarray:
        """Whether the density of each graph exceeds `MAX_DENSITY`, so that mixed and separated groups score alike."""
        n = (self.n_a + self.n_b).astype(float)
        return self.n_edges > MAX_DENSITY * n * (n - 1) / 2

    def compute_adjusted(self, min_cells: int = MIN_CELLS) -> np.ndarray:
        """Return the score relative to the expected number of heterogeneous edges under label permutation."""
        n = (self.n_a + self.n_b).astype(float)
        expected = self.n_edges * 2 * self.n_a * self.n_b / (n * (n - 1))
        return np.where(self.is_too_small(min_cells) | self.is_too_dense, np.nan, 1 - self.n_heterogeneous / expected)


class EdgeCounts(NamedTuple):
    """The quantities of :func:`sc_hyperdga.tl.hyperdga` for one pair."""

    hyperdga: float
    """1 minus the fraction of heterogeneous edges."""
    adjusted: float
    """0 for randomly mixed groups, and near 1 for separated groups. NaN if a set is too small or the graph too
    dense."""
    n_edges: float
    """The total number of edges."""
    n_heterogeneous: float
    """The number of edges between the two sets."""
    standard_error: float
    """The standard error of `hyperdga`. It is 0 unless the counts are estimates."""
    n_a: int
    """The number of points in `a`."""
    n_b: int
    """The number of points in `b`."""


def compute_quantities(counts: Counts, min_cells: int) -> dict[str, np.ndarray]:
    """Return the reported quantities of each pair by name, except the group sizes."""
    return {
        "hyperdga": counts.hyperdga,
        "adjusted": counts.compute_adjusted(min_cells),
        "n_edges": counts.n_edges,
        "n_heterogeneous": counts.n_heterogeneous,
        "standard_error": counts.standard_error,
    }


def count_graph_edges(graph: Graph, sizes: np.ndarray) -> Counts:
    """Count the edges between each set and all others. The cells of `graph` are consecutive sets of `sizes`."""
    n_cells = len(graph.site_of_cell)
    n_sites = len(graph.sites)
    labels = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
    contacts = count_contacts(graph.edges, n_sites, graph.site_of_cell, labels, np.ones(n_cells, np.uint32), len(sizes))
    n_edges = np.full(len(sizes), float(len(graph.edges) + count_total_site_edges(n_cells, n_sites)))
    return Counts(sizes, n_cells - sizes, n_edges, contacts.sum(axis=1), np.zeros(len(sizes)))


def _estimate_pool_counts(pool: PooledSets, sampler: Sampler, seed: int) -> Counts:
    estimates = concatenate_records(
        [sampler.estimate_counts(pool.get_membership_mask(k), np.random.default_rng(seed)) for k in pool.target_indices]
    )
    n_a = pool.sizes[pool.target_indices]
    return Counts(n_a, len(pool.points) - n_a, **estimates._asdict())


def _count_pool_edges(pool: PooledSets, n_jobs: int | None, *, method: Method, seed: int) -> Counts:
    if method == "sampled" and pool.points.shape[1] > 2:
        sampler = Sampler(pool.points, n_jobs)
        if len(sampler.prepared.sites) >= MIN_SITES:
            return _estimate_pool_counts(pool, sampler, seed)
    try:
        graph = build_delaunay_graph(pool.points, n_jobs, can_sample=method == "auto")
    except GraphTooLargeError:
        if method != "auto":
            raise
        return _estimate_pool_counts(pool, Sampler(pool.points, n_jobs), seed)
    return count_graph_edges(graph, pool.sizes).select_pairs(pool.target_indices)


def count_pair_edges(pairs: Pairs, *, method: Method, rng: Seed, n_jobs: int | None) -> Counts:
    """Count all and heterogeneous edges on the graph of each pair."""
    check_choice("method", method, ("auto", "exact", "sampled"))
    seed = draw_seed(rng)
    if not pairs.can_merge:
        return map_pooled_sets(
            partial(_count_pool_edges, method=method, seed=seed), pairs, n_jobs=n_jobs, title="HyperDGA"
        )
    merged = count_by_merging(pairs, n_jobs)
    n_a, n_b = pairs.sizes.T
    return Counts(n_a, n_b, merged.n_edges, merged.n_heterogeneous, np.zeros(len(n_a)))


@expand_shared_parameters
def edge_counts(
    a: ArrayLike,
    b: ArrayLike,
    *,
    min_cells: int = MIN_CELLS,
    method: Method = "auto",
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> EdgeCounts:
    """Count the Delaunay edges of the union of `a` and `b`, and return all scores of :func:`sc_hyperdga.tl.hyperdga`.

    Parameters
    ----------
    {a, b}
    min_cells
        `adjusted` is NaN for sets with fewer points.
    {method}
    {rng}
    {n_jobs}

    Examples
    --------
    >>> counts = hd.metrics.edge_counts([[-0.5, 0], [-0.4, 0], [-0.3, 0]], [[0.3, 0], [0.4, 0]], min_cells=2)
    >>> counts.n_heterogeneous, counts.n_edges, round(counts.adjusted, 2)
    (1.0, 4.0, 0.58)
    """
    check_integer("min_cells", min_cells, 0)
    counts = count_pair_edges(Pairs.from_arrays(a, b), method=method, rng=rng, n_jobs=n_jobs)
    values = compute_quantities(counts, min_cells) | {"n_a": counts.n_a, "n_b": counts.n_b}
    return EdgeCounts(**{name: value.item() for name, value in values.items()})


@expand_shared_parameters
def hyperdga(a: ArrayLike, b: ArrayLike, *, method: Method = "auto", rng: Seed = 0, n_jobs: int | None = None) -> float:
    r"""Score two point sets by the hyperbolic Delaunay graph of their union (Medbouhi et al. 2024).

    .. math:: \mathrm{HyperDGA} = 1 - \frac{\text{edges between } a \text{ and } b}{\text{all edges}}

    It is near 1 whenever the sizes are very unequal. :func:`edge_counts` also returns `adjusted`, which is not.

    Parameters
    ----------
    {a, b}
    {method}
    {rng}
    {n_jobs}

    Examples
    --------
    >>> hd.metrics.hyperdga([[-0.5, 0], [-0.4, 0], [-0.3, 0]], [[0.3, 0], [0.4, 0]])
    0.75
    """
    counts = edge_counts(a, b, method=method, rng=rng, n_jobs=n_jobs)
    if counts.standard_error:
        logger.warning(
            f"HyperDGA is an estimate, with a standard error of {counts.standard_error:.2g}: see metrics.edge_counts."
        )
    return counts.hyperdga
