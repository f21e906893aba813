import numpy as np
import pytest
from factories import sample_points
from reference import compute_transport_cost

import sc_hyperdga as hd
from sc_hyperdga.geometry.tree import compute_kd_order
from sc_hyperdga.transport import WeightedPoints, _multiscale, solve_transport
from sc_hyperdga.transport._pricing import find_min_reduced_costs


def make_weighted_points(points, mass=1):
    points = points[compute_kd_order(points)]
    return WeightedPoints(points, hd.geometry.gap(points) ** -0.5, np.full(len(points), mass, np.int64))


def sample_near_boundary(rng, n, angle):
    angles = rng.normal(angle, 0.3, n)
    radii = 1 - 10 ** rng.uniform(-9, -5, n)
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("rtol", [0, 1e-2])
def test_bounds_enclose_the_optimal_cost(rtol):
    rng = np.random.default_rng(0)
    a = make_weighted_points(sample_points(rng, 500), mass=4)
    b = make_weighted_points(sample_points(rng, 400, shift=1), mass=5)
    optimal_cost = compute_transport_cost(hd.geometry.distance(a.points[:, None], b.points))
    cost = solve_transport(a, b, rtol)
    assert cost.lower - 1e-9 <= optimal_cost <= cost.upper + 1e-9
    assert cost.upper - cost.lower <= rtol * cost.upper + 1e-9


@pytest.mark.parametrize("d", [1, 2, 3, 5])
@pytest.mark.parametrize("noise", [0.01, 1])
def test_pricing_finds_the_minimum_reduced_costs(d, noise):
    rng = np.random.default_rng(0)
    a = make_weighted_points(sample_points(rng, 200, d))
    b = make_weighted_points(sample_points(rng, 1500, d, shift=1))
    potentials = hd.geometry.distance(b.points, b.points[0]) / 2 + rng.normal(0, noise, 1500)
    reduced_costs = hd.geometry.distance(a.points[:, None], b.points) - potentials
    result = find_min_reduced_costs(a, b, potentials, 4, 1)
    np.testing.assert_array_equal(result.indices, reduced_costs.argsort(axis=1)[:, :4])
    np.testing.assert_allclose(result.min_value, reduced_costs.min(axis=1), atol=1e-12)


@pytest.mark.parametrize("noise", [0.01, 1])
def test_pricing_finds_the_minimum_reduced_costs_at_the_boundary(noise):
    rng = np.random.default_rng(0)
    a = make_weighted_points(sample_near_boundary(rng, 300, 0))
    b = make_weighted_points(sample_near_boundary(rng, 1500, 0.6))
    potentials = hd.geometry.distance(b.points, np.zeros(2)) + rng.normal(0, noise, 1500)
    reduced_costs = hd.geometry.distance(a.points[:, None], b.points) - potentials
    result = find_min_reduced_costs(a, b, potentials, 4, 1)
    np.testing.assert_array_equal(result.indices, reduced_costs.argsort(axis=1)[:, :4])
    np.testing.assert_allclose(result.min_value, reduced_costs.min(axis=1), atol=1e-12)


def test_bounds_enclose_the_optimal_cost_at_the_boundary():
    rng = np.random.default_rng(0)
    a = make_weighted_points(sample_near_boundary(rng, 800, 0))
    b = make_weighted_points(sample_near_boundary(rng, 800, 0.6))
    optimal_cost = compute_transport_cost(hd.geometry.distance(a.points[:, None], b.points))
    cost = solve_transport(a, b, 1e-4)
    assert cost.lower - 1e-9 <= optimal_cost <= cost.upper + 1e-9
    assert cost.upper - cost.lower <= 1e-4 * cost.upper


def test_solver_converges_in_few_iterations_at_the_boundary(monkeypatch):
    monkeypatch.setattr(_multiscale, "_MAX_ITERATIONS", 25)
    rng = np.random.default_rng(3)
    cost = solve_transport(
        make_weighted_points(sample_near_boundary(rng, 10_000, 0)),
        make_weighted_points(sample_near_boundary(rng, 10_000, 0.6)),
        1e-4,
    )
    assert cost.upper - cost.lower <= 1e-4 * cost.upper


def test_solver_raises_if_it_does_not_converge(monkeypatch):
    monkeypatch.setattr(_multiscale, "_MAX_ITERATIONS", 1)
    rng = np.random.default_rng(0)
    with pytest.raises(RuntimeError, match="did not converge"):
        hd.metrics.wasserstein(sample_points(rng, 500), sample_points(rng, 400))
