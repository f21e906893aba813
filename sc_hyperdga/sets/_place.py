"""Out-of-sample placement of new sets in an existing embedding."""

from typing import Any, NamedTuple

import numpy as np

from .._arguments import Seed, check_rng
from .._compile import jit_kernel
from .._docs import expand_shared_parameters
from .._parallel import limit_blas_threads, track_progress
from ._divergences import _D_DELTA_SQUARE, _D_RHO, _DELTA_SQUARE, Gaussians, PairSums, compute_divergence
from ._embed import EmbeddingOptions, SetEmbedding, build_embedding
from ._family import Family
from ._fit import compute_overlap_weight, make_gaussians
from ._input import Weights, read_family
from ._overlaps import compute_overlap_penalty, compute_true_overlaps
from ._tables import Sets, list_named_sets

_TRIAL_COUNT = 32
"""More trial positions miss fewer minima, but each costs a comparison with every set."""
_UNIFORM_TRIAL_COUNT = 8
"""The number of trials sampled uniformly from the padded bounding box of the means. The others are sampled near sets
that the new set overlaps."""
_TRIAL_DISTANCE_RANGE = 0.1, 2.0
"""The range of a trial's distance from an overlapping set, in joint standard deviations: from nested to tangent."""
_MAX_ITERATIONS = 30
_TOLERANCE = 1e-4
"""More L-BFGS iterations and a lower tolerance refine the best trial further."""


class _PlacementProblem(NamedTuple):
    """The target divergences and overlap fractions. In all arrays, the embedded sets precede the new sets."""

    target: np.ndarray
    fractions: np.ndarray
    volumes: np.ndarray
    overlap_weight: float
    options: EmbeddingOptions


class _FixedSums(NamedTuple):
    """The `PairSums` values of the pairs that are constant while one Gaussian is optimised."""

    dot: float
    half_square: float


@jit_kernel
def _compute_single_set_sums(g: Gaussians, is_js: bool, target: np.ndarray, i: int) -> PairSums:
    """Sum over the pairs that include Gaussian `i`. The gradients are with respect to its mean and its log stds."""
    n, d = g.means.shape
    axis_terms = np.empty((d, 3))
    derivatives = np.empty((d, 3))
    dot = 0.0
    half_square = 0.0
    gradients = np.zeros((2, 2, d))  # of `dot`, then of `half_square`
    multiplicity = 2 if is_js else 1  # a symmetric divergence is computed in one direction and counts twice
    for j in range(n):
        for direction in range(1 if is_js else 2):
            p, q = (j, i) if direction else (i, j)
            value, has_derivatives = compute_divergence(g, is_js, p, q, axis_terms, derivatives)
            dot += multiplicity * target[p, q] * value
            half_square += multiplicity * value * value / 2
            if has_derivatives:
                for k in range(d):
                    d_delta_square = derivatives[k, _D_DELTA_SQUARE]
                    d_rho = derivatives[k, _D_RHO] if direction else -derivatives[k, _D_RHO]
                    d_mean = 2 * d_delta_square * (g.means[i, k] - g.means[j, k]) / (g.stds[i, k] * g.stds[j, k])
                    for sum_index in range(2):
                        factor = multiplicity * (value if sum_index else target[p, q])
                        gradients[sum_index, 0, k] += factor * d_mean
                        gradients[sum_index, 1, k] += factor * (d_rho - d_delta_square * axis_terms[k, _DELTA_SQUARE])
    return PairSums(dot, half_square, gradients[0], gradients[1])


