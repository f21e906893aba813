"""Validating latent coordinates, such as those of scVI or Harmony, that a query supplies for the reference's space."""

from typing import NamedTuple

import numpy as np
from anndata import AnnData

from .._data.source import Representation, read_dense_rows
from ..embedding import sample_cells
from .genes import match_genes
from .sampling import SAMPLE_SIZE, read_columns

_MIN_CELLS = 20
_MAX_PREDICTOR_GENES = 2000
_RIDGE_PENALTY = 0.1
"""The ridge penalty, relative to the mean squared norm of the reference's centred rows."""
_MIN_ROTATED_CORRELATION = 0.2
"""Below it, the genes predict the coordinates too poorly for a comparison."""
_MIN_ROTATED_CORRELATION_IF_DISPLACED = 0.55
"""A nonlinear model also rotates the axes within one population. Unlike a separate fit, it does not centre that."""
_MAX_CENTERED_OFFSET = 0.3
"""The distance between the two means, relative to the reference's root mean square radius."""
_MIN_CORRELATION_RATIO = 0.75
"""The ratio of the direct to the rotated correlation. It is about 1 for coordinates of one model."""


class Alignment(NamedTuple):
    """The mean correlation between the axes of two sets of coordinates, before and after the optimal rotation."""

    direct: float
    rotated: float


def _predict_latent(rows: np.ndarray, reference_rows: np.ndarray, reference_latent: np.ndarray) -> np.ndarray:
    """Predict the coordinates of `rows`, up to a shift, by ridge regression on the reference."""
    centered = reference_rows - reference_rows.mean(axis=0)
    gram = centered @ centered.T
    gram += np.eye(len(gram)) * (_RIDGE_PENALTY * gram.diagonal().mean() or 1)
    return rows @ (centered.T @ np.linalg.solve(gram, reference_latent - reference_latent.mean(axis=0)))


def _standardize_columns(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / values.std(axis=0).clip(np.finfo(float).tiny)


def _measure_alignment(predicted: np.ndarray, observed: np.ndarray) -> Alignment:
    """Fit the rotation on each half of the cells, and evaluate it on the other."""
    predicted, observed = _standardize_columns(predicted), _standardize_columns(observed)
    cross_covariances = [predicted[parity::2].T @ observed[parity::2] / observed.size for parity in (0, 1)]
    rotated = 0.0
    for training, validation in cross_covariances, cross_covariances[::-1]:
        left, _, right = np.linalg.svd(training)
        rotated += np.vdot(left @ right, validation)
    return Alignment(np.trace(cross_covariances[0] + cross_covariances[1]), rotated)


def _read_predictors(adata: AnnData, genes: np.ndarray) -> np.ndarray:
    """Read the columns `genes` for a sample of `X`, arcsinh-transformed so that raw counts are usable too."""
    return np.arcsinh(np.nan_to_num(read_columns(adata.X, sample_cells(adata.n_obs, SAMPLE_SIZE), genes)))


def check_latent_axes(query: AnnData, reference: AnnData, source: Representation) -> None:
    """Raise `ValueError` if the query's genes predict its `source` only up to a rotation, as after a separate PCA."""
    if query.n_obs < _MIN_CELLS or any(Representation("X").get_matrix(adata) is None for adata in (query, reference)):
        return
    indices = match_genes(query, reference).indices
    genes = np.flatnonzero(indices >= 0)
    reference_rows = _read_predictors(reference, genes)
    most_variable = np.argsort(-reference_rows.var(axis=0))[:_MAX_PREDICTOR_GENES]
    rows = _read_predictors(query, indices[genes[most_variable]])
    latent, reference_latent = (
        np.nan_to_num(read_dense_rows(source.get_matrix(adata), sample_cells(adata.n_obs, SAMPLE_SIZE)))
        for adata in (query, reference)
    )
    alignment = _measure_alignment(_predict_latent(rows, reference_rows[:, most_variable], reference_latent), latent)
    offset = np.linalg.norm(latent.mean(axis=0) - reference_latent.mean(axis=0))
    is_displaced = offset > _MAX_CENTERED_OFFSET * np.linalg.norm(reference_latent.std(axis=0))
    min_rotated = _MIN_ROTATED_CORRELATION_IF_DISPLACED if is_displaced else _MIN_ROTATED_CORRELATION
    if alignment.rotated > min_rotated and alignment.direct < _MIN_CORRELATION_RATIO * alignment.rotated:
        raise ValueError(
            f"The axes of the query's {source} are not the reference's: they depend on the genes differently, as "
            "after a separate PCA or Harmony of each data set. Compute them with the reference's model, as scVI's "
            "and Symphony's query mapping do, or on both data sets jointly."
        )
