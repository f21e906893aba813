"""Embedding of a family of sets as Gaussians."""

from typing import Any, Literal, NamedTuple

import numpy as np

from .._arguments import Seed, check_choice, check_integer, check_rng
from .._docs import expand_shared_parameters
from .._parallel import limit_blas_threads, resolve_n_jobs
from ..geometry._points import MAX_DIMENSIONS
from ._centroids import Gaussian
from ._divergences import Gaussians, compute_divergence_matrix
from ._family import Family
from ._fit import FitProblem, OverlapTarget, fit_gaussians, make_gaussians, rotate_to_principal_axes
from ._input import Weights, read_family
from ._layout import InitialLayout
from ._overlaps import compute_drawn_overlaps, compute_true_overlaps
from ._tables import Sets

_MAX_SETS_TO_AUGMENT = 8
_DEFAULT_AUGMENT_COUNT = 40
"""The default `n_augment` for 3 to `_MAX_SETS_TO_AUGMENT` distinct sets. Derived sets stabilise the embedding, but slow
the fit: see benchmarks/igse.py."""

Divergence = Literal["js", "kl"]
Scale = Literal["volume", "free"]


class SetEmbedding(NamedTuple):
    """One Gaussian per set of a family. Arrays have one row per entry of `names`."""

    names: list[Any]
    """The names of the sets."""
    means: np.ndarray
    """The means, with one column per axis."""
    stds: np.ndarray
    """The standard deviations, with one column per axis."""
    volumes: np.ndarray
    """The sizes of the sets."""
    isolated: np.ndarray
    """Whether each set is disjoint from all others, so that its position is arbitrary."""
    igse: np.ndarray
    """Entry (i, j) is the divergence of Gaussian i from Gaussian j."""
    set_divergence: np.ndarray
    """Entry (i, j) is the divergence of set i from set j."""
    stress: float
    """1 - cos² of the angle between `igse` and `set_divergence`, which is 0 if they are proportional."""
    n_augment: int
    """The number of derived sets included in the fit."""
    n_shared: np.ndarray
    """The number of elements in the intersection of each pair of sets, or with `weights` their total mass."""
    true_overlap: np.ndarray
    """For each pair of sets, the fraction of the smaller set that lies in the larger."""
    drawn_overlap: np.ndarray
    """The equivalent of `true_overlap` for the ellipses at two standard deviations on the first two axes."""
    overlap_error: float
    """The mean absolute difference between `drawn_overlap` and `true_overlap`, over the pairs of sets."""
    divergence: Divergence
    """The `divergence` argument of the fit."""
    scale: Scale
    """The `scale` argument of the fit."""
    keep_overlaps: bool
    """The `keep_overlaps` argument of the fit."""

    def gaussian(self, name: Any) -> Gaussian:
        """Return the Gaussian of the set `name`."""
        row = {name: row for row, name in enumerate(self.names)}[name]
        return Gaussian(self.means[row], self.stds[row])


class EmbeddingOptions(NamedTuple):
    """The arguments of `embed` that define the model and the objective."""

    divergence: Divergence
    n_components: int
    scale: Scale
    n_augment: int | None
    keep_overlaps: bool = True


def check_options(options: EmbeddingOptions) -> None:
    """Raise `ValueError` or `TypeError` if `divergence`, `scale`, `n_components` or `keep_overlaps` is invalid."""
    check_choice("divergence", options.divergence, ("js", "kl"))
    check_choice("scale", options.scale, ("volume", "free"))
    check_integer("n_components", options.n_components, 1, MAX_DIMENSIONS)
    if not isinstance(options.keep_overlaps, bool | np.bool_):
        raise TypeError(f"keep_overlaps must be True or False, not {options.keep_overlaps!r}.")


def _compute_stress(target: np.ndarray, values: np.ndarray) -> float:
    norm_product = np.square(target).sum() * np.square(values).sum()
    if not norm_product:
        return float(target.any())
    return max(0.0, float(1 - np.vdot(target, values) ** 2 / norm_product))


def _fit_family(
    family: Family, input_family: Family, options: EmbeddingOptions, rng: np.random.Generator, n_jobs: int | None
) -> tuple[np.ndarray, Gaussians]:
    """Return the divergences between the distinct sets of `family`, and the Gaussians fitted to them.

    `family` consists of the sets of `input_family`, followed by the derived sets.
    """
    is_js = options.divergence == "js"
    jensen_shannon = family.compute_jensen_shannon()
    target = jensen_shannon if is_js else family.compute_damped_kl()
    np.fill_diagonal(target, 0)
    d = options.n_components
    log_stds = np.repeat(np.log(family.volumes)[:, None] / d, d, axis=1)
    if not target.any():
        return target, make_gaussians(np.zeros_like(log_stds), log_stds)
    # With an unconstrained factor, two sets would have zero error at any distance.
    problem = FitProblem(
        target, is_js, log_stds, factor_range=(1, 1) if len(input_family.volumes) == 2 else (0, np.inf)
    )
    if options.keep_overlaps:
        problem = problem._replace(overlaps=OverlapTarget(compute_true_overlaps(input_family), input_family.volumes))
    layout = InitialLayout(jensen_shannon, np.exp(log_stds))
    with limit_blas_threads():
        return target, fit_gaussians(problem, layout, fit_stds=options.scale == "free", rng=rng, n_jobs=n_jobs)


