"""Distances between sets: Chamfer, Hausdorff, Wasserstein, matching and energy."""

from collections.abc import Collection
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import check_choice, check_fraction
from .._docs import expand_shared_parameters
from .._parallel import map_by_size
from ..geometry import gap
from ..geometry.sites import find_sites
from ..pairs import REST, Pairs, map_pair_batches
from ..transport import WeightedPoints, solve_transport
from ._energy import DistanceSum, compute_energy_distance, sum_distances, sum_within_distances, to_cell_rows
from ._nearest import build_augmented_boxes, compute_nearest_distances

METRICS = ("chamfer", "wasserstein", "hausdorff", "matching", "energy")
RTOL = 1e-4
"""Default relative tolerance between the Wasserstein distance and its lower bound. Lower values need more
iterations."""
_PAIR_OVERHEAD = 100
"""Fixed cost of a pair, in units of the cost of one cell."""
_MIN_BATCH_COST = 5_000
"""In units of the cost of one cell. Smaller batches balance the load better, but add Python overhead."""
_MIN_REST_RATIO = 4
"""If the rest is at least this many times larger than its group, its within-set sum is derived from the sum of the
stratum by subtraction. A lower ratio would amplify the sampling error."""

Reduction = Literal["mean", "sum"]


class _PreparedSet(NamedTuple):
    """One set of a pair. The mass of a site is its number of cells."""

    n_cells: int
    sites: WeightedPoints
    boxes: np.ndarray
    within_sum: DistanceSum | None = None
    """Cached for the energy distance, since a set can occur in several pairs."""


def _prepare_set(points: np.ndarray, n_jobs: int | None) -> _PreparedSet:
    sites, site_of_cell = find_sites(points, n_jobs)
    weighted_sites = WeightedPoints(sites, gap(sites) ** -0.5, np.bincount(site_of_cell))
    return _PreparedSet(len(points), weighted_sites, build_augmented_boxes(weighted_sites))


def _prepare_set_with_sum(points: np.ndarray, n_jobs: int | None) -> _PreparedSet:
    point_set = _prepare_set(points, n_jobs)
    return point_set._replace(within_sum=sum_within_distances(to_cell_rows(point_set.sites)))


