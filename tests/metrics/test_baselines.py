import numpy as np
import pytest
from factories import SHAPES, sample_points
from reference import compute_transport_cost
from scipy.optimize import linear_sum_assignment

import sc_hyperdga as hd

METRICS = [hd.metrics.chamfer, hd.metrics.hausdorff, hd.metrics.wasserstein, hd.metrics.matching]


def assert_matches_dense_solvers(a, b):
    costs = hd.geometry.distance(a[:, None], b)
    nearest_from_a, nearest_from_b, tolerance = costs.min(axis=1), costs.min(axis=0), 2e-11 * costs.max()
    assert hd.metrics.chamfer(a, b) == pytest.approx(
        (np.mean(nearest_from_a**2) + np.mean(nearest_from_b**2)) / 2, rel=1e-9, abs=0
    )
    assert hd.metrics.chamfer(a, b, reduction="sum") == pytest.approx(
        nearest_from_a @ nearest_from_a + nearest_from_b @ nearest_from_b, rel=1e-9, abs=0
    )
    assert hd.metrics.hausdorff(a, b) == pytest.approx(max(nearest_from_a.max(), nearest_from_b.max()), rel=1e-9, abs=0)
    exact_cost = compute_transport_cost(costs)
    assert hd.metrics.wasserstein(a, b, rtol=0) == pytest.approx(exact_cost, abs=tolerance)
    assert exact_cost - tolerance <= hd.metrics.wasserstein(a, b, rtol=1e-2) <= exact_cost / (1 - 1e-2) + tolerance
    assignment_cost = costs[linear_sum_assignment(costs)].sum()
    assert hd.metrics.matching(a, b) == pytest.approx(assignment_cost / (len(a) + len(b)), abs=tolerance)
    assert hd.metrics.matching(a, b, reduction="sum") == pytest.approx(
        assignment_cost, abs=tolerance * max(costs.shape)
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "m"), [(1, 1), (1, 30), (17, 40), (300, 300), (700, 333)])
def test_metrics_match_dense_solvers(shape, n, m):
    points = SHAPES[shape](np.random.default_rng(n), n + m)
    assert_matches_dense_solvers(points[:n], points[n:])


@pytest.mark.parametrize("d", [1, 2, 3, 10])
@pytest.mark.parametrize(("n", "m", "shift"), [(600, 500, 0), (600, 500, 1), (512, 512, 12), (9000, 2, 1)])
def test_metrics_match_dense_solvers_in_any_dimension(d, n, m, shift):
    rng = np.random.default_rng(d)
    assert_matches_dense_solvers(sample_points(rng, n, d, spread=1.5), sample_points(rng, m, d, shift=shift))


@pytest.mark.parametrize("metric", METRICS)
def test_metric_is_symmetric_order_invariant_and_zero_on_equal_sets(metric):
    rng = np.random.default_rng(0)
    a, b = sample_points(rng, 400), sample_points(rng, 400, shift=1)
    assert metric(a, b) == metric(rng.permutation(b), a) > 0
    assert metric(a, rng.permutation(a)) == 0


@pytest.mark.parametrize("metric", METRICS)
def test_metric_is_invariant_under_an_isometry(metric):
    rng = np.random.default_rng(0)
    sets = sample_points(rng, 300), sample_points(rng, 200, shift=1)
    transformed = (hd.geometry.move_to_origin(points, [0.6, -0.79999]) for points in sets)
    assert metric(*transformed) == pytest.approx(metric(*sets), rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_wasserstein_satisfies_the_triangle_inequality(seed):
    rng = np.random.default_rng(seed)
    a, b, c = (sample_points(rng, rng.integers(50, 300), shift=shift) for shift in (0, 1, 2))
    ab, bc, ac = (hd.metrics.wasserstein(x, y, rtol=0) for x, y in ((a, b), (b, c), (a, c)))
    assert max(ab, bc) < ac <= ab + bc


def test_wasserstein_is_independent_of_n_jobs():
    rng = np.random.default_rng(0)
    a, b = sample_points(rng, 9000), sample_points(rng, 4500, shift=0.2)
    assert hd.metrics.wasserstein(a, b, n_jobs=1) == hd.metrics.wasserstein(a, b, n_jobs=3)
