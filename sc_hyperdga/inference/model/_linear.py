"""The F test of a difference between the means of samples. In one dimension it is a t test."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import fdtrc

from .._permutations import Samples
from ._pvalues import ROUNDING_TOLERANCE, UNTESTED, PValueResult

_MOST_CORRECTION = 2
"""The sphericity is raised by at most this factor. More trusts that the means of small samples are normal."""


class ContrastFit(NamedTuple):
    """The least-squares regression of samples on a group indicator and nuisance factors."""

    contrast: np.ndarray
    """The weight of each sample in the estimated difference between the groups."""
    residual_maker: np.ndarray
    residual_df: int


def _indicators(labels: np.ndarray) -> np.ndarray:
    return (labels[:, None] == np.unique(labels)).astype(float)


def build_nuisance_basis(*nuisances: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of the indicator columns of `nuisances`, each of which has a label per sample."""
    return orth(np.hstack([_indicators(labels) for labels in nuisances]))


def fit_group_contrast(group_indicator: np.ndarray, *nuisances: np.ndarray) -> ContrastFit | None:
    """Regress on `group_indicator` and `nuisances`. Return `None` if the former is in the span of the latter."""
    if not len(group_indicator):
        return None
    basis = build_nuisance_basis(*nuisances)
    group_residual = group_indicator - basis @ (group_indicator @ basis)
    if group_residual @ group_residual < ROUNDING_TOLERANCE:
        return None
    contrast = group_residual / (group_residual @ group_residual)
    residual_maker = np.eye(len(group_indicator)) - basis @ basis.T - np.outer(group_residual, contrast)
    return ContrastFit(contrast, residual_maker, len(group_indicator) - basis.shape[1] - 1)


class _Difference(NamedTuple):
    value: np.ndarray
    covariance: np.ndarray
    noise: float
    """The part of the covariance's trace that is expected from the cells alone."""
    degrees: float


def _difference(
    contrast: np.ndarray,
    compared: np.ndarray,
    scatter: ContrastFit,
    scattered: np.ndarray,
    means: np.ndarray,
    noise: np.ndarray,
) -> _Difference:
    """Estimate a contrast of some samples, and its covariance from the scatter of some about a fit."""
    d = means.shape[1]
    residuals = scatter.residual_maker @ means[scattered]
    covariance = residuals.T @ residuals / scatter.residual_df * (contrast @ contrast)
    # If the contrast leans on smaller samples than the scatter does, it has more of the cells' own noise.
    own_noise = contrast**2 @ noise[compared]
    seen_noise = scatter.residual_maker.diagonal() @ noise[scattered] / scatter.residual_df * (contrast @ contrast)
    covariance += max(own_noise - seen_noise, 0) / d * np.eye(d)
    return _Difference(contrast @ means[compared], covariance, own_noise, scatter.residual_df)


def _sphericity(difference: _Difference) -> float:
    """Estimate in how many directions the samples vary.

    Greenhouse and Geisser's tr(S)² / tr(S²) cannot exceed the degrees of freedom, and Huynh and Feldt's correction of
    that is too liberal for real donors. So only the cells' noise is corrected for, which whitening made round.
    """
    variance = difference.covariance.trace()
    if not variance > 0:
        return 1
    concentration = np.square(difference.covariance / variance).sum()
    by_chance = (min(difference.noise, variance) / variance) ** 2 / difference.degrees
    return 1 / max(concentration - by_chance, concentration / _MOST_CORRECTION, 1 / len(difference.value))


def _paired_difference(
    samples: Samples, is_paired: np.ndarray, means: np.ndarray, noise: np.ndarray
) -> _Difference | None:
    fit = fit_group_contrast(
        samples.group_indicator[is_paired], samples.block_code[is_paired], samples.replicate[is_paired]
    )
    if fit is None or not fit.residual_df:
        return None
    return _difference(fit.contrast, is_paired, fit, is_paired, means, noise)


def _unpaired_difference(
    samples: Samples, is_paired: np.ndarray, means: np.ndarray, noise: np.ndarray
) -> _Difference | None:
    """Only this difference varies with the donors. All samples show by how much, but a pair counts as one."""
    fit = fit_group_contrast(samples.group_indicator[~is_paired], samples.block_code[~is_paired])
    scatter = fit_group_contrast(samples.group_indicator, samples.block_code)
    n_pairs = int(is_paired.sum()) // 2
    if fit is None or scatter is None or scatter.residual_df <= n_pairs:
        return None
    difference = _difference(fit.contrast, ~is_paired, scatter, np.ones(len(samples), bool), means, noise)
    return difference._replace(degrees=scatter.residual_df - n_pairs)


def compare_means(samples: Samples, values: np.ndarray) -> PValueResult:
    """Test whether the mean of some values, a row for each cell, differs between the two sides' samples.

    Paired and unpaired samples give an estimate each, which are pooled by their precisions, with Satterthwaite's
    degrees of freedom.
    """
    means = samples.compute_means(values)
    cell_variance = np.square(values - means[samples.sample_of_cell]).sum() / max(len(values) - len(samples), 1)
    is_paired = np.bincount(samples.replicate)[samples.replicate] == 2
    found = (
        part(samples, is_paired, means, cell_variance / samples.sizes)
        for part in (_paired_difference, _unpaired_difference)
    )
    differences = [difference for difference in found if difference is not None]
    if not differences:
        return UNTESTED
    least_variance = ROUNDING_TOLERANCE**2 * np.square(means).sum() + np.finfo(float).tiny
    variances = np.array([max(part.covariance.trace(), least_variance) for part in differences])
    weights = (variances.min() / variances) / (variances.min() / variances).sum()
    value = weights @ [part.value for part in differences]
    covariance = np.tensordot(weights**2, [part.covariance for part in differences], 1)
    variance = weights**2 @ variances
    degrees = 1 / (weights**2 @ [1 / part.degrees for part in differences])
    noise = weights**2 @ [part.noise for part in differences]
    sphericity = _sphericity(_Difference(value, covariance, noise, degrees))
    return PValueResult(float(fdtrc(sphericity, sphericity * degrees, np.square(value).sum() / variance)), 0.0)