def _sum_stratum_distances(pairs: Pairs, n_jobs: int | None) -> dict[int, DistanceSum | None]:
    """Sum the distances within each stratum whose sets are compared with its rest."""
    strata = np.unique(pairs.sets[:, 0] // pairs.sets_per_stratum).tolist()
    points = np.split(pairs.points, pairs.start[:: pairs.sets_per_stratum][1:])
    sizes = np.array([len(points[stratum]) for stratum in strata])
    within_sums = map_by_size(
        lambda k, n_jobs: _prepare_set_with_sum(points[strata[k]], n_jobs).within_sum, sizes, n_jobs=n_jobs
    )
    return dict(zip(strata, within_sums, strict=True))


def _compute_energy(larger: _PreparedSet, smaller: _PreparedSet, union_sum: DistanceSum | None) -> float:
    """Compute the energy distance. If given, `union_sum` avoids computing the within-set sum of a large rest."""
    larger_cells = to_cell_rows(larger.sites)
    smaller_cells = to_cell_rows(smaller.sites)
    between_sum = sum_distances(larger_cells, smaller_cells)
    smaller_sum = smaller.within_sum or sum_within_distances(smaller_cells)
    if union_sum and not larger.within_sum and larger.n_cells >= _MIN_REST_RATIO * smaller.n_cells:
        larger_sum = DistanceSum(larger.n_cells, union_sum.total - 2 * between_sum - smaller_sum.total)
    else:
        larger_sum = larger.within_sum or sum_within_distances(larger_cells)
    return compute_energy_distance(larger_sum, smaller_sum, between_sum)


def _to_bytes(point_set: _PreparedSet) -> tuple[bytes, bytes]:
    return point_set.sites.points.tobytes(), point_set.sites.mass.tobytes()


def _compute_chamfer_term(point_set: _PreparedSet, distances: np.ndarray, reduction: Reduction) -> float:
    """Return the term of `point_set` in the Chamfer distance, given its nearest-neighbour `distances`."""
    total = (distances * distances * point_set.sites.mass).sum()
    return total / (2 * point_set.n_cells) if reduction == "mean" else total


def _compute_matching_cost(larger: _PreparedSet, smaller: _PreparedSet, n_jobs: int | None) -> float:
    """Solve the assignment as a transport problem, in which unmatched cells go to a dummy sink at zero cost."""
    sinks = smaller.sites
    if n_unmatched := larger.n_cells - smaller.n_cells:
        points = np.vstack([sinks.points, sinks.points[:1]])
        sinks = WeightedPoints(points, np.append(sinks.inverse_sqrt_gap, 0), np.append(sinks.mass, n_unmatched))
    return solve_transport(larger.sites, sinks, 0, n_jobs).upper * larger.n_cells


def _compute_pair_distances(
    a: _PreparedSet,
    b: _PreparedSet,
    union_sum: DistanceSum | None,
    metrics: Collection[str],
    rtol: float,
    reduction: Reduction,
    n_jobs: int | None,
) -> dict[str, float]:
    if a.n_cells < b.n_cells or (a.n_cells == b.n_cells and _to_bytes(a) < _to_bytes(b)):
        a, b = b, a  # canonical order, so that the result is exactly symmetric
    values = {}
    if "chamfer" in metrics or "hausdorff" in metrics:
        a_to_b = compute_nearest_distances(a.sites, b.sites, b.boxes, n_jobs)
        b_to_a = compute_nearest_distances(b.sites, a.sites, a.boxes, n_jobs)
        values["chamfer"] = _compute_chamfer_term(a, a_to_b, reduction) + _compute_chamfer_term(b, b_to_a, reduction)
        values["hausdorff"] = max(a_to_b.max(), b_to_a.max())
    if "wasserstein" in metrics:
        # Scaling each set by the size of the other gives integer masses with equal totals.
        sources = a.sites._replace(mass=a.sites.mass * b.n_cells)
        sinks = b.sites._replace(mass=b.sites.mass * a.n_cells)
        cost = solve_transport(sources, sinks, rtol, n_jobs)
        values["wasserstein"] = cost.upper
        values["wasserstein_lower"] = cost.lower
    if "matching" in metrics:
        values["matching"] = _compute_matching_cost(a, b, n_jobs)
        if reduction == "mean":
            values["matching"] /= a.n_cells + b.n_cells
    if "energy" in metrics:
        values["energy"] = _compute_energy(a, b, union_sum)
    return {name: value for name, value in values.items() if name.removesuffix("_lower") in metrics}


def _compute_batch_distances(
    pairs: Pairs,
    prepared_by_index: dict[int, _PreparedSet],
    stratum_sums: dict[int, DistanceSum | None],
    sets: np.ndarray,
    n_jobs: int | None,
    **options: Any,
) -> dict[str, np.ndarray]:
    rows = []
    for a, b in sets.tolist():
        second_set = _prepare_set(pairs.get_rest_points(a), n_jobs) if b == REST else prepared_by_index[b]
        union_sum = stratum_sums.get(a // pairs.sets_per_stratum)
        rows.append(_compute_pair_distances(prepared_by_index[a], second_set, union_sum, n_jobs=n_jobs, **options))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def compute_distances(
    pairs: Pairs, metrics: Collection[str], *, rtol: float = RTOL, reduction: Reduction = "mean", n_jobs: int | None
) -> dict[str, np.ndarray]:
    """Compute `metrics`, a subset of `METRICS`, for each pair."""
    for metric in metrics or [""]:
        check_choice("metrics", metric, METRICS)
    check_fraction("rtol", rtol)
    check_choice("reduction", reduction, ("mean", "sum"))
    used_sets = np.unique(pairs.sets[pairs.sets != REST])
    prepare_set = _prepare_set_with_sum if "energy" in metrics else _prepare_set
    prepared_sets = map_by_size(
        lambda k, n_jobs: prepare_set(pairs.get_set_points(used_sets[k]), n_jobs),
        np.diff(pairs.start)[used_sets],
        n_jobs=n_jobs,
    )
    stratum_sums = _sum_stratum_distances(pairs, n_jobs) if "energy" in metrics and pairs.is_against_rest else {}

    prepared_by_index = dict(zip(used_sets.tolist(), prepared_sets, strict=True))
    compute_batch = partial(
        _compute_batch_distances,
        pairs,
        prepared_by_index,
        stratum_sums,
        metrics=metrics,
        rtol=rtol,
        reduction=reduction,
    )
    costs = pairs.sizes.sum(axis=1) + _PAIR_OVERHEAD
    return map_pair_batches(compute_batch, pairs.sets, costs, _MIN_BATCH_COST, n_jobs=n_jobs, title="Baselines")


@expand_shared_parameters
def chamfer(a: ArrayLike, b: ArrayLike, *, reduction: Reduction = "mean", n_jobs: int | None = None) -> float:
    r"""Compute the Chamfer distance: the mean squared distance from each set to the nearest point of the other.

    .. math:: \frac{1}{2n} \sum_{x \in a} \min_{y \in b} d(x, y)^2
        + \frac{1}{2m} \sum_{y \in b} \min_{x \in a} d(x, y)^2

    Parameters
    ----------
    {a, b}
    reduction
        `"sum"` adds the two sums without dividing them.
    {n_jobs}

    Examples
    --------
    >>> round(hd.metrics.chamfer([[0, 0]], [[0.5, 0]]), 3)
    1.207
    """
    return float(
        compute_distances(Pairs.from_arrays(a, b), ["chamfer"], reduction=reduction, n_jobs=n_jobs)["chamfer"][0]
    )


@expand_shared_parameters
def hausdorff(a: ArrayLike, b: ArrayLike, *, n_jobs: int | None = None) -> float:
    r"""Compute the Hausdorff distance: the maximum distance from a point of either set to the other set.

    .. math:: \max \big( \max_{x \in a} \min_{y \in b} d(x, y),\ \max_{y \in b} \min_{x \in a} d(x, y) \big)

    Parameters
    ----------
    {a, b}
    {n_jobs}

    Examples
    --------
    >>> round(hd.metrics.hausdorff([[0, 0]], [[0, 0], [0.5, 0]]), 3)
    1.099
    """
    return float(compute_distances(Pairs.from_arrays(a, b), ["hausdorff"], n_jobs=n_jobs)["hausdorff"][0])


@expand_shared_parameters
def wasserstein(a: ArrayLike, b: ArrayLike, *, rtol: float = RTOL, n_jobs: int | None = None) -> float:
    r"""Compute the Wasserstein distance: the minimum mean distance of a transport plan from `a` to `b`.

    .. math:: W_1 = \min_{P \ge 0} \sum_{ij} P_{ij}\, d(a_i, b_j), \quad
        \sum_j P_{ij} = \frac{1}{n}, \quad \sum_i P_{ij} = \frac{1}{m}

    Parameters
    ----------
    {a, b}
    {rtol}
    {n_jobs}

    Examples
    --------
    >>> round(hd.metrics.wasserstein([[0, 0]], [[0, 0], [0.5, 0]]), 3)
    0.549
    """
    return float(
        compute_distances(Pairs.from_arrays(a, b), ["wasserstein"], rtol=rtol, n_jobs=n_jobs)["wasserstein"][0]
    )


@expand_shared_parameters
def matching(a: ArrayLike, b: ArrayLike, *, reduction: Reduction = "mean", n_jobs: int | None = None) -> float:
    r"""Compute the exact cost of the optimal one-to-one assignment :math:`\sigma` of the smaller set into the larger.

    .. math:: \frac{1}{n + m} \min_\sigma \sum_i d(a_i, b_{\sigma(i)})

    Table 3 of Medbouhi et al. (2024) calls this Wasserstein.

    Parameters
    ----------
    {a, b}
    reduction
        `"sum"` does not divide by :math:`n + m`.
    {n_jobs}

    Examples
    --------
    >>> round(hd.metrics.matching([[0, 0]], [[0.5, 0], [0.9, 0]], reduction="sum"), 3)
    1.099
    """
    return float(
        compute_distances(Pairs.from_arrays(a, b), ["matching"], reduction=reduction, n_jobs=n_jobs)["matching"][0]
    )


@expand_shared_parameters
def energy(a: ArrayLike, b: ArrayLike, *, n_jobs: int | None = None) -> float:
    r"""Compute the energy distance, which compares the mean distance between `a` and `b` with those within them.

    .. math:: \frac{2}{nm} \sum_{i, j} d(a_i, b_j) - \frac{1}{n(n - 1)} \sum_{i \ne j} d(a_i, a_j)
        - \frac{1}{m(m - 1)} \sum_{i \ne j} d(b_i, b_j)

    For samples of one distribution its expectation is 0 at any sizes, so it can be negative. It is NaN if a set has one
    point. Sums over more than 8 million pairs are estimated by sampling, with an error below 0.1% of the mean distance
    between the sets. The result is exactly invariant to the order of the points and of the sets.

    Parameters
    ----------
    {a, b}
    {n_jobs}

    Examples
    --------
    >>> round(hd.metrics.energy([[0, 0], [0, 0]], [[0.5, 0], [0.5, 0]]), 3)
    2.197
    """
    return float(compute_distances(Pairs.from_arrays(a, b), ["energy"], n_jobs=n_jobs)["energy"][0])