class _SingleSetObjective:
    """The objective of the family as a function of the `parameters` of Gaussian `index`: its mean and its log stds."""

    def __init__(self, problem: _PlacementProblem, gaussians: Gaussians, index: int, fixed_sums: _FixedSums) -> None:
        n = len(gaussians.means)
        self._problem = problem
        self._gaussians = gaussians
        self._index = index
        self._fixed_sums = fixed_sums
        # Subtract the error of the fixed pairs, so that the L-BFGS tolerance is relative to the variable part.
        target_square_sum = np.square(problem.target[index, :n]).sum() + np.square(problem.target[:n, index]).sum()
        self._offset = target_square_sum + (
            fixed_sums.dot**2 / (2 * fixed_sums.half_square) if fixed_sums.half_square else 0
        )

    def set_parameters(self, parameters: np.ndarray) -> PairSums:
        """Write `parameters` to the Gaussian, and return the sums over the pairs that include it."""
        self._gaussians.means[self._index] = parameters[0]
        self._gaussians.log_stds[self._index] = parameters[1]
        self._gaussians.stds[self._index] = np.exp(parameters[1])
        return _compute_single_set_sums(
            self._gaussians, self._problem.options.divergence == "js", self._problem.target, self._index
        )

    def compute_divergence_error(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the squared error of the divergences at the optimal factor, and its gradient."""
        sums = self.set_parameters(parameters)
        dot = self._fixed_sums.dot + sums.dot
        half_square = self._fixed_sums.half_square + sums.half_square
        # With an unconstrained factor, a single pair would have zero error at any distance.
        a = dot / (2 * half_square) if self._fixed_sums.half_square else 1
        return (
            self._offset + 2 * a * (a * half_square - dot),
            2 * a * (a * sums.half_square_gradient - sums.dot_gradient),
        )

    def compute_total_error(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the divergence error plus, if `keep_overlaps` is set, the overlap penalty, and the gradient."""
        error, gradient = self.compute_divergence_error(parameters)
        if self._problem.options.keep_overlaps:
            volumes = self._problem.volumes[: len(self._gaussians.means)]
            penalty = compute_overlap_penalty(
                self._gaussians.means, self._gaussians.stds, volumes, self._problem.fractions, np.array([self._index])
            )
            error += self._problem.overlap_weight * penalty.value
            gradient += self._problem.overlap_weight * penalty.gradient[:, self._index]
        return error, gradient


def _sample_trials(problem: _PlacementProblem, gaussians: Gaussians, i: int, rng: np.random.Generator) -> np.ndarray:
    """Sample means and log stds for Gaussian `i`. Each trial has a partner's stds, scaled to the volume of set `i`."""
    n, d = gaussians.means.shape
    other_indices = np.delete(np.arange(n), i)
    ratios = problem.volumes[i] / problem.volumes[other_indices]
    weights = problem.fractions[i, other_indices] * np.sqrt(np.minimum(ratios, 1 / ratios)) + 1e-9
    partners = rng.choice(other_indices, _TRIAL_COUNT, p=weights / weights.sum())
    log_stds = gaussians.log_stds[partners] + np.log(problem.volumes[i] / problem.volumes[partners])[:, None] / d
    joint_stds = np.hypot(gaussians.stds[partners], np.exp(log_stds))
    directions = rng.normal(size=(_TRIAL_COUNT, d))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    means = gaussians.means[partners] + directions * joint_stds * rng.uniform(*_TRIAL_DISTANCE_RANGE, (_TRIAL_COUNT, 1))
    margin = 3 * joint_stds[:_UNIFORM_TRIAL_COUNT]
    means[:_UNIFORM_TRIAL_COUNT] = rng.uniform(
        gaussians.means[other_indices].min(axis=0) - margin, gaussians.means[other_indices].max(axis=0) + margin
    )
    return np.stack([means, log_stds], axis=1)


def _find_best_trial(objective: _SingleSetObjective, trials: np.ndarray) -> np.ndarray:
    """Return the trial with the minimum total error.

    The divergence error is a lower bound on it, so most trials need no evaluation of the overlap penalty.
    """
    lower_bounds = np.array([objective.compute_divergence_error(trial)[0] for trial in trials])
    errors = np.full(len(trials), np.inf)
    for k in np.argsort(lower_bounds):
        if lower_bounds[k] < errors.min():
            errors[k] = objective.compute_total_error(trials[k])[0]
    return trials[errors.argmin()]


def _minimize_lbfgs(objective: _SingleSetObjective, start: np.ndarray, *, fit_stds: bool) -> np.ndarray:
    """Run L-BFGS from `start`, with the mean in units of its stds. The stds are constant unless `fit_stds` is set."""
    from scipy.optimize import minimize

    scale = np.array([np.exp(start[1]), np.full_like(start[1], fit_stds)])

    def to_parameters(step: np.ndarray) -> np.ndarray:
        return start + step.reshape(scale.shape).clip(-50, 50) * scale

    def compute_objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        error, gradient = objective.compute_total_error(to_parameters(step))
        return error, (gradient * scale).ravel()

    options = {"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE}
    return to_parameters(
        minimize(compute_objective, np.zeros(scale.size), jac=True, method="L-BFGS-B", options=options).x
    )


def _place_gaussians(
    problem: _PlacementProblem, gaussians: Gaussians, n_fixed: int, fixed_sums: _FixedSums, rng: np.random.Generator
) -> None:
    """Fit the Gaussians from index `n_fixed` onwards, sequentially and in place.

    A second pass refits all of them but the last, to account for those that were added later.
    """
    new_indices = range(n_fixed, len(gaussians.means))
    schedule = [(i, False) for i in new_indices] + [(i, True) for i in new_indices[:-1]]
    for i, is_second_pass in track_progress(schedule, len(schedule), "IGSE"):
        placed = gaussians if is_second_pass else Gaussians(*(array[: i + 1] for array in gaussians))
        trials = _sample_trials(problem, placed, i, rng)
        if is_second_pass:
            trials[0] = gaussians.means[i], gaussians.log_stds[i]
            sums = _compute_single_set_sums(gaussians, problem.options.divergence == "js", problem.target, i)
            fixed_sums = _FixedSums(fixed_sums.dot - sums.dot, fixed_sums.half_square - sums.half_square)
        objective = _SingleSetObjective(problem, placed, i, fixed_sums)
        sums = objective.set_parameters(
            _minimize_lbfgs(objective, _find_best_trial(objective, trials), fit_stds=problem.options.scale == "free")
        )
        fixed_sums = _FixedSums(fixed_sums.dot + sums.dot, fixed_sums.half_square + sums.half_square)


def _read_sets_by_name(argument: str, sets: Sets, first_index: int) -> dict[Any, Any]:
    items = list_named_sets(sets, argument, first_index)
    sets_by_name = dict(items)
    if len(sets_by_name) < len(items):
        raise ValueError(f"{argument} contains a duplicate name. Give each set a unique name.")
    return sets_by_name


def _merge_sets(embedding: SetEmbedding, sets: Sets, new: Sets) -> dict[Any, Any]:
    """Return `sets` in the order of `embedding.names`, followed by `new`. Raise `ValueError` if the names conflict."""
    old_sets = _read_sets_by_name("sets", sets, 0)
    new_sets = _read_sets_by_name("new", new, len(embedding.names))
    if missing := [name for name in embedding.names if name not in old_sets]:
        raise ValueError(f"sets is missing {missing[0]!r}. Pass every set in embedding.names.")
    embedded_names = set(embedding.names)
    if extra := [name for name in old_sets if name not in embedded_names]:
        raise ValueError(f"embedding does not contain {extra[0]!r}. Move it from sets to new.")
    if duplicates := [name for name in new_sets if name in embedded_names]:
        raise ValueError(f"embedding already contains a set named {duplicates[0]!r}. Rename it in new.")
    return {name: old_sets[name] for name in embedding.names} | new_sets


def _check_sets_unchanged(embedding: SetEmbedding, family: Family, fractions: np.ndarray) -> None:
    n = len(embedding.names)
    is_changed = ~np.isclose(family.volumes[:n], embedding.volumes, atol=0)
    if not is_changed.any():
        is_changed = ~np.isclose(fractions[:n, :n], embedding.true_overlap).all(axis=1)
    if is_changed.any():
        raise ValueError(
            f"The size or the overlaps of set {embedding.names[is_changed.argmax()]!r} differ from those in embedding. "
            "Pass the same sets and weights as to sets.embed."
        )


@expand_shared_parameters
def place(
    embedding: SetEmbedding,
    sets: Sets,
    new: Sets,
    *,
    weights: Weights | None = None,
    rng: Seed = 0,
) -> SetEmbedding:
    """Add the sets `new` to `embedding`, keeping its Gaussians fixed.

    Each new Gaussian minimises the objective of :func:`embed` against the others, with the embedding's
    `divergence`, `scale` and `keep_overlaps`. This replaces the DeepSets network that Sun and Nielsen (2019) propose
    for mapping sets to Gaussians. A network must be trained, on many sets or on features of their elements, and only
    approximates the minimum that a search over one Gaussian's few parameters finds directly.

    Parameters
    ----------
    embedding
        The result of :func:`embed` or of this function.
    sets
        All the sets in `embedding`, which does not store their elements.
    new
        The sets to add, which may contain new elements. The sets of a list are numbered from `len(embedding.names)`.
    weights
        The mass of each element, as passed to :func:`embed`, and of each new element.
    {rng}

    Returns
    -------
    An embedding of `sets` followed by `new`. Its matrices, `stress` and `overlap_error` cover both. Kullback-Leibler is
    damped on the atoms of the combined family, so `new` can change the `set_divergence` between existing sets.

    Examples
    --------
    >>> sets = {"large": range(9), "small": range(4), "other": range(7, 11)}
    >>> embedding = hd.sets.place(hd.sets.embed(sets), sets, {"new": range(5, 9)})
    >>> embedding.names
    ['large', 'small', 'other', 'new']
    """
    if not isinstance(embedding, SetEmbedding):
        raise TypeError(f"embedding must be a SetEmbedding from sets.embed, not a {type(embedding).__name__}.")
    generator = np.random.default_rng(check_rng(rng))
    names, family = read_family(_merge_sets(embedding, sets, new), 0, weights)
    fractions = compute_true_overlaps(family)
    _check_sets_unchanged(embedding, family, fractions)
    n_old, d = embedding.means.shape
    options = EmbeddingOptions(
        divergence=embedding.divergence,
        n_components=d,
        scale=embedding.scale,
        n_augment=embedding.n_augment,
        keep_overlaps=embedding.keep_overlaps,
    )
    target = family.compute_jensen_shannon() if options.divergence == "js" else family.compute_damped_kl()

    # Identical sets share a Gaussian. Distinct sets are indexed by first occurrence, so embedded sets come first.
    distinct, distinct_index = family.deduplicate_sets()
    target[distinct_index[:, None] == distinct_index] = 0
    first_index = np.unique(distinct_index, return_index=True)[1]
    fixed_index = first_index[first_index < n_old]
    distinct_pairs = np.ix_(first_index, first_index)
    values = embedding.igse[np.ix_(fixed_index, fixed_index)]
    fixed_sums = _FixedSums(
        float(np.vdot(target[np.ix_(fixed_index, fixed_index)], values)), np.square(values).sum() / 2
    )
    problem = _PlacementProblem(
        target[distinct_pairs],
        fractions[distinct_pairs],
        distinct.volumes,
        compute_overlap_weight(target[distinct_pairs], len(first_index)),
        options,
    )

    padding = (0, len(first_index) - len(fixed_index)), (0, 0)
    distinct_gaussians = make_gaussians(
        np.pad(embedding.means[fixed_index], padding), np.pad(np.log(embedding.stds[fixed_index]), padding)
    )
    # exp(log(x)) may differ from x in its last digit.
    distinct_gaussians.stds[: len(fixed_index)] = embedding.stds[fixed_index]
    with limit_blas_threads():
        _place_gaussians(problem, distinct_gaussians, len(fixed_index), fixed_sums, generator)
    gaussians = Gaussians(*(array[distinct_index] for array in distinct_gaussians))
    return build_embedding(names, family, gaussians, target, options, embedding.n_augment)
