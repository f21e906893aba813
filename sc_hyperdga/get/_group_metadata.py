"""Group metadata: the columns of `obs` that are constant within each group, such as a patient's phenotype."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.entries import Result
from .._data.labels import Label, Labels, format_label, is_annotated, read_column
from .._data.results import ResultContainer, check_labels_unchanged, read_stored_mask


class GroupMembers(NamedTuple):
    """The indices in `adata` of the cells of the groups `names`."""

    adata: AnnData
    names: list[str]
    cells: np.ndarray
    group: np.ndarray
    """For each of `cells`, the index of its group in `names`."""


def find_members(
    holder: ResultContainer, result: Result, column: str, names: list[str], stratum: Label | None = None
) -> GroupMembers:
    """Find the cells whose label in `column` is in `names`, within the mask of `result` and within `stratum`."""
    if not is_annotated(holder):
        raise TypeError("A result from out=True has no columns of obs. Store the result, and pass the AnnData.")
    adata = cast(AnnData, holder)
    params = result["params"]
    labels = Labels(adata, column)
    for name in names:
        if name not in labels.code_by_name:
            raise KeyError(
                f"{name!r} has been renamed or removed in adata.obs[{column!r}]. Run hd.tl.{params['tool']} again."
            )
    check_labels_unchanged(adata, result)
    group_index = np.append(pd.Index(names).get_indexer(labels.names), -1)[labels.codes]
    is_selected = (group_index >= 0) & read_stored_mask(adata, params)
    if stratum is not None:
        strata = Labels(adata, params["within"])
        is_selected &= strata.codes == strata.find_codes(format_label(stratum), "stratum", range(len(strata.names)))[0]
    return GroupMembers(adata, names, np.flatnonzero(is_selected), group_index[is_selected])


def find_varying_group(members: GroupMembers, column: str) -> str | None:
    """Return the name of a group in which `column` varies, or `None`. A missing value counts as a distinct value."""
    codes = pd.factorize(read_column(members.adata, column))[0][members.cells]
    code_of_group = np.empty(len(members.names), int)
    code_of_group[members.group] = codes
    varying_groups = members.group[codes != code_of_group[members.group]]
    return members.names[varying_groups[0]] if len(varying_groups) else None


def read_group_metadata(members: GroupMembers, column: str) -> pd.Series:
    """Read each group's value of `column`, which must be constant within each group."""
    nonempty_groups, first_indices = np.unique(members.group, return_index=True)
    values = read_column(members.adata, column).iloc[members.cells[first_indices]]
    return values.set_axis(np.array(members.names, object)[nonempty_groups]).reindex(members.names)
