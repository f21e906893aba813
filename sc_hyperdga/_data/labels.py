"""Reading labels and masks from `obs`, of any dtype, in memory or lazily."""

from collections.abc import Iterable, Set
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.acc import AdRef
from natsort import natsorted
from numpy.typing import ArrayLike

from .._arguments import format_suggestions
from .._log import logger
from .accessors import ColumnKey, resolve_key

Label = str | int | float | bool
LabelNames = Label | Iterable[Label]
Mask = ColumnKey | ArrayLike | None

_R_INTEGER_NA = -(2**31)
"""R's sentinel for NA in 32-bit integers."""


def format_label(label: object) -> str:
    """Format `label` as a string, so that 1, 1.0 and "1" are the same label."""
    return str(int(label)) if isinstance(label, float | np.floating) and label.is_integer() else str(label)


def to_list(names: Any) -> list[Any]:
    """Convert `names`, a scalar or an iterable, to a list. A set is unordered, so it is sorted naturally."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [names]
    return natsorted(names) if isinstance(names, Set) else list(names)


def load_table(table: Any) -> pd.DataFrame:
    """Return `table`, which may be lazy, as an in-memory data frame."""
    return table if isinstance(table, pd.DataFrame) else table.to_memory()  # anndata's read_lazy returns no DataFrame


def is_annotated(data: object) -> bool:
    """Return whether `data` is an AnnData, or a MuData, whose joint annotations are read in the same way."""
    return all(hasattr(data, slot) for slot in ("obs_names", "obsm", "uns"))


def check_annotated(adata: object) -> None:
    """Raise `TypeError` unless `adata` is an AnnData or a MuData."""
    if not is_annotated(adata):
        raise TypeError(f"Expected an AnnData, not {type(adata).__name__}. For plain arrays, see hd.metrics.")


def resolve_column(adata: AnnData, column: ColumnKey, argument: str = "A column") -> str:
    """Return the name of the column of `obs` that `column`, a name or an accessor, refers to."""
    check_annotated(adata)
    return resolve_key(column, argument, "obs", adata.obs.columns)


def read_column(adata: AnnData, column: ColumnKey) -> pd.Series:
    """Read ``obs[column]``, treating R's integer NA as missing."""
    column = resolve_column(adata, column)
    if column not in adata.obs.columns:
        raise KeyError(f"adata.obs has no column {column!r}. {format_suggestions(column, adata.obs.columns)}")
    table = load_table(adata.obs[[column]])
    if table.shape[1] > 1:
        raise ValueError(f"adata.obs has {table.shape[1]} columns named {column!r}. Rename all but one.")
    values = table[column]
    if values.dtype == np.int32 and (values == _R_INTEGER_NA).any():
        return values.astype("Int32").mask(values == _R_INTEGER_NA)
    return values


def _factorize_column(values: pd.Series, sort: bool) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's code, and the labels that the codes index."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.codes, values.array.categories
    codes, uniques = pd.factorize(values, sort=sort)
    uniques = pd.Index(uniques).infer_objects()
    if pd.api.types.is_float_dtype(uniques) and (uniques % 1 != 0).any():
        raise ValueError(
            f"adata.obs[{values.name!r}] is continuous (it contains {uniques[uniques % 1 != 0][0]:g}), not "
            "categorical. Bin it with pd.cut, or use .astype('category') if each value is a group."
        )
    return codes, uniques


