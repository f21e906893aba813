import torch

from ._points import Curvature, cast_like_inputs, compute_distances, read_batches

_MAX_PIVOTS = 10**10


def wasserstein(a: torch.Tensor, b: torch.Tensor, *, curvature: Curvature = None) -> torch.Tensor:
    """Compute the Wasserstein distance of :func:`sc_hyperdga.metrics.wasserstein`, differentiably, with POT's solver.

    Time and memory grow with ``len(a) * len(b)``. :doc:`/losses` explains when to prefer this loss.

    Parameters
    ----------
    a, b
        Points in the Poincaré ball, one in each row.
    curvature
        As in :func:`hyperdga`. Distances are those of that ball, as geoopt measures them.

    Examples
    --------
    >>> from sc_hyperdga import losses
    >>> losses.wasserstein(torch.zeros(1, 2), torch.tensor([[0, 0], [0.5, 0]]))
    tensor(0.5493)
    """
    import ot

    points, n_a, gaps, radius = read_batches(a, b, curvature)
    with torch.no_grad():
        costs = compute_distances(points[:n_a, None] - points[n_a:], gaps[:n_a, None] * gaps[n_a:])
    plan, log = ot.emd([], [], (costs / costs.max()).numpy(), numItermax=_MAX_PIVOTS, log=True)
    if log["result_code"] != 1:
        raise RuntimeError(f"The transport solver found no optimal plan: {log['warning']}")
    # The gradient of the optimum is that of the optimal plan's cost, and the plan is sparse.
    plan = torch.from_numpy(plan)
    i, j = plan.nonzero(as_tuple=True)
    cost = plan[i, j] @ compute_distances(points[i] - points[n_a + j], gaps[i] * gaps[n_a + j])
    return cast_like_inputs(radius * cost, a, b)
