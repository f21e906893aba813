import json

import numpy as np
import pandas as pd
import pytest
from factories import FAMILIES, make_letter_sets
from scipy.integrate import trapezoid
from scipy.optimize import approx_fprime
from scipy.spatial.distance import jensenshannon
from scipy.stats import norm

import sc_hyperdga as hd
from sc_hyperdga.sets._divergences import compute_pair_sums
from sc_hyperdga.sets._fit import FitProblem, evaluate_objective, make_gaussians
from sc_hyperdga.sets._input import read_family
from sc_hyperdga.sets._overlaps import compute_overlap_penalty

BEST_STRESS = [(0.0073, 0.0587), (0.0056, 0.0498), (0, 0.2107), (0, 0.0266), (0, 0.0097)]


def get_off_diagonal(matrix):
    return matrix[~np.eye(len(matrix), dtype=bool)]


def make_intervals(n, seed=0):
    rng = np.random.default_rng(seed)
    return [range(start, start + rng.integers(5, 400)) for start in rng.integers(0, 600, n)]


@pytest.mark.parametrize("scale", ["volume", "free"])
@pytest.mark.parametrize("divergence", ["js", "kl"])
@pytest.mark.parametrize("family_index", range(5))
def test_published_families_attain_the_best_known_stress(family_index, divergence, scale):
    best_stress = 0.0013 if scale == "free" else BEST_STRESS[family_index][divergence == "kl"]
    for seed in range(10):
        result = hd.sets.embed(
            make_letter_sets(FAMILIES[family_index]),
            divergence=divergence,
            scale=scale,
            n_augment=0,
            keep_overlaps=False,
            rng=seed,
        )
        x, y = get_off_diagonal(result.igse), get_off_diagonal(result.set_divergence)
        assert result.stress == pytest.approx(1 - (x @ y) ** 2 / (x @ x) / (y @ y), abs=1e-12)
        assert result.stress <= best_stress + 0.002
        assert x.max() > 0.1  # the Gaussians have not converged to a single Gaussian


@pytest.mark.parametrize("d", [1, 2, 5])
def test_axioms_1_and_2_std_product_equals_volume_and_divergences_correlate(d):
    result = hd.sets.embed(make_intervals(12), n_components=d, keep_overlaps=False)
    np.testing.assert_allclose(result.stds.prod(axis=1), result.volumes)
    assert np.corrcoef(get_off_diagonal(result.igse), get_off_diagonal(result.set_divergence))[0, 1] > 0.95


def test_axiom_3_families_with_the_same_atoms_have_equal_divergences():
    def compute_max_difference(**options):
        first, second = (
            hd.sets.embed(make_letter_sets(words), keep_overlaps=False, **options).igse
            for words in ("AB BC A B C", "AB BC A B C AC ABC")
        )
        return np.abs(first - second[:5, :5]).max()

    assert compute_max_difference() < 0.01 < compute_max_difference(n_augment=0)


def test_chain_is_nested_and_cycle_is_evenly_spaced():
    chain = hd.sets.embed(make_letter_sets(FAMILIES[3]))
    assert (np.linalg.norm(np.diff(chain.means, axis=0), axis=1) < 2 * chain.stds[:-1, 0]).all()
    assert (np.diff(chain.stds[:, 0]) < 0).all()
    z = hd.sets.embed(make_letter_sets(FAMILIES[4])).means @ [1, 1j]
    np.testing.assert_allclose(np.abs(np.angle(z / np.roll(z, 1))), 2 * np.pi / 5, atol=0.15)


def test_set_divergences_equal_their_definitions():
    sets = make_intervals(7)
    membership = np.array([[x in s for x in set().union(*sets)] for s in sets])
    atoms, sizes = np.unique(membership, axis=1, return_counts=True)
    p = atoms * sizes / membership.sum(axis=1, keepdims=True)
    damping = 1e-3 * np.minimum(1, 100 * sizes / sizes.sum())
    kl = [[max(0, a[a > 0] @ np.log((a / (b + damping))[a > 0])) for b in p] for a in p]
    js = [[jensenshannon(a, b, base=2) ** 2 for b in p] for a in p]
    np.testing.assert_allclose(hd.sets.embed(sets, divergence="kl").set_divergence, kl, atol=1e-12)
    np.testing.assert_allclose(hd.sets.embed(sets).set_divergence, js, atol=1e-12)


