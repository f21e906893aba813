"""Optimisation of Gaussians whose divergences are proportional to a target matrix."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._compile import jit_kernel
from .._parallel import map_in_threads, track_progress
from ._divergences import Gaussians, PairSums, compute_divergence, compute_pair_sums
from ._layout import InitialLayout
from ._overlaps import compute_drawn_overlaps, compute_overlap_penalty

_LARGE_FAMILY_THRESHOLD = 200
"""Above this number of sets there is one start and no annealing, and threads parallelise each gradient instead."""
_GRADIENT_CHUNK_COUNT = 8
"""More chunks use more threads, but each allocates a gradient. A fixed count keeps sums independent of `n_jobs`."""
_START_BUDGET = 240
_START_COUNT_RANGE = 2, 8
"""Bounds on the number of starts, `_START_BUDGET // n_sets`. More starts escape more local minima, but each costs a
full optimisation."""
_SWEEPS_PER_SET = 20
_MAX_PAIR_EVALUATIONS = 4_000_000
"""Upper bound on the cost of annealing, `n_sweeps * n_sets**2`. More sweeps find better layouts."""
_MAX_COARSE_ITERATIONS = 40
_MAX_ITERATIONS = 300
"""L-BFGS iteration limits. The coarse limit applies before annealing, which would discard a precise solution."""
_JUMP_FRACTION = 0.4
"""The fraction of proposals that jump to another set. Jumps reorder sets, but are rejected more often than jitter."""
_JUMP_SCALE = 1.3
_JITTER_SCALE = 0.7
"""Proposal scales, in standard deviations. Larger scales explore more, but lower the acceptance rate."""
_TEMPERATURE_RANGE = 0.6, 0.03
"""Initial and final temperature, in units of the error per set. Higher values reduce the dependence on the start."""
_L2_PENALTY_FRACTION = 0.03
"""The L2 penalty on the means, as a fraction of the error. Higher values give a more compact layout and a worse fit."""
_MAX_JS_FACTOR_GROWTH = 2.5
_MAX_KL_FACTOR_GROWTH = 25
"""Maximum relative growth of the factor when the stds are fitted. Higher values lower the error, but make the Gaussians
more similar."""
_OVERLAP_WEIGHT = 30
"""The weight of a squared overlap error, in units of the target's sum of squares per pair of input sets."""
_OVERLAP_TOLERANCE = 0.12
"""The unpenalised fit is returned if none of its overlap errors exceeds this value."""
_MAX_OVERLAP_ITERATIONS = 80
"""L-BFGS iteration limit for refining the overlaps of a large family, and for each overlap-only start. Higher values
give more accurate overlaps, but take longer."""
_OVERLAP_START_BUDGET = 300
_OVERLAP_START_COUNT_RANGE = 1, 24
"""Bounds on the number of overlap-only starts, `_OVERLAP_START_BUDGET // n_sets`. They are cheap, and more of them
escape more local minima."""


class OverlapTarget(NamedTuple):
    """The true overlap fractions and the volumes of the input sets, which precede the derived sets."""

    fractions: np.ndarray
    volumes: np.ndarray


class FitProblem(NamedTuple):
    """The target divergences, and the log stds determined by the volumes of the sets."""

    target: np.ndarray
    is_js: bool
    log_stds: np.ndarray
    factor_range: tuple[float, float]
    """The bounds of the factor that multiplies the divergences of the Gaussians."""
    overlaps: OverlapTarget | None = None


class FitResult(NamedTuple):
    """Fitted Gaussians, with their sum of squared errors (including any overlap penalty) at `factor`."""

    error: float
    factor: float
    gaussians: Gaussians


class Evaluation(NamedTuple):
    """The objective and its gradient at the optimal factor."""

    shifted_error: float
    """The sum of squared errors, including any overlap penalty, minus the target's sum of squares."""
    factor: float
    gradient: np.ndarray
    """With respect to the means (index 0) and the log stds (index 1)."""


def make_gaussians(means: np.ndarray, log_stds: np.ndarray) -> Gaussians:
    """Copy `means` and `log_stds` into the C-contiguous arrays that the kernels require."""
    return Gaussians(np.array(means, order="C"), np.exp(log_stds, order="C"), np.array(log_stds, order="C"))


