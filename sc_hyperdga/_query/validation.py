"""Comparing a query's expression with that of its nearest reference cells, to detect technical differences."""

from typing import NamedTuple

import numpy as np

from ..embedding import Features, sample_cells
from .normalization import Normalization
from .scaling import ROUNDING_TOLERANCE

_CHUNK_SAMPLE_SIZE = 200
_MAX_CHUNKS = 6
"""Chunks of consecutive cells are validated separately, since a query may concatenate several data sets."""
_NEIGHBOR_COUNT = 15
_MIN_EXPECTED_DETECTIONS = 10
"""A gene is *expected* if the neighbours predict it in this many query cells. Lower values admit chance zeros."""
_MIN_EXPECTED_GENES = 20
_DEPLETED_RATIO = 0.25
"""A gene is *depleted* if it is detected in less than this fraction of the predicted cells, but not in 0."""
_MAX_ABSENT_FRACTION = 0.1
_MAX_EXPRESSION_RATIO = 2.5
"""Lower values detect smaller differences of normalisation, and reject more cell types that the reference lacks."""
_MIN_CORRELATION = 0.3
_MIN_GENES_TO_CORRELATE = 200
_MIN_TIED_FRACTION = 0.1


class ExpressionFit(NamedTuple):
    """Statistics that compare query cells with their nearest reference cells."""

    absent_fraction: float
    """The fraction of expected genes, by count or by weight, that are 0 in all cells, minus the depleted fraction.

    Another cell type lowers genes by any factor, whereas padding produces only exact zeros.
    """
    expression_ratio: float
    """The ratio of cell totals or of the median gene, whichever is nearer to 1. Marker genes shift only the totals."""
    correlation: float
    """The correlation of the per-gene means."""


def _find_neighbors(query: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Find the nearest `reference` rows by cosine similarity, which is least sensitive to a wrong normalisation."""
    directions = reference / np.linalg.norm(reference, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    return np.argsort(-query @ directions.T, axis=1)[:, :_NEIGHBOR_COUNT]


def _has_shifted_zeros(query: np.ndarray, reference: np.ndarray) -> bool:
    """Return whether most genes' zeros, which scaling turns into tied minima, have another value in the query."""
    is_tied = [(rows == rows.min(axis=0)).mean(axis=0) > _MIN_TIED_FRACTION for rows in (query, reference)]
    differences = np.abs(query.min(axis=0) - reference.min(axis=0))[is_tied[0] & is_tied[1]]
    return len(query) > _NEIGHBOR_COUNT and bool(
        2 * np.count_nonzero(differences > ROUNDING_TOLERANCE) > len(differences)
    )


class Validator(NamedTuple):
    """A sample of the reference's rows before scaling, and the known properties of the query."""

    reference: np.ndarray
    weights: np.ndarray
    """The weight of each gene in the input representation."""
    normalization: Normalization
    has_gene_names: bool
    has_known_totals: bool

    @np.errstate(all="ignore")  # a query without the reference's logarithm overflows
    def measure_fit(self, query: np.ndarray) -> ExpressionFit | None:
        """Compare the non-negative rows `query`. Return `None` if there are too few cells or genes to measure."""
        neighbors = _find_neighbors(query, self.reference)
        cell_weights = np.bincount(neighbors.ravel(), minlength=len(self.reference)) / neighbors.shape[1]

        observed = np.count_nonzero(query, axis=0)
        expected = cell_weights @ (self.reference > 0)
        expected *= min(1, observed.sum() / expected[observed > 0].sum())  # a shallower query detects fewer
        is_expected = expected >= _MIN_EXPECTED_DETECTIONS
        if np.count_nonzero(is_expected) < _MIN_EXPECTED_GENES:
            return None
        detection_ratios = observed[is_expected] / expected[is_expected]
        absence = np.select([detection_ratios == 0, detection_ratios < _DEPLETED_RATIO], [1, -1], 0)
        absent_fraction = max(absence.mean(), absence @ self.weights[is_expected] / self.weights[is_expected].sum())

        query_linear, reference_linear = map(self.normalization.to_linear, (query, self.reference))
        cell_ratio = np.median(query_linear.sum(axis=1)) / np.median(reference_linear.sum(axis=1)[neighbors])
        gene_ratio = np.median((query_linear.sum(axis=0) / (cell_weights @ reference_linear))[is_expected])
        correlation = np.corrcoef(query.sum(axis=0), cell_weights @ self.reference)[0, 1]
        return ExpressionFit(absent_fraction, np.median([cell_ratio, gene_ratio, 1]), correlation)

    def _describe_mismatch(self, query: np.ndarray) -> str | None:
        if min(query.min(), self.reference.min()) < 0:
            if not _has_shifted_zeros(query, self.reference):
                return None
            return (
                "They were scaled with different means and standard deviations, and the reference's cannot be "
                "recovered. Scale all reference cells in place, which stores var['mean'] and var['std'], and leave "
                "the query unscaled."
            )
        fit = self.measure_fit(query) if np.isfinite(query).all() else None  # the placement reports NaN
        if fit is None:
            return None
        if not self.has_gene_names and query.shape[1] >= _MIN_GENES_TO_CORRELATE and fit.correlation < _MIN_CORRELATION:
            return (
                "The genes are numbered, and their means are unrelated to those of the reference's genes with the "
                "same numbers. Set var_names to gene symbols or IDs in both."
            )
        if fit.absent_fraction > _MAX_ABSENT_FRACTION:
            return (
                f"Of the genes that similar reference cells express, about {fit.absent_fraction:.0%} by number or "
                "weight are 0 in all of these cells, as after padding by concat(join='outer'). Remove the genes that "
                "were not measured, and ingest each data set separately."
            )
        if not self.has_known_totals and not 1 / _MAX_EXPRESSION_RATIO < fit.expression_ratio < _MAX_EXPRESSION_RATIO:
            return (
                f"Their values are {fit.expression_ratio:.2g} times those of similar reference cells. Normalise both "
                "with the same target_sum before selecting genes, and apply the same logarithm."
            )
        return None

    def check_query(self, read_rows: Features, n_cells: int) -> None:
        """Raise `ValueError` if the `n_cells` cells that `read_rows` reads were not preprocessed like the reference."""
        for chunk in np.array_split(np.arange(n_cells), np.clip(n_cells // _CHUNK_SAMPLE_SIZE, 1, _MAX_CHUNKS)):
            if mismatch := self._describe_mismatch(read_rows(chunk[sample_cells(len(chunk), _CHUNK_SAMPLE_SIZE)])):
                raise ValueError(
                    f"Cells {chunk[0]:,} to {chunk[-1]:,} of the query do not match the reference. {mismatch}"
                )