@pytest.mark.parametrize("d", [1, 2, 6])
def test_gaussian_divergences_equal_monte_carlo_estimates(d):
    rng = np.random.default_rng(d)
    gaussians = make_gaussians(
        rng.normal(size=(8, d)) * 1.5 / d, rng.normal(size=(8, d)) * np.linspace(0, 3 / d, 8)[:, None]
    )
    x = gaussians.means[:, None] + gaussians.stds[:, None] * rng.normal(size=(150_000, d))
    log_p = np.array(
        [norm.logpdf(x, mean, std).sum(axis=-1) for mean, std in zip(gaussians.means, gaussians.stds, strict=True)]
    )
    log_ratio = log_p - log_p[range(8), range(8)]
    half_js = 1 - np.logaddexp(0, log_ratio).mean(axis=-1) / np.log(2)
    js, kl = np.zeros((2, 8, 8))
    compute_pair_sums(gaussians, True, js.copy(), js, 1, 0)
    compute_pair_sums(gaussians, False, kl.copy(), kl, 1, 0)
    np.testing.assert_allclose(js, (half_js + half_js.T) / 2, atol=0.005)
    np.testing.assert_allclose(kl, -log_ratio.mean(axis=-1).T, rtol=0.03, atol=0.01)


@pytest.mark.parametrize("factor_range", [(0, np.inf), (1, 1)])
@pytest.mark.parametrize("is_js", [True, False])
def test_gradients_equal_finite_differences(is_js, factor_range):
    x = np.random.default_rng(0).normal(size=2 * 6 * 3) / 2
    family = read_family(make_intervals(6), 0)[1]
    problem = FitProblem(
        family.compute_jensen_shannon() if is_js else family.compute_damped_kl(), is_js, None, factor_range
    )

    def evaluate_at(x):
        return evaluate_objective(problem, make_gaussians(*x.reshape(2, 6, 3)), 1)

    np.testing.assert_allclose(
        evaluate_at(x)[2].ravel(), approx_fprime(x, lambda x: evaluate_at(x)[0]), rtol=1e-4, atol=1e-4
    )


def test_divergence_of_two_sets_is_preserved():
    result = hd.sets.embed([range(10), range(5, 20)], keep_overlaps=False)
    np.testing.assert_allclose(result.igse, result.set_divergence, atol=1e-3)


@pytest.mark.parametrize("other_sets", [{}, {"c": [2, 3]}, {"c": [2, 3], "d": [3, 4, 5]}])
def test_identical_sets_get_the_same_gaussian(other_sets):
    result = hd.sets.embed({"a": [1, 2], **other_sets, "b": (2, 1, 1)}, scale="free")
    np.testing.assert_equal(result.gaussian("a"), result.gaussian("b"))
    assert result.igse[0, -1] == 0


def test_result_is_independent_of_element_order_padding_and_n_jobs():
    sets = {name: [f"gene{x}" for x in s] for name, s in enumerate(make_intervals(9))}
    padded = pd.DataFrame({name: pd.Series(s[::-1]) for name, s in sets.items()})
    np.testing.assert_equal(tuple(hd.sets.embed(padded, n_jobs=1)), tuple(hd.sets.embed(sets, n_jobs=3)))


