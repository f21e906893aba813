import numpy as np
import pytest
from factories import sample_points

import sc_hyperdga as hd
from sc_hyperdga.embedding._repulsion import build_tree, compute_repulsion
from sc_hyperdga.geometry.tree import compute_kd_order


@pytest.mark.parametrize("d", [1, 2, 3])
def test_repulsion_is_the_negative_gradient_of_the_summed_affinities(d):
    points, width, h = sample_points(np.random.default_rng(0), 700, d, spread=1.5, shift=1), 0.2, 1e-6
    gaps, repulsion = hd.geometry.gap(points), np.empty((700, d + 1))
    compute_repulsion(build_tree(np.c_[points, 1 / gaps], compute_kd_order(points)), width, repulsion, 0)

    def sum_affinities(displaced):
        chords = 2 * np.sinh(hd.geometry.distance(displaced[:, None], points) / 2)
        return (1 / (1 + (chords / width) ** 2)).sum(axis=1)

    negative_gradient = np.transpose(
        [sum_affinities(points - step) - sum_affinities(points + step) for step in h * np.eye(d)]
    ) / (2 * h)
    expected = negative_gradient * gaps[:, None] / 2 * width**2 / 2
    assert np.linalg.norm(repulsion[:, :d] - expected) < (0.2 if d == 1 else 0.1) * np.linalg.norm(expected)
    np.testing.assert_allclose(repulsion[:, d], sum_affinities(points), rtol=0.1)
