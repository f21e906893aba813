"""Resolution of `root=` and `center=`: the cell, group or point to move to the origin."""

from numbers import Real

import numpy as np
from anndata import AnnData

from .._arguments import check_integer, format_suggestions
from .accessors import ColumnKey
from .labels import Label, Labels

CellReference = str | int | tuple[ColumnKey, Label]


def find_referenced_cells(adata: AnnData, reference: CellReference, argument: str) -> np.ndarray:
    """Return the indices of the cells that `reference` selects: a cell name, a cell index or `(column, group)`."""
    if isinstance(reference, tuple | list) and len(reference) == 2:
        column, group = reference
        labels = Labels(adata, column)
        return np.flatnonzero(
            labels.codes == labels.find_codes(group, argument, labels.list_codes(labels.codes >= 0))[0]
        )
    if not isinstance(reference, str):
        check_integer(f"{argument}, unless it is a cell's name or (column, group),", reference, 0, adata.n_obs - 1)
        return np.array([reference])
    cells = np.flatnonzero(np.asarray(adata.obs_names) == reference)
    if len(cells) > 1:
        raise ValueError(f"{len(cells)} cells are named {reference!r}. Pass the cell's index as {argument}=.")
    if not len(cells):
        raise KeyError(
            f"No cell is named {reference!r}. For a group, pass {argument}=(column, group). "
            f"{format_suggestions(reference, adata.obs_names)}"
        )
    return cells


def is_point(value: object) -> bool:
    """Return whether `value` is a sequence of real coordinates."""
    return isinstance(value, tuple | list | np.ndarray) and all(isinstance(x, Real) for x in value)