def test_large_family_is_fitted_and_isolated_sets_are_flagged():
    result = hd.sets.embed([*make_intervals(220), ["alone"]])
    assert np.flatnonzero(result.isolated).tolist() == [220]
    assert result.stress < 0.02


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ({"a": [1], "b": []}, {}, "'b' is empty"),
        ({"a": [1]}, {}, "at least two"),
        ({"a": ["CD4"], "b": "CD4"}, {}, "'b' is a single str"),
        ({"a": [1], "b": np.array([True, False])}, {}, "mask of True and False"),
        ({"a": [1], "b": [[1]]}, {}, "hashable"),
        ({"a": [1], "b": [2]}, {}, "no overlaps to preserve"),
        ([[0, k] for k in range(3001)], {}, "limit of 3,000"),
        ([[0, k] for k in range(100)], {"n_augment": 2950}, "limit of 3,000"),
        ([[1], [1, 2]], {"divergence": "JS"}, "Did you mean 'js'"),
    ],
)
def test_invalid_input_is_rejected(family, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hd.sets.embed(family, **options)


def test_centroids_match_the_mixture_and_the_geometric_mean():
    x, p, q = np.linspace(-30, 30, 6001), (-1, 0.5), (3, 2)
    p_density, q_density = norm.pdf(x, *p), norm.pdf(x, *q)
    for centroid, density in (
        (hd.sets.m_centroid, p_density + q_density),
        (hd.sets.e_centroid, np.sqrt(p_density * q_density)),
    ):
        mean, second_moment = (trapezoid(x**k * density) / trapezoid(density) for k in (1, 2))
        np.testing.assert_allclose(centroid(p, q), (mean, np.sqrt(second_moment - mean**2)))


@pytest.mark.parametrize("std", [0, -1, np.inf, np.nan])
@pytest.mark.parametrize("centroid", [hd.sets.m_centroid, hd.sets.e_centroid])
def test_centroid_requires_positive_finite_stds(centroid, std):
    with pytest.raises(ValueError, match="std above 0"):
        centroid((0, 1), (0, std))


NESTED_SETS = [range(1000), range(400), range(400, 900), range(30), range(100, 300), range(500, 520), range(600, 800)]


def estimate_drawn_overlaps(embedding):
    """Estimate by Monte Carlo the fraction of the smaller set's ellipse that lies in the other, for each pair."""
    rng = np.random.default_rng(0)
    disk = np.sqrt(rng.random(20_000)) * np.exp(2j * np.pi * rng.random(20_000))
    points = embedding.means[:, None, :2] + 2 * embedding.stds[:, None, :2] * np.c_[disk.real, disk.imag]
    fractions = (
        np.square((points[:, None] - embedding.means[:, None, :2]) / embedding.stds[:, None, :2]).sum(axis=-1) < 4
    ).mean(-1)
    return np.where(embedding.volumes[:, None] < embedding.volumes, fractions, fractions.T)


@pytest.mark.parametrize("options", [{}, {"divergence": "kl"}, {"scale": "free"}, {"n_components": 3}])
def test_nested_sets_are_drawn_nested(options):
    expected = np.array([[len({*a} & {*b}) / min(len(a), len(b)) for b in NESTED_SETS] for a in NESTED_SETS])
    result = hd.sets.embed(NESTED_SETS, **options)
    drawn = estimate_drawn_overlaps(result)
    np.testing.assert_allclose(result.true_overlap, expected)
    np.testing.assert_allclose(get_off_diagonal(result.drawn_overlap)[:6], get_off_diagonal(drawn)[:6], atol=0.015)
    assert result.overlap_error == pytest.approx(get_off_diagonal(np.abs(drawn - expected)).mean(), abs=0.005)
    assert result.overlap_error < 0.08
    assert np.abs(drawn - expected).max() < 0.4


def test_interferon_overlaps_are_accurate_only_with_keep_overlaps(reference_data):
    family = json.loads((reference_data / "data" / "interferon_sets.json").read_text())
    result = hd.sets.embed(family)
    assert np.abs(estimate_drawn_overlaps(result) - result.true_overlap).max() < 0.2
    assert hd.sets.embed(family, keep_overlaps=False).overlap_error > 0.5


def test_overlap_penalty_preserves_an_accurate_fit():
    penalized, unpenalized = (
        hd.sets.embed(make_letter_sets(FAMILIES[4]), keep_overlaps=keep_overlaps) for keep_overlaps in (True, False)
    )
    np.testing.assert_allclose(penalized.igse, unpenalized.igse, atol=0.03)


@pytest.mark.parametrize("d", [1, 2, 3])
def test_penalty_gradient_equals_finite_differences(d):
    rng = np.random.default_rng(d)
    x, fractions = rng.normal(size=(2, 8, d)) * [[[2]], [[0.7]]], rng.random((8, 8))

    def compute_penalty(x):
        means, log_stds = x.reshape(2, 8, d)
        return compute_overlap_penalty(means, np.exp(log_stds), np.arange(8), (fractions + fractions.T) / 2)

    expected = approx_fprime(x.ravel(), lambda x: compute_penalty(x).value).reshape(2, 8, d)
    # In one dimension the std sets both radii, but the gradient includes only the first.
    n_compared = 1 if d == 1 else 2
    np.testing.assert_allclose(compute_penalty(x).gradient[:n_compared], expected[:n_compared], atol=1e-4)


def test_integer_weight_is_equivalent_to_an_element_count():
    weighted = hd.sets.embed([*map(list, ["ab", "bc", "abd"])], weights={"a": 1, "b": 3, "c": 2, "d": 1, "e": 9})
    repeated = hd.sets.embed([*map(list, ["a123", "12345", "a123d"])])
    for name in "volumes", "n_shared", "set_divergence":
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name))
    assert weighted.n_shared.tolist() == [[4, 3, 4], [3, 5, 3], [4, 3, 5]]
    with pytest.raises(KeyError, match="no mass for 2"):
        hd.sets.embed([[1], [1, 2]], weights={1: 1})
    with pytest.raises(ValueError, match="2 has 0"):
        hd.sets.embed([[1], [1, 2]], weights={1: 1, 2: 0})
