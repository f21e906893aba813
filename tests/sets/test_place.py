import numpy as np
import pytest

import sc_hyperdga as hd
from sc_hyperdga.sets._divergences import compute_divergence_matrix
from sc_hyperdga.sets._fit import make_gaussians
from sc_hyperdga.sets._place import _compute_single_set_sums

SETS = {"a": range(40), "b": range(25, 70), "c": range(55, 90), "d": range(80, 130)}
NEW_SETS = {"new": range(30, 62)}


@pytest.fixture(scope="module")
def embedding():
    return hd.sets.embed(SETS)


@pytest.mark.parametrize("is_js", [True, False])
def test_error_and_gradient_match_the_full_matrix(is_js):
    rng = np.random.default_rng(0)
    parameters = rng.normal(0, 0.5, (2, 5, 3))
    target = rng.random((5, 5)) * (1 - np.eye(5))
    if is_js:
        target += target.T

    def compute_expected_error(parameters):
        squares = (target - 1.3 * compute_divergence_matrix(make_gaussians(*parameters), is_js=is_js)) ** 2
        return squares[2].sum() + squares[:, 2].sum()

    sums = _compute_single_set_sums(make_gaussians(*parameters), is_js, target, 2)
    error = np.square([target[2], target[:, 2]]).sum() + 2.6 * (1.3 * sums.half_square - sums.dot)
    gradient = 2.6 * (1.3 * sums.half_square_gradient - sums.dot_gradient)
    assert error == pytest.approx(compute_expected_error(parameters))
    for parameter_index, axis in np.ndindex(2, 3):
        step = np.zeros_like(parameters)
        step[parameter_index, 2, axis] = 1e-6
        derivative = (compute_expected_error(parameters + step) - compute_expected_error(parameters - step)) / 2e-6
        assert gradient[parameter_index, axis] == pytest.approx(derivative, abs=1e-5)


@pytest.mark.parametrize("divergence", ["js", "kl"])
@pytest.mark.parametrize("scale", ["volume", "free"])
def test_placement_matches_a_grid_search_and_existing_gaussians_are_unchanged(divergence, scale):
    original = hd.sets.embed(SETS, divergence=divergence, scale=scale, keep_overlaps=False)
    result = hd.sets.place(original, SETS, NEW_SETS)
    np.testing.assert_array_equal(result.means[:4], original.means)
    np.testing.assert_array_equal(result.stds[:4], original.stds)
    assert np.allclose(result.stds[4], 32**0.5) == (scale == "volume")

    def compute_error(mean):
        gaussians = make_gaussians(np.vstack([original.means, mean]), np.log(result.stds))
        values = compute_divergence_matrix(gaussians, is_js=divergence == "js")
        return np.linalg.lstsq(values.reshape(-1, 1), result.set_divergence.ravel())[1][0]

    xs, ys = np.linspace(original.means.min(axis=0) - 15, original.means.max(axis=0) + 15, 30).T
    assert compute_error(result.means[4]) <= 1.02 * min(compute_error([x, y]) for x in xs for y in ys)


@pytest.mark.parametrize("divergence", ["js", "kl"])
def test_small_subset_is_drawn_inside_its_superset(divergence):
    sets = {"large": range(400), "medium": range(300, 500), "far": range(450, 600)}
    result = hd.sets.place(hd.sets.embed(sets, divergence=divergence), sets, {"small": range(8)})
    assert result.drawn_overlap[3, 0] > 0.7
    assert result.drawn_overlap[3, 1] < 0.3


def test_duplicates_share_a_gaussian_and_a_disjoint_set_is_isolated(embedding):
    result = hd.sets.place(
        embedding, SETS, {"copy": SETS["b"], "x": range(200, 230), "y": NEW_SETS["new"], "z": NEW_SETS["new"]}
    )
    np.testing.assert_array_equal(result.means[[4, 7]], result.means[[1, 6]])
    assert result.isolated.tolist() == [False] * 5 + [True, False, False]
    assert np.delete(result.drawn_overlap[5], 5).max() < 0.25


def test_sets_are_matched_by_name_and_unnamed_sets_get_the_next_index(embedding):
    result = hd.sets.place(embedding, dict(reversed(SETS.items())), [NEW_SETS["new"]])
    assert result.names == [*SETS, 4]
    np.testing.assert_allclose(result.means, hd.sets.place(embedding, SETS, NEW_SETS).means)


def test_weights_determine_volumes_and_must_match_the_embedding():
    weights = {k: 1 + k % 3 for k in range(130)}
    original = hd.sets.embed(SETS, weights=weights)
    result = hd.sets.place(original, SETS, NEW_SETS, weights=weights)
    assert result.stds[4].prod() == pytest.approx(sum(weights[k] for k in NEW_SETS["new"]))
    with pytest.raises(ValueError, match="same sets and weights"):
        hd.sets.place(original, SETS, NEW_SETS)


@pytest.mark.parametrize(
    ("sets", "new", "message"),
    [
        ({"a": SETS["a"]}, NEW_SETS, "is missing 'b'"),
        (SETS | NEW_SETS, {}, "does not contain 'new'"),
        (SETS, {"a": [1]}, "already contains"),
        (SETS | {"d": range(50)}, NEW_SETS, "differ from those in embedding"),
        (SETS, {"new": []}, "'new' is empty"),
    ],
)
def test_invalid_sets_are_rejected(embedding, sets, new, message):
    with pytest.raises(ValueError, match=message):
        hd.sets.place(embedding, sets, new)