def compute_overlap_weight(target: np.ndarray, n_sets: int) -> float:
    """Return the weight that scales the overlap penalty to the squared divergences in `target`."""
    n_pairs = max(n_sets * (n_sets - 1) / 2, 1)
    return _OVERLAP_WEIGHT * float(np.vdot(target, target)) / n_pairs


def evaluate_objective(problem: FitProblem, gaussians: Gaussians, n_jobs: int | None) -> Evaluation:
    """Compute the error of `gaussians` and its gradient, at the optimal factor within `problem.factor_range`."""
    n_chunks = _GRADIENT_CHUNK_COUNT if len(problem.target) > _LARGE_FAMILY_THRESHOLD else 1
    compute_chunk = partial(compute_pair_sums, gaussians, problem.is_js, problem.target, np.empty((0, 0)), n_chunks)
    chunk_sums = map_in_threads(compute_chunk, range(n_chunks), n_jobs=n_jobs)
    sums = PairSums._make(np.sum(terms, axis=0) for terms in zip(*chunk_sums, strict=True))
    min_factor, max_factor = problem.factor_range
    a = min(max(sums.dot / (2 * sums.half_square + 1e-300), min_factor), max_factor)
    shifted_error = 2 * a * (a * sums.half_square - sums.dot)
    gradient = 2 * a * (a * sums.half_square_gradient - sums.dot_gradient)
    if problem.overlaps:
        fractions, volumes = problem.overlaps
        n = len(volumes)
        penalty = compute_overlap_penalty(gaussians.means[:n], gaussians.stds[:n], volumes, fractions)
        weight = compute_overlap_weight(problem.target, n)
        shifted_error += weight * penalty.value
        gradient[:, :n] += weight * penalty.gradient
    return Evaluation(shifted_error, a, gradient)


def _minimize_lbfgs(
    problem: FitProblem,
    means: np.ndarray,
    *,
    fit_stds: bool = False,
    l2_weight: float = 0,
    max_iterations: int = _MAX_ITERATIONS,
    n_jobs: int | None,
) -> FitResult:
    """Run L-BFGS from `means`, each in units of its stds. `l2_weight` multiplies the squared norms of the means."""
    from scipy.optimize import minimize

    mean_scale = np.exp(problem.log_stds)
    target_square_sum = np.square(problem.target).sum()

    n_fitted = 2 if fit_stds else 1  # the means, and the log stds if `fit_stds`

    def unpack_parameters(x: np.ndarray) -> Gaussians:
        x = x.reshape(-1, *means.shape)
        return make_gaussians(x[0] * mean_scale, x[1].clip(-50, 50) if fit_stds else problem.log_stds)

    def compute_objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        gaussians = unpack_parameters(x)
        shifted_error, _, gradient = evaluate_objective(problem, gaussians, n_jobs)
        gradient[0] = (gradient[0] + 2 * l2_weight * gaussians.means) * mean_scale
        return (
            target_square_sum + shifted_error + l2_weight * np.square(gaussians.means).sum(),
            gradient[:n_fitted].ravel(),
        )

    start = np.array([means / mean_scale, problem.log_stds][:n_fitted]).ravel()
    progress = iter(
        track_progress(range(max_iterations), max_iterations, "IGSE" if len(means) > _LARGE_FAMILY_THRESHOLD else None)
    )
    options = {"maxiter": max_iterations, "ftol": 1e-6}
    result = minimize(
        compute_objective, start, jac=True, method="L-BFGS-B", options=options, callback=lambda _: next(progress, 0)
    )
    gaussians = unpack_parameters(result.x)
    evaluation = evaluate_objective(problem, gaussians, n_jobs)
    return FitResult(target_square_sum + evaluation.shifted_error, evaluation.factor, gaussians)


