"""Centroids of two Gaussians, which represent the union and the intersection of their sets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Gaussian(NamedTuple):
    """A normal distribution with diagonal covariance."""

    mean: np.ndarray
    """The mean on each axis."""
    std: np.ndarray
    """The standard deviation on each axis."""


def _stack_moments(p: tuple[ArrayLike, ArrayLike], q: tuple[ArrayLike, ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    values = np.array(np.broadcast_arrays(*p, *q), float)
    means = values[::2]
    stds = values[1::2]
    if len(values) != 4 or not np.isfinite(values).all() or (stds <= 0).any():
        raise ValueError("p and q must each be a pair (mean, std) of finite numbers, with std above 0.")
    return means, stds**2


def m_centroid(p: tuple[ArrayLike, ArrayLike], q: tuple[ArrayLike, ArrayLike]) -> Gaussian:
    r"""Average the moments of Gaussians `p` and `q`, each a pair `(mean, std)`. The result covers both, like a union.

    .. math:: \mu = \frac{\mu_p + \mu_q}{2}, \qquad
        \sigma^2 = \frac{\sigma_p^2 + \sigma_q^2}{2} + \frac{(\mu_p - \mu_q)^2}{4}

    Examples
    --------
    >>> hd.sets.m_centroid(([0], [3]), ([8], [3]))
    Gaussian(mean=array([4.]), std=array([5.]))
    """
    means, variances = _stack_moments(p, q)
    return Gaussian(means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0)))


def e_centroid(p: tuple[ArrayLike, ArrayLike], q: tuple[ArrayLike, ArrayLike]) -> Gaussian:
    r"""Average the natural parameters of Gaussians `p` and `q`. The result covers their overlap, like an intersection.

    .. math:: c \propto \sqrt{p\,q}

    Examples
    --------
    >>> hd.sets.e_centroid(([0], [3]), ([8], [3]))
    Gaussian(mean=array([4.]), std=array([3.]))
    """
    means, variances = _stack_moments(p, q)
    precision = (1 / variances).mean(axis=0)
    return Gaussian((means / variances).mean(axis=0) / precision, precision**-0.5)
