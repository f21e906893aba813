"""Slow reference implementations.

The 2-D functions use exact rational arithmetic on the float64 input, so they have no tolerance.
"""

from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.optimize import nnls


def _to_integers(sites):
    scale = max(Fraction(float(x)).denominator for x in sites.flat)
    return [tuple(int(Fraction(float(x)) * scale) for x in p) for p in sites], scale


def _has_empty_disk(p, q, other_points, radius):
    """Return whether a circle through `p` and `q`, inside the disk of `radius`, has `other_points` strictly outside.

    The circles through p and q are (x - p).(x - q) = t * cross(q - p, x - p), one for each t.
    """
    nx, ny = p[1] - q[1], q[0] - p[0]
    t_min = t_max = None
    for x, y in other_points:
        power = (x - p[0]) * (x - q[0]) + (y - p[1]) * (y - q[1])
        orientation = nx * (x - p[0]) + ny * (y - p[1])
        if orientation == 0:
            if power < 0:
                return False
            continue
        t = Fraction(power, orientation)
        if orientation > 0:
            t_max = t if t_max is None else min(t_max, t)
        else:
            t_min = t if t_min is None else max(t_min, t)
        if t_min is not None and t_max is not None and t_min >= t_max:
            return False
    # The circle |x|^2 - b.x + k = 0 lies inside the disk iff (1 + k)^2 > |b|^2, concave in t.
    k0, k1 = radius**2 + p[0] * q[0] + p[1] * q[1], nx * p[0] + ny * p[1]
    bx, by = p[0] + q[0], p[1] + q[1]
    quadratic = k1**2 - radius**2 * (nx**2 + ny**2)
    linear = k0 * k1 - radius**2 * (bx * nx + by * ny)
    t = Fraction(-linear, quadratic)
    t = t if t_min is None else max(t, t_min)
    t = t if t_max is None else min(t, t_max)
    return (quadratic * t + 2 * linear) * t + k0**2 - radius**2 * (bx**2 + by**2) > 0


def find_edges_by_definition(sites):
    """Return the edges (i < j) of distinct 2-D Poincaré `sites`. Cubic time limits it to a few hundred sites."""
    points, scale = _to_integers(sites)
    return [
        (i, j)
        for i, j in combinations(range(len(points)), 2)
        if _has_empty_disk(points[i], points[j], (r for k, r in enumerate(points) if k not in (i, j)), scale)
    ]


def find_edges_any_dimension(sites):
    """Solve one least-distance problem per pair, in floating point. `sites` must be in general position."""
    gap = 1 - (sites**2).sum(axis=1)
    timelike, spacelike = (2 - gap) / gap, 2 * sites / gap[:, None]
    target = np.r_[np.zeros(sites.shape[1]), 1.0]
    edges = []
    for i in range(len(sites)):
        # Klein points x at least as near to site i as to site r: constraints[r, :-1] . x >= constraints[r, -1].
        constraints = np.c_[spacelike[i] - spacelike, timelike[i] - timelike]
        constraints[i] = -target
        constraints /= np.linalg.norm(constraints, axis=1, keepdims=True)
        for j in range(i + 1, len(sites)):
            _, residual = nnls(np.vstack([constraints, -constraints[j]]).T, target, maxiter=10_000)
            if residual**2 > 0.5:  # residual^2 = 1 / (1 + |x|^2) at the nearest feasible x
                edges.append((i, j))
    return edges


def count_edges(a, b, find_edges=find_edges_by_definition):
    """Return the (heterogeneous, total) edge counts of `a` and `b`. HyperDGA is 1 - heterogeneous / total."""
    sites, site_of_cell = np.unique(np.vstack([a, b]).astype(float) + 0.0, axis=0, return_inverse=True)
    site_sizes = np.bincount(site_of_cell.ravel())
    a_fraction = np.bincount(site_of_cell.ravel()[: len(a)], minlength=len(sites)) / site_sizes
    u, v = np.array(find_edges(sites), dtype=int).reshape(-1, 2).T
    across_sites = a_fraction[u] * (1 - a_fraction[v]) + a_fraction[v] * (1 - a_fraction[u])
    within_sites = 2 * site_sizes * a_fraction * (1 - a_fraction)
    return across_sites.sum() + within_sites.sum(), len(u) + int((site_sizes - 1).sum())


def compute_transport_cost(costs):
    """Return W1 between uniform distributions. POT's dense solver needs `costs` <= 1 and the longer axis first."""
    import ot

    scale = costs.max() or 1
    costs = np.ascontiguousarray(costs if costs.shape[0] >= costs.shape[1] else costs.T) / scale
    log = ot.emd([], [], costs, numItermax=10**10, log=True)[1]
    assert log["result_code"] == 1
    return log["cost"] * scale


def find_edges_in_high_precision(sites):
    """Return the edges of a few `sites` in general position.

    The least-norm point of each Voronoi face is found by enumerating all active sets of constraints.
    """
    import mpmath as mp

    with mp.workdps(120):
        lifted = [
            mp.matrix([*(2 * x for x in p), 1 + mp.fdot(p, p)]) / (1 - mp.fdot(p, p)) for p in map(mp.matrix, sites)
        ]
        d, edges = sites.shape[1], []

        def is_feasible(i, j, active_set):
            rows = mp.matrix([list(lifted[i] - lifted[r]) for r in (j, *active_set)])
            x = rows[:, :d].T * mp.lu_solve(rows[:, :d] * rows[:, :d].T, rows[:, d])
            heights = [mp.fdot(x, p[:d]) - p[d] for p in lifted]
            return mp.norm(x) < 1 and max(heights) < heights[i] + mp.mpf(10) ** -60

        for i, j in combinations(range(len(sites)), 2):
            other_sites = set(range(len(sites))) - {i, j}
            if any(
                is_feasible(i, j, active_set)
                for n_active in range(d)
                for active_set in combinations(other_sites, n_active)
            ):
                edges.append((i, j))
    return edges
