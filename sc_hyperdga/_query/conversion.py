"""Converting a query's values to the normalisation of a reference."""

from typing import Any, NamedTuple, Self

import numpy as np
from anndata import AnnData

from .._data.source import read_rows
from .._log import logger
from .normalization import Normalization, infer_normalization
from .sampling import read_columns
from .scaling import ROUNDING_TOLERANCE, Scaling, read_stored_scaling

_MIN_COVERAGE = 0.99
"""A query is normalised cell by cell if its genes account for this fraction of the reference's total."""
_MIN_TRANSCRIPTOME_GENES = 5_000
"""Above the number of highly variable genes in an analysis, and below that of a whole-transcriptome assay."""


class Preprocessing(NamedTuple):
    """A matrix, and the preprocessing that computed it from counts."""

    matrix: Any
    scaling: Scaling | None
    normalization: Normalization | None
    sample: np.ndarray
    """A sample of rows before scaling, with 0 for the values that scaling clipped."""

    @classmethod
    def from_sample(cls, adata: AnnData, matrix: Any, sample: np.ndarray) -> Self:
        """Infer the preprocessing of `matrix`, which belongs to `adata`, from a `sample` of its rows."""
        if scaling := read_stored_scaling(adata, sample):
            sample = scaling.unscale_rows(sample) * (np.abs(sample) < scaling.max_value)
        return cls(matrix, scaling, infer_normalization(sample), sample)

    def read_unscaled(self, cells: np.ndarray, genes: np.ndarray) -> np.ndarray:
        """Read the values of `cells` and `genes` before scaling."""
        rows = read_columns(self.matrix, cells, genes)
        return self.scaling.unscale_rows(rows, genes) if self.scaling else rows

    @property
    def has_transcriptome_total(self) -> bool:
        """Whether `normalization.total` is known, and was not summed over a subset of the genes."""
        if self.normalization is None or self.normalization.total is None:
            return False
        return not self.normalization.has_all_genes or self.matrix.shape[1] >= _MIN_TRANSCRIPTOME_GENES

    def describe_kind(self) -> str:
        """Classify `sample` as signed, integer or normalised, which does not need `normalization`."""
        if self.sample.min() < -ROUNDING_TOLERANCE:
            return "signed values, as after scaling or regression"
        values = self.sample[self.sample > 0]
        is_integer = np.allclose(values, values.round(), rtol=0, atol=10 * ROUNDING_TOLERANCE)
        return "integer counts" if is_integer else "normalised values"


class Conversion(NamedTuple):
    """A change of logarithm, with a `factor` for all cells, or else a total for each cell over `total_genes`."""

    source: Normalization
    target: Normalization
    factor: float
    total_genes: np.ndarray | None = None

    def convert_rows(self, rows: np.ndarray, matrix: Any, cells: np.ndarray) -> np.ndarray:
        """Convert `rows`, which are a subset of the columns of ``matrix[cells]``."""
        linear = self.source.to_linear(rows) * self.factor
        if self.total_genes is not None:
            totals = self.source.to_linear(read_rows(matrix, cells)[:, self.total_genes].astype(float)).sum(axis=1)
            linear /= np.asarray(totals).reshape(-1, 1).clip(np.finfo(float).tiny)
        return self.target.from_linear(linear)


def _choose_conversion(query: Preprocessing, reference: Preprocessing, gene_indices: np.ndarray) -> Conversion | None:
    source, target = query.normalization, reference.normalization
    if source is None or target is None:
        return None
    if target.total and target.has_all_genes and not query.scaling:
        totals = target.to_linear(reference.sample).sum(axis=0)
        if totals[gene_indices >= 0].sum() >= _MIN_COVERAGE * totals.sum():
            return Conversion(source, target, target.total, gene_indices[gene_indices >= 0])
    if source.total and target.total:
        return Conversion(source, target, target.total / source.total)
    if target.total and source.is_inconsistent_with(target.total):
        raise ValueError(
            f"The query was not normalised to the reference's total of {target.total:,.5g}, and its own total cannot "
            "be recovered. Normalise its counts with that target_sum before selecting genes."
        )
    if source.is_counts != target.is_counts:
        raise ValueError(
            f"The reference was computed from {target}, and the query contains {source}. Normalise and log-transform "
            "the query as the reference was."
        )
    return Conversion(source, target, 1) if query.describe_kind() == reference.describe_kind() else None


def plan_conversion(query: Preprocessing, reference: Preprocessing, gene_indices: np.ndarray) -> Conversion | None:
    """Return the conversion that the query needs, if any. `gene_indices` are its columns for the reference's genes.

    Raise `ValueError` if `query` and `reference` have different kinds of values, which cannot be converted.
    """
    conversion = _choose_conversion(query, reference, gene_indices)
    if conversion is None:
        is_informative = query.sample.any() and np.isfinite(query.sample).all()
        if is_informative and query.describe_kind() != reference.describe_kind():
            raise ValueError(
                f"The reference was computed from {reference.describe_kind()}, and the query contains "
                f"{query.describe_kind()}. Normalise and log-transform the query as the reference was, and omit "
                "sc.pp.scale."
            )
        return None
    converted = conversion.convert_rows(query.sample, query.sample, np.arange(len(query.sample)))
    if np.allclose(converted, query.sample, rtol=ROUNDING_TOLERANCE, atol=0):
        return None
    logger.warning(f"Converting the query from {conversion.source} to {conversion.target}, as in the reference.")
    return conversion