class Labels:
    """A column of `obs` as strings. `codes` index `names`, and are -1 where the label is missing."""

    def __init__(self, adata: AnnData, column: ColumnKey) -> None:
        self.column = resolve_column(adata, column)
        values = read_column(adata, self.column)
        self._has_sorted_codes = isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(values)
        codes, labels = _factorize_column(values, sort=self._has_sorted_codes)

        # Merge labels that format to the same string, such as 1 and "1".
        formatted_labels = np.array([format_label(label) for label in labels.to_numpy(object)], object)
        merged_codes, names = pd.factorize(formatted_labels)
        if len(names) < len(labels):
            codes = np.append(merged_codes, -1)[codes]  # code -1 indexes the last entry, so it stays missing
        self.names: list[str] = names.tolist()
        self.codes: np.ndarray = codes

    @cached_property
    def code_by_name(self) -> dict[str, int]:
        """The code of each name."""
        return {name: code for code, name in enumerate(self.names)}

    def mask_unlabeled(self, mask: np.ndarray) -> np.ndarray:
        """Restrict `mask` to the cells that have a label, and log the number of cells excluded."""
        is_labelled = mask & (self.codes >= 0)
        if n_unlabelled := np.count_nonzero(mask) - np.count_nonzero(is_labelled):
            logger.warning(f"Excluded {n_unlabelled:,} cells with no label in {self.column!r}.")
        return is_labelled

    def list_codes(self, cells: np.ndarray) -> list[int]:
        """List the distinct codes of `cells`, a mask or indices. Every one of `cells` must have a label."""
        return np.flatnonzero(np.bincount(self.codes[cells])).tolist()

    def sort_codes(self, codes: Iterable[int]) -> list[int]:
        """Sort `codes` in category or numeric order. Other labels are sorted naturally: "2" before "10"."""
        if self._has_sorted_codes:
            return sorted(codes)
        get_name = self.names.__getitem__
        alphabetical = sorted(codes, key=get_name)  # breaks ties of the natural sort, such as "01" and "1"
        return natsorted(alphabetical, key=get_name)

    def find_codes(self, names: LabelNames, argument: str, present_codes: Iterable[int]) -> list[int]:
        """Return the codes of `names`. Raise if a name is unknown, repeated, or its code is not in `present_codes`."""
        codes: dict[int, None] = {}  # an insertion-ordered set
        present_codes = set(present_codes)
        for name in map(format_label, to_list(names)):
            if name not in self.code_by_name:
                raise KeyError(
                    f"adata.obs[{self.column!r}] has no group {name!r}. {format_suggestions(name, self.names)}"
                )
            if self.code_by_name[name] in codes:
                raise ValueError(f"{argument}= contains {name!r} twice. List each group once.")
            if self.code_by_name[name] not in present_codes:
                raise ValueError(f"Group {name!r} has no selected cells. Remove it from {argument}=.")
            codes[self.code_by_name[name]] = None
        return list(codes)


def is_misaligned(adata: AnnData, values: object) -> bool:
    """Return whether `values` is a Series whose index is neither `obs_names` nor ``range(n_obs)``."""
    if not isinstance(values, pd.Series):
        return False
    return not (values.index.equals(adata.obs_names) or values.index.equals(pd.RangeIndex(adata.n_obs)))


def resolve_mask_column(adata: AnnData, mask: Mask) -> str | None:
    """Return the column of `obs` that `mask` names, or `None` if it is an array or `None`."""
    return resolve_column(adata, mask, "mask") if isinstance(mask, str | AdRef) else None


def read_mask(adata: AnnData, mask: Mask) -> np.ndarray:
    """Return `mask` as a Boolean array over the cells. A missing value is `False`, and `None` selects all cells."""
    if mask is None:
        return np.ones(adata.n_obs, bool)
    column = resolve_mask_column(adata, mask)
    values: Any = mask if column is None else read_column(adata, column)
    if np.shape(values) != (adata.n_obs,):
        raise ValueError(
            f"mask must have one True or False for each of {adata.n_obs:,} cells, not shape {np.shape(values)}."
        )
    if is_misaligned(adata, mask):
        raise ValueError("mask is a Series whose index is not adata.obs_names. Align it: mask.loc[adata.obs_names].")
    try:
        return pd.array(np.asarray(values), dtype="boolean").to_numpy(bool, na_value=False)
    except TypeError:
        raise TypeError("mask must contain only True and False, such as adata.obs['batch'] == 'a'.") from None