def build_embedding(
    names: list[Any],
    family: Family,
    gaussians: Gaussians,
    target: np.ndarray,
    options: EmbeddingOptions,
    n_augment: int,
) -> SetEmbedding:
    """Build the `SetEmbedding` of `gaussians`, with its error metrics. `target` holds the divergences of the sets."""
    values = compute_divergence_matrix(gaussians, is_js=options.divergence == "js")
    unique_index = np.unique(np.c_[gaussians.means, gaussians.stds], axis=0, return_inverse=True)[1]
    values[unique_index[:, None] == unique_index] = 0
    true_overlap = compute_true_overlaps(family)
    drawn_overlap = compute_drawn_overlaps(gaussians.means, gaussians.stds, family.volumes)
    return SetEmbedding(
        names=names,
        means=gaussians.means,
        stds=gaussians.stds,
        volumes=family.volumes,
        isolated=np.count_nonzero(family.intersection_sizes, axis=1) == 1,
        igse=values,
        set_divergence=target,
        stress=_compute_stress(target, values),
        n_augment=n_augment,
        n_shared=family.shared_volumes,
        true_overlap=true_overlap,
        drawn_overlap=drawn_overlap,
        overlap_error=float(np.abs(drawn_overlap - true_overlap).sum() / (len(names) * (len(names) - 1))),
        divergence=options.divergence,
        scale=options.scale,
        keep_overlaps=bool(options.keep_overlaps),
    )


def embed_family(
    names: list[Any], family: Family, options: EmbeddingOptions, rng: Seed, n_jobs: int | None
) -> SetEmbedding:
    """Embed a validated `family`. Raise `ValueError` if its sets are pairwise disjoint."""
    if np.count_nonzero(family.intersection_sizes) == len(names):
        raise ValueError(
            "No two sets overlap, so IGSE has no overlaps to preserve. For groups of cells, raise hops= or pass "
            "several columns as groupby; otherwise, pass larger sets."
        )
    generator = np.random.default_rng(rng)
    distinct, distinct_index = family.deduplicate_sets()
    n_distinct = len(distinct.volumes)
    n_augment = options.n_augment
    if n_augment is None:
        n_augment = _DEFAULT_AUGMENT_COUNT if 2 < n_distinct <= _MAX_SETS_TO_AUGMENT else 0
    augmented = distinct.add_derived_sets(n_augment, generator)
    target, fitted = _fit_family(augmented, distinct, options, generator, n_jobs)

    # Drop the derived sets, and assign the same Gaussian to identical sets.
    means = fitted.means[:n_distinct] - fitted.means[:n_distinct].mean(axis=0)
    if options.scale == "volume":  # only isotropic Gaussians can be rotated
        n_rotated_axes = 2 if options.keep_overlaps else None  # overlaps were fitted on the first two axes
        means[:, :n_rotated_axes] = rotate_to_principal_axes(means[:, :n_rotated_axes])
    gaussians = make_gaussians(means[distinct_index], fitted.log_stds[distinct_index])
    return build_embedding(
        names,
        family,
        gaussians,
        target[np.ix_(distinct_index, distinct_index)],
        options,
        len(augmented.volumes) - n_distinct,
    )


@expand_shared_parameters
def embed(
    family: Sets,
    *,
    divergence: Divergence = "js",
    n_components: int = 2,
    scale: Scale = "volume",
    n_augment: int | None = None,
    keep_overlaps: bool = True,
    weights: Weights | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
) -> SetEmbedding:
    r"""Embed each set as a Gaussian whose entropy reflects its size, and whose divergences reflect its overlaps.

    This is the information-geometric set embedding of Sun and Nielsen (2019). With :math:`U_i` the uniform
    distribution on a set, it minimises over the Gaussians :math:`G_i` and a factor :math:`a`

    .. math:: \sum_{i \ne j} \big( D(U_i : U_j) - a\, D(G_i : G_j) \big)^2

    Parameters
    ----------
    family
        A mapping from names to sets, a list of sets, or a :ref:`table <set-tables>`. A set is any collection of
        hashable elements. Whitespace around a string is stripped, and duplicate, blank and missing elements are
        dropped.
    {divergence}
    n_components
        The dimension of the Gaussians.
    {scale}
    {n_augment}
    {keep_overlaps}
    {weights}
    {rng}
    {n_jobs}

    Examples
    --------
    >>> embedding = hd.sets.embed({"large": range(9), "small": range(4), "other": range(7, 11)})
    >>> embedding.stds
    array([[3., 3.],
           [2., 2.],
           [2., 2.]])
    """
    options = EmbeddingOptions(divergence, n_components, scale, n_augment, keep_overlaps)
    check_options(options)
    rng = check_rng(rng)
    resolve_n_jobs(n_jobs)
    names, validated_family = read_family(family, n_augment, weights)
    return embed_family(names, validated_family, options, rng, n_jobs)
