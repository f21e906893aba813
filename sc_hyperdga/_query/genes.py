"""Finding a reference's genes in a query."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.labels import load_table

_MIN_DISTINCT_FRACTION = 0.8
"""A column of `var` with fewer distinct values classifies genes, as `feature_type` does, and does not name them."""


class GeneMatch(NamedTuple):
    """The correspondence between the genes of a reference and a query."""

    indices: np.ndarray
    """For each gene of the reference, its index in the query, or -1 if its name is absent or duplicated."""
    names: pd.Index
    """The reference's identifiers that were compared."""


def has_numeric_names(names: pd.Index) -> bool:
    """Return whether all `names` are digit strings, which may be row indices that identify no gene."""
    return bool(names.astype(str).str.isdigit().all())


def _list_identifiers(adata: AnnData) -> list[pd.Index]:
    """List `var_names`, and then the string columns of `var` that also identify the genes."""
    columns = [values for _, values in load_table(adata.var).items() if values.dtype.kind == "O"]
    candidates = [pd.Index(values.astype(str), object) for values in columns]
    return [
        adata.var_names,
        *(names for names in candidates if names.nunique() >= _MIN_DISTINCT_FRACTION * adata.n_vars),
    ]


def _match_names(query_names: pd.Index, reference_names: pd.Index) -> GeneMatch:
    if query_names.equals(reference_names):
        return GeneMatch(np.arange(len(query_names)), reference_names)
    unique_indices = np.flatnonzero(~query_names.duplicated(keep=False) & query_names.notna())
    indices = np.append(unique_indices, -1)[query_names[unique_indices].get_indexer(reference_names)]
    return GeneMatch(np.where(reference_names.duplicated(keep=False), -1, indices), reference_names)


def _count_matches(match: GeneMatch) -> int:
    return int(np.count_nonzero(match.indices >= 0))


def match_genes(query: AnnData, reference: AnnData) -> GeneMatch:
    """Match by `var_names`. If they are numeric or at most half match, use the best-matching identifiers in `var`."""
    var_names_match = _match_names(query.var_names, reference.var_names)
    if not has_numeric_names(var_names_match.names) and 2 * _count_matches(var_names_match) > min(
        query.n_vars, reference.n_vars
    ):
        return var_names_match
    pairs = product(_list_identifiers(query), _list_identifiers(reference))
    matches = [_match_names(*names) for names in pairs if not has_numeric_names(names[1])]
    return max(filter(_count_matches, matches), key=_count_matches, default=var_names_match)
