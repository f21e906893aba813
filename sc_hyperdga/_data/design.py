"""Reading the design of an experiment: replicates, blocks, and the representation to test in."""

from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._arguments import format_suggestions
from .._log import logger
from ..geometry._points import MAX_DIMENSIONS, describe_rows
from ..inference import MAX_REPLICATES, CellDesign, is_confounded
from .accessors import ColumnKey, SourceKey
from .embeddings import make_cell_name_getter
from .labels import Labels, Mask, read_mask
from .provenance import SOURCE_HINT, find_original_keys, get_verified_source, read_fingerprint, read_original_record
from .selection import Selection
from .source import Representation, read_rows

_MAX_PCA_COMPONENTS = 50


class Design(NamedTuple):
    """The replicate and block columns of `obs`."""

    replicates: Labels | None
    blocks: Labels | None

    @classmethod
    def from_obs(cls, adata: AnnData, replicate: ColumnKey | None, block: ColumnKey | None) -> Design:
        """Read the columns `replicate` and `block`, either of which may be `None`."""
        return cls(*(None if column is None else Labels(adata, column) for column in (replicate, block)))

    @property
    def params(self) -> dict[str, str | None]:
        """The column names, as stored in a result's `params`."""
        return {
            name: labels.column if labels else None for name, labels in zip(("replicate", "block"), self, strict=True)
        }

    def mask_unlabeled(self, adata: AnnData, mask: Mask) -> Mask:
        """Restrict `mask` to the cells that have a label in every column of the design."""
        is_labelled = is_selected = read_mask(adata, mask)
        for labels in filter(None, self):
            is_labelled = labels.mask_unlabeled(is_labelled)
        return mask if np.array_equal(is_labelled, is_selected) else is_labelled

    def encode_cells(self, selection: Selection) -> CellDesign:
        """Return the block and replicate codes of the selected cells. The codes do not depend on the cell order."""
        design = CellDesign(
            block_code=_to_codes(self.blocks, selection.cells), replicate=_to_codes(self.replicates, selection.cells)
        )
        if self.replicates and design.replicate.max() >= MAX_REPLICATES:
            raise ValueError(
                f"adata.obs[{self.replicates.column!r}] has {design.replicate.max() + 1:,} replicates, above the limit "
                f"of {MAX_REPLICATES:,}. Pass a column of donors or samples as replicate=, or replicate=None."
            )
        if self.replicates and self.blocks:
            _check_sample_nesting(selection, design, self.replicates, self.blocks)
        return design


def _to_codes(labels: Labels | None, cells: np.ndarray) -> np.ndarray:
    if labels is None:
        return np.zeros(len(cells), np.int32)
    present_codes = labels.list_codes(cells)
    ranks = np.zeros(len(labels.names), np.int32)
    ranks[labels.sort_codes(present_codes)] = np.arange(len(present_codes))
    return ranks[labels.codes[cells]]


def _check_sample_nesting(selection: Selection, design: CellDesign, replicates: Labels, blocks: Labels) -> None:
    sizes = selection.sizes
    set_index = np.arange(sizes.size) // sizes.shape[1] if selection.params["rest"] else np.arange(sizes.size)
    sample_keys = np.repeat(set_index, sizes.ravel()) * MAX_REPLICATES + design.replicate
    _, first_cell, sample_index = np.unique(sample_keys, return_index=True, return_inverse=True)
    is_mixed = design.block_code != design.block_code[first_cell][sample_index]
    if is_mixed.any():
        name = replicates.names[replicates.codes[selection.cells[is_mixed.argmax()]]]
        raise ValueError(
            f"block={blocks.column!r} varies within a sample of {replicates.column!r} (first: {name!r}), and samples "
            "are permuted as units. Pass a column that is constant in each sample, such as its batch, or use within=."
        )


def find_source(adata: AnnData, use: str, source: SourceKey | None, cells: np.ndarray) -> Representation | None:
    """Resolve `source`, by default to the verified one of `cells`. `None` stands for the embedding `use` itself."""
    if source is None:
        recorded = get_verified_source(adata, use, cells)
        if recorded and read_original_record(adata, use)["params"].get("batch_balanced"):
            logger.warning(
                f"The embedding's graph was balanced by bbknn, but {recorded} is uncorrected. Pass the batch column "
                "as block=, or corrected coordinates as source=."
            )
        return recorded
    requested = Representation.from_argument(adata, source)
    if requested.get_matrix(adata) is None:
        if requested.key == "X":
            raise KeyError(f"source={source!r} requires {requested}, which does not exist or has 0 columns.")
        raise KeyError(f"source={source!r} is not a key of adata.obsm. {format_suggestions(requested.key, adata.obsm)}")
    return None if requested.key == use else requested


def check_ingestion_balance(
    adata: AnnData, selection: Selection, group: np.ndarray, cells: CellDesign | None = None, *, in_source: bool = False
) -> None:
    """Raise `ValueError` if `group`, a code for each selected cell, is confounded with ingestion status.

    Placed cells cluster and projected PCs shrink, so ingested cells differ from other cells of the same population.
    The projection matters only if `in_source` is true, that is, for a comparison in the input representation.
    """
    fingerprint = read_fingerprint(adata, find_original_keys(adata, selection.params["use"]).fingerprint)
    if fingerprint is None:
        return
    stratum = np.repeat(np.arange(len(selection.sizes)), selection.sizes.sum(axis=1))
    is_ingested = (fingerprint.is_placed + in_source * fingerprint.is_projected)[selection.cells] > 0
    if is_confounded(is_ingested, group, stratum, cells):
        raise ValueError(
            f"The groups of {selection.params['groupby']!r} differ in the fraction of their cells that hd.tl.ingest "
            "added. Ingested cells differ from reference cells even within one population, so the comparison would be "
            "invalid. Ingest both groups into a third data set, or embed all cells jointly: sc.pp.pca, "
            "sc.pp.neighbors, then hd.tl.poincare. If reference and query each contain both groups, select one with "
            "mask=, or pass the column that distinguishes them as block=."
        )


def _reduce_with_pca(rows: Any) -> np.ndarray:
    from sklearn.decomposition import PCA

    if not (rows.max(axis=0) != rows.min(axis=0)).sum():  # ARPACK fails on a matrix of rank 0
        return np.zeros((rows.shape[0], 1))
    n_components = min(_MAX_PCA_COMPONENTS, rows.shape[0] - 1)
    pca = PCA(n_components, svd_solver="arpack", random_state=0)
    return pca.fit_transform(rows.astype(float)).astype(np.float32)  # drops digits that depend on the cell order


def read_source(adata: AnnData, source: Representation, cells: np.ndarray) -> np.ndarray:
    """Read the rows `cells` of `source`, reduced to principal components if it has over `MAX_DIMENSIONS` columns."""
    rows = read_rows(source.get_matrix(adata), cells)
    if rows.dtype.kind not in "biuf" or rows.ndim != 2 or not rows.shape[1]:
        raise TypeError(f"{source} must be a matrix of real numbers. {SOURCE_HINT}")
    is_nonfinite = ~np.isfinite(np.asarray(rows.sum(axis=1, dtype=float)).ravel())
    if is_nonfinite.any():
        summary = describe_rows(is_nonfinite, make_cell_name_getter(adata, cells), "have NaN or infinite coordinates")
        raise ValueError(f"In {source}, {summary}. Exclude them with mask=, or pass another source=.")
    if rows.shape[1] > MAX_DIMENSIONS:
        return _reduce_with_pca(rows)
    return rows.toarray() if sparse.issparse(rows) else rows
