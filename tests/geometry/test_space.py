from fractions import Fraction

import mpmath
import numpy as np
import pytest
from factories import SHAPES, sample_points

from sc_hyperdga import geometry
from sc_hyperdga.geometry import sites
from sc_hyperdga.geometry.tree import compute_kd_order


def compute_exact_gap(point):
    return 1 - sum(Fraction(x) ** 2 for x in point)


@pytest.mark.parametrize("d", [1, 2, 10, 128])
def test_gap_is_accurate_at_the_boundary(d):
    rng = np.random.default_rng(d)
    points = rng.normal(size=(100, d))
    points *= (1 - 10 ** rng.uniform(-18, 0, (100, 1))) / np.linalg.norm(points, axis=1, keepdims=True)
    np.testing.assert_allclose(geometry.gap(points), [float(compute_exact_gap(p)) for p in points], rtol=1e-15)


@pytest.mark.parametrize("shape", ["random", "boundary", "clustered at the boundary", "tiny"])
def test_distance_equals_high_precision_arccosh(shape):
    points = SHAPES[shape](np.random.default_rng(0), 40)
    with mpmath.workdps(80):
        expected = []
        for x, y in zip(points[:20], points[20:], strict=True):
            ratio = (
                sum((Fraction(p) - Fraction(q)) ** 2 for p, q in zip(x, y, strict=True))
                / compute_exact_gap(x)
                / compute_exact_gap(y)
            )
            expected.append(float(mpmath.acosh(1 + 2 * mpmath.mpf(ratio.numerator) / ratio.denominator)))
    np.testing.assert_allclose(geometry.distance(points[:20], points[20:]), expected, rtol=1e-12)


def test_translation_is_an_isometry():
    points = sample_points(np.random.default_rng(0), 30, 3, spread=3)
    translated = geometry.move_to_origin(points, points[0])
    np.testing.assert_allclose(translated[0], 0, atol=1e-15)
    np.testing.assert_allclose(
        geometry.distance(translated[:, None], translated), geometry.distance(points[:, None], points), rtol=1e-10
    )


@pytest.mark.parametrize("shape", ["random", "boundary", "clusters"])
def test_centroid_minimizes_squared_distance(shape):
    rng = np.random.default_rng(1)
    points = SHAPES[shape](rng, 50)
    center = geometry.centroid(points)
    perturbed_centers = geometry.move_to_origin(sample_points(rng, 50, spread=1e-3), -center)
    assert (geometry.distance(perturbed_centers[:, None], points) ** 2).sum(1).min() > (
        geometry.distance(center, points) ** 2
    ).sum()


@pytest.mark.parametrize("shape", ["random", "grid", "one point"])
def test_halves_of_each_node_are_separated_by_a_plane(shape):
    points = SHAPES[shape](np.random.default_rng(0), 777)
    ordered = points[compute_kd_order(points)]
    for size in 2 ** np.arange(2, 11):
        for start in range(0, len(points) - size // 2, size):
            lower_half, upper_half = np.split(ordered[start : start + size], [size // 2])
            assert (lower_half.max(axis=0) <= upper_half.min(axis=0)).any()


@pytest.mark.parametrize("has_hash_collisions", [False, True])
def test_sites_are_distinct_and_independent_of_cell_order(has_hash_collisions, monkeypatch):
    if has_hash_collisions:
        monkeypatch.setattr(sites, "hash_rows", lambda points: np.zeros(len(points), np.uint64))
    rng = np.random.default_rng(0)
    points = SHAPES["rounded"](rng, 500)
    distinct_points, site_of_cell = sites.find_sites(points)
    np.testing.assert_array_equal(distinct_points[site_of_cell], points)
    assert len(distinct_points) == len(np.unique(points + 0.0, axis=0))
    np.testing.assert_array_equal(sites.find_sites(rng.permutation(points))[0], distinct_points)


def test_row_hashes_of_stored_digests_equal_splitmix64():
    assert sites.hash_rows(np.array([[0.0], [-0.0]])).tolist() == [0xE220A8397B1DCDAF] * 2