@jit_kernel
def _run_metropolis(
    g: Gaussians,
    is_js: bool,
    target: np.ndarray,
    a: float,
    anchors: np.ndarray,
    offsets: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    """Update `g.means` in place, with one proposal per entry of `anchors`, cycling through the Gaussians.

    The proposed mean is that of Gaussian `anchors[move]` plus `offsets[move]`. It is rejected if it increases the error
    by more than `thresholds[move]`.
    """
    n, d = g.means.shape
    axis_terms = np.empty((d, 3))
    derivatives = np.empty((d, 3))
    errors = np.zeros((n, n))
    trial_errors = np.empty(n)
    previous_mean = np.empty(d)
    multiplicity = 2 if is_js else 1  # a symmetric divergence is computed in one direction and counts twice
    for move in range(len(anchors)):
        i = move % n
        budget = thresholds[move]
        for k in range(d):
            previous_mean[k] = g.means[i, k]
            g.means[i, k] = g.means[anchors[move], k] + offsets[move, k]
        for j in range(n):
            budget += errors[i, j]
        for j in range(n):
            trial_errors[j] = 0
            for direction in range(1 if is_js else 2):
                p, q = (j, i) if direction else (i, j)
                trial_errors[j] += (
                    multiplicity
                    * (target[p, q] - a * compute_divergence(g, is_js, p, q, axis_terms, derivatives)[0]) ** 2
                )
            budget -= trial_errors[j]
            if budget < 0:
                break
        if budget >= 0:
            for j in range(n):
                errors[i, j] = errors[j, i] = trial_errors[j]
        else:
            for k in range(d):
                g.means[i, k] = previous_mean[k]


def _anneal_means(
    problem: FitProblem, fit: FitResult, layout: InitialLayout, n_sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the means of `fit` after `n_sweeps` sweeps of simulated annealing.

    A proposal either jitters a mean or jumps near an overlapping set. Gradient descent cannot move a set past others.
    """
    gaussians = make_gaussians(fit.gaussians.means, fit.gaussians.log_stds)
    n, d = gaussians.means.shape
    moved_indices = np.tile(np.arange(n), n_sweeps)
    partners = layout.sample_partners(n_sweeps, rng)
    is_jump = rng.random(len(moved_indices)) < _JUMP_FRACTION
    move_scale = np.where(
        is_jump[:, None],
        _JUMP_SCALE * np.hypot(gaussians.stds[moved_indices], gaussians.stds[partners]),
        _JITTER_SCALE * gaussians.stds[moved_indices],
    )
    offsets = rng.normal(size=move_scale.shape) * move_scale * np.sqrt(2 / d)
    thresholds = rng.exponential(np.geomspace(*_TEMPERATURE_RANGE, len(moved_indices))) * max(fit.error, 0) / n
    # The first sweep only initialises the pairwise errors.
    is_jump[:n] = False
    offsets[:n] = 0
    thresholds[:n] = np.inf
    _run_metropolis(
        gaussians,
        problem.is_js,
        problem.target,
        fit.factor,
        np.where(is_jump, partners, moved_indices),
        offsets,
        thresholds,
    )
    return gaussians.means


def _fit_means(problem: FitProblem, layout: InitialLayout, rng: np.random.Generator, n_jobs: int | None) -> FitResult:
    """Fit the means from one random start: run L-BFGS, then, unless the family is large, annealing and L-BFGS again."""
    n = len(problem.target)
    start = layout.sample_means(rng)
    if n > _LARGE_FAMILY_THRESHOLD:
        return _minimize_lbfgs(problem, start, n_jobs=n_jobs)
    coarse = _minimize_lbfgs(problem, start, max_iterations=_MAX_COARSE_ITERATIONS, n_jobs=n_jobs)
    n_sweeps = min(_SWEEPS_PER_SET * n, _MAX_PAIR_EVALUATIONS // n**2)
    means = _anneal_means(problem, coarse, layout, n_sweeps, rng)
    means -= means.mean(axis=0)
    # The gradient between distant sets vanishes, so a weak L2 penalty keeps the layout compact.
    l2_weight = _L2_PENALTY_FRACTION * max(coarse.error, 0) / (np.square(coarse.gaussians.means).sum() + 1e-300)
    annealed = _minimize_lbfgs(problem, means, l2_weight=l2_weight, n_jobs=n_jobs)
    return min(coarse, annealed, key=lambda fit: fit.error)


def _refine_with_free_stds(problem: FitProblem, fit: FitResult, n_jobs: int | None) -> FitResult:
    """Continue from `fit`, optimising both means and stds.

    The factor is bounded, because otherwise all differences between the Gaussians could shrink to zero.
    """
    max_growth = _MAX_JS_FACTOR_GROWTH if problem.is_js else _MAX_KL_FACTOR_GROWTH
    bounded_problem = problem._replace(factor_range=(problem.factor_range[0], max_growth * max(fit.factor, 1)))
    return _minimize_lbfgs(bounded_problem, fit.gaussians.means, fit_stds=True, n_jobs=n_jobs)


def rotate_to_principal_axes(means: np.ndarray) -> np.ndarray:
    """Rotate the centred `means` so that the axes are in descending order of variance."""
    return means @ np.linalg.eigh(means.T @ means)[1][:, ::-1]


def _minimize_overlap_penalty(overlaps: OverlapTarget, stds: np.ndarray, start: np.ndarray) -> FitResult:
    """Fit the means of the input sets to `overlaps` only, ignoring the divergences."""
    from scipy.optimize import minimize

    def compute_objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = compute_overlap_penalty(
            x.reshape(stds.shape) * stds, stds, overlaps.volumes, overlaps.fractions
        )
        return value, (gradient[0] * stds).ravel()

    result = minimize(
        compute_objective,
        (start / stds).ravel(),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": _MAX_OVERLAP_ITERATIONS},
    )
    return FitResult(result.fun, 1, make_gaussians(result.x.reshape(stds.shape) * stds, np.log(stds)))


def _refine_overlaps(
    problem: FitProblem, overlaps: OverlapTarget, fit: FitResult, rng: np.random.Generator, n_jobs: int | None
) -> FitResult:
    """Minimise the penalised objective from `fit` and, unless the family is large, from the best overlap-only start."""
    n = len(overlaps.volumes)
    means = fit.gaussians.means
    stds = fit.gaussians.stds[:n]
    if n > _LARGE_FAMILY_THRESHOLD:
        return _minimize_lbfgs(problem, means, max_iterations=_MAX_OVERLAP_ITERATIONS, n_jobs=n_jobs)
    n_starts = int(np.clip(_OVERLAP_START_BUDGET // n, *_OVERLAP_START_COUNT_RANGE))
    starts = [means[:n] * rng.uniform() + rng.normal(0, stds) for _ in range(n_starts)]
    best_fit = min((_minimize_overlap_penalty(overlaps, stds, start) for start in starts), key=lambda fit: fit.error)
    overlap_start = np.vstack([best_fit.gaussians.means, means[n:]])
    fits = map_in_threads(
        lambda start: _minimize_lbfgs(problem, start, n_jobs=1), [means, overlap_start], n_jobs=n_jobs
    )
    return min(fits, key=lambda fit: fit.error)


def fit_gaussians(
    problem: FitProblem, layout: InitialLayout, *, fit_stds: bool, rng: np.random.Generator, n_jobs: int | None
) -> Gaussians:
    """Return the best fit of several random starts. Larger families get fewer starts, and annealing is capped."""
    n = len(problem.target)
    n_starts = int(np.clip(_START_BUDGET // n, *_START_COUNT_RANGE)) if n <= _LARGE_FAMILY_THRESHOLD else 1
    unpenalized = problem._replace(overlaps=None)

    def run_start(rng: np.random.Generator) -> tuple[FitResult, FitResult]:
        """Return the unpenalised fit, and the isotropic fit that initialised it."""
        fit = _fit_means(unpenalized, layout, rng, n_jobs)
        return _refine_with_free_stds(unpenalized, fit, n_jobs) if fit_stds else fit, fit

    generators = [np.random.default_rng(seed) for seed in rng.integers(2**63, size=n_starts)]
    fit, isotropic_fit = min(
        map_in_threads(run_start, generators, n_jobs=n_jobs, title="IGSE"), key=lambda fits: fits[0].error
    )
    if not problem.overlaps:
        return fit.gaussians
    fractions, volumes = problem.overlaps
    n_input = len(volumes)
    means = isotropic_fit.gaussians.means
    rotated = isotropic_fit.gaussians._replace(means=rotate_to_principal_axes(means - means[:n_input].mean(axis=0)))
    candidate = fit.gaussians if fit_stds else rotated
    if (
        np.abs(compute_drawn_overlaps(candidate.means[:n_input], candidate.stds[:n_input], volumes) - fractions).max()
        <= _OVERLAP_TOLERANCE
    ):
        return candidate
    fit = _refine_overlaps(problem, problem.overlaps, isotropic_fit._replace(gaussians=rotated), rng, n_jobs)
    return (_refine_with_free_stds(problem, fit, n_jobs) if fit_stds else fit).gaussians
