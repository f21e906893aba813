"""Selection of cells: from an AnnData and the shared keywords to validated points, groups and pairs."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from .._arguments import format_suggestions
from ..geometry.sites import compute_run_digests
from ..pairs import REST, Pairs
from .accessors import ColumnKey, EmbeddingKey
from .embeddings import find_embedding, read_points
from .labels import LabelNames, Labels, Mask, read_mask, resolve_mask_column, to_list
from .provenance import resolve_embedding_id

MAX_ENTRIES = 10_000_000
"""The maximum number of comparisons in a result. Higher values delay the failure on a column of cell names."""
MAX_GROUPS_AGAINST_REST = 1_000
"""Each comparison with the rest involves all cells, so far fewer are allowed."""


class Group(NamedTuple):
    """The selected cells that have one label in one column."""

    name: str
    """The label, or ``"column: label"`` among several columns."""
    column: str
    label: str
    cells: np.ndarray
    """Row indices of `adata`, in ascending order."""


class _IndexedPairs(NamedTuple):
    sets: np.ndarray
    """The two sets of each distinct pair."""
    is_scored: np.ndarray
    """A mask of the entries of strata × groups × references that get a value."""
    pair_index: np.ndarray
    """The row of `sets` for each scored entry."""


@dataclass
class Selection:
    """The selected cells, sorted into sets.

    Each stratum has one set for each group, then one for each reference that is not a group. With
    ``reference="rest"``, its last set contains the cells of all other groups.
    """

    groups: list[str]
    references: list[str]
    strata: list[str] | None
    reference_sets: np.ndarray
    """The index of each reference among the sets of a stratum, or `REST`."""
    cells: np.ndarray
    """The row index in `adata` of each point."""
    points: np.ndarray
    start: np.ndarray
    """Set k is ``points[start[k]:start[k + 1]]``."""
    params: dict[str, Any]

    @property
    def sizes(self) -> np.ndarray:
        """The number of cells in each set, with a row for each stratum."""
        return np.diff(self.start).reshape(len(self.strata or [0]), -1)

    @property
    def set_of_cell(self) -> np.ndarray:
        """The index of each selected cell's set within its stratum."""
        return np.repeat(np.arange(self.sizes.size) % self.sizes.shape[1], self.sizes.ravel())

    def split_set_values(self, per_set: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split the additive `per_set` into the groups' and the references' values. `REST` gets the stratum's sum."""
        columns = per_set.sum(axis=1, keepdims=True) if self.params["rest"] else per_set[:, self.reference_sets]
        return per_set[:, : len(self.groups)], columns

    @property
    def cell_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """`n_a` and `n_b`, as strata × groups × references."""
        rows, columns = self.split_set_values(self.sizes)
        n_a, n_b = np.broadcast_arrays(rows[:, :, None], columns[:, None, :])
        if self.params["rest"]:
            return n_a.copy(), n_b - n_a
        return n_a.copy(), n_b.copy()

    @property
    def digests(self) -> tuple[np.ndarray, np.ndarray]:
        """Digests of the coordinates of the groups and of the references, independent of the cell order."""
        return self.split_set_values(compute_run_digests(self.points, self.start).reshape(self.sizes.shape))

    @property
    def diagonal(self) -> np.ndarray:
        """A mask of the entries of groups × references that compare a group with itself."""
        return np.arange(len(self.groups))[:, None] == self.reference_sets

    def make_no_pairs_error(self) -> ValueError:
        """Make the error for a selection in which no stratum has two groups to compare."""
        scope = f" in one stratum of {self.params['within']!r}" if self.strata else ""
        return ValueError(
            f"Nothing to compare: no two different groups of {self.params['groupby']!r} have selected "
            f"cells{scope}. Pass at least two in groups= and reference=, or select more cells with mask=."
        )

    @cached_property
    def _indexed_pairs(self) -> _IndexedPairs:
        n_a, n_b = self.cell_counts
        is_scored = (n_a > 0) & (n_b > 0) & ~self.diagonal
        n_sets = self.sizes.size
        if not is_scored.any():
            raise self.make_no_pairs_error()
        stratum, row, column = np.nonzero(is_scored)
        offset = stratum * self.sizes.shape[1]
        first_set = offset + row
        if self.params["rest"]:
            return _IndexedPairs(np.c_[first_set, np.full(len(first_set), REST)], is_scored, np.arange(len(first_set)))
        second_set = offset + self.reference_sets[column]
        pair_keys = np.minimum(first_set, second_set) * n_sets + np.maximum(first_set, second_set)
        unique_keys, pair_index = np.unique(pair_keys, return_inverse=True)
        return _IndexedPairs(np.c_[np.divmod(unique_keys, n_sets)], is_scored, pair_index)

    @property
    def pairs(self) -> Pairs:
        """The distinct pairs that can be scored."""
        return Pairs(self.points, self.start, self._indexed_pairs.sets, self.sizes.shape[1])

    def scatter_to_matrix(self, values: np.ndarray) -> np.ndarray:
        """Scatter `values`, one row for each of `pairs`, to strata × groups × references, with NaN elsewhere.

        If `values` has two columns, they are for the pair in its listed order and in reverse order.
        """
        sets, is_scored, pair_index = self._indexed_pairs
        matrix = np.full(is_scored.shape, np.nan)
        if values.ndim == 1:
            matrix[is_scored] = values[pair_index]
        else:
            is_reversed = sets[pair_index, 0] % self.sizes.shape[1] != np.nonzero(is_scored)[1]
            matrix[is_scored] = values[pair_index, is_reversed.astype(int)]
        return matrix


def _check_comparison_count(n_strata: int, n_groups: int, n_references: int, is_rest: bool) -> None:
    hint = "If a column identifies cells, not groups, use another. Otherwise select fewer with groups= or reference=."
    if n_strata * n_groups * n_references > MAX_ENTRIES:
        raise ValueError(
            f"{n_strata:,} strata × {n_groups:,} groups × {n_references:,} references exceeds the limit of "
            f"{MAX_ENTRIES:,} comparisons. {hint}"
        )
    if is_rest and n_groups > MAX_GROUPS_AGAINST_REST:
        raise ValueError(
            f"reference='rest' has a limit of {MAX_GROUPS_AGAINST_REST:,} groups, not {n_groups:,}. {hint}"
        )


def _find_code_indices(codes: list[int], labels: Labels, default: int = -1) -> np.ndarray:
    """Return the index of each cell's code in `codes`, or `default` if it is absent."""
    indices = np.full(len(labels.names), default)
    indices[codes] = np.arange(len(codes))
    return indices[labels.codes]


def _sort_into_sets(is_selected: np.ndarray, set_of_cell: np.ndarray, n_sets: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the selected cells, sorted by `set_of_cell`, and the start offset of each set."""
    cells = np.flatnonzero(is_selected)
    set_index = set_of_cell[cells]
    order = np.argsort(set_index.astype(np.min_scalar_type(n_sets)), kind="stable")  # small dtypes use radix sort
    start = np.r_[0, np.bincount(set_index, minlength=n_sets).cumsum()]
    return cells[order], start


def _resolve_groups(
    labels: Labels, codes: list[int], groups: LabelNames | None, reference: LabelNames | None, is_rest: bool
) -> tuple[list[int], list[int]]:
    """Return the codes of the groups and of the references. If `is_rest` is true, there are no references."""
    reference_codes = [] if reference is None or is_rest else labels.find_codes(reference, "reference", codes)
    group_codes = list({*codes} - {*reference_codes}) if groups is None else labels.find_codes(groups, "groups", codes)
    n_references = 1 if is_rest else len(group_codes if reference is None else reference_codes)
    if not group_codes or not n_references:
        raise ValueError(
            f"Nothing to compare: groups=, reference= and mask= select no groups or no references in {labels.column!r}."
        )
    _check_comparison_count(1, len(group_codes), n_references, is_rest)  # before sorting, which is slow for cell names
    if groups is None:
        group_codes = labels.sort_codes(group_codes)
    return group_codes, group_codes if reference is None else reference_codes


def _select_column_groups(labels: Labels, is_selected: np.ndarray, groups: LabelNames | None) -> list[Group]:
    is_selected = labels.mask_unlabeled(is_selected)
    present_codes = labels.list_codes(is_selected)
    codes = labels.sort_codes(present_codes) if groups is None else labels.find_codes(groups, "groups", present_codes)
    if not codes:
        return []
    group_index = _find_code_indices(codes, labels)
    cells, start = _sort_into_sets(is_selected & (group_index >= 0), group_index, len(codes))
    names = [labels.names[code] for code in codes]
    return [Group(name, labels.column, name, cells[start[k] : start[k + 1]]) for k, name in enumerate(names)]


def select_groups(adata: AnnData, columns: list[str], *, groups: LabelNames | None, mask: Mask) -> list[Group]:
    """Select as `select_cells` does, without points or pairs, from `columns` whose groups may overlap."""
    is_selected = read_mask(adata, mask)
    if len(columns) == 1:
        return _select_column_groups(Labels(adata, columns[0]), is_selected, groups)
    all_groups = [
        group._replace(name=f"{column}: {group.label}")
        for column in columns
        for group in _select_column_groups(Labels(adata, column), is_selected, None)
    ]
    if groups is None:
        return all_groups
    by_name = {group.name: group for group in all_groups}
    names = to_list(groups)
    for name in names:
        if name not in by_name:
            raise KeyError(
                f"With several columns, a group is 'column: label', not {name!r}. {format_suggestions(name, by_name)}"
            )
    return [by_name[name] for name in names]


def select_cells(
    adata: AnnData,
    groupby: ColumnKey,
    *,
    use: EmbeddingKey,
    groups: LabelNames | None = None,
    reference: LabelNames | None = None,
    within: ColumnKey | None = None,
    mask: Mask = None,
) -> Selection:
    """Read the cells that the shared keywords select."""
    labels = Labels(adata, groupby)
    stratum_labels = None if within is None else Labels(adata, within)
    key = find_embedding(adata, use)
    is_selected = labels.mask_unlabeled(read_mask(adata, mask))
    if stratum_labels:
        is_selected = stratum_labels.mask_unlabeled(is_selected)

    is_rest = isinstance(reference, str) and reference == "rest"
    group_codes, reference_codes = _resolve_groups(labels, labels.list_codes(is_selected), groups, reference, is_rest)
    group_names = [labels.names[code] for code in group_codes]
    reference_names = [labels.names[code] for code in reference_codes]

    index_by_code = {code: k for k, code in enumerate(dict.fromkeys(group_codes + reference_codes))}
    sets_per_stratum = len(index_by_code) + 1 if is_rest else len(index_by_code)
    strata = None
    set_index = _find_code_indices(list(index_by_code), labels, default=len(index_by_code))  # one set for other groups
    is_selected = is_selected & (set_index < sets_per_stratum)
    if stratum_labels:
        stratum_codes = stratum_labels.list_codes(is_selected)
        _check_comparison_count(len(stratum_codes), len(group_codes), 1 if is_rest else len(reference_codes), is_rest)
        stratum_codes = stratum_labels.sort_codes(stratum_codes)
        set_index += _find_code_indices(stratum_codes, stratum_labels) * sets_per_stratum
        strata = [stratum_labels.names[code] for code in stratum_codes]

    cells, start = _sort_into_sets(is_selected, set_index, sets_per_stratum * len(strata or [0]))
    points = read_points(adata, key, cells)
    if is_rest:
        stored_reference: str | list[str] | None = "rest"
    else:
        stored_reference = None if reference is None else list(reference_names)
    params = {
        "groupby": labels.column,
        "use": key,
        "map": resolve_embedding_id(adata, key, np.split(cells, start[sets_per_stratum:-1:sets_per_stratum])),
        "groups": None if groups is None else list(group_names),
        "reference": stored_reference,
        "rest": is_rest,
        "within": stratum_labels.column if stratum_labels else None,
        "mask": resolve_mask_column(adata, mask),
    }
    return Selection(
        groups=group_names,
        references=["rest"] if is_rest else reference_names,
        strata=strata,
        reference_sets=np.array([REST] if is_rest else [index_by_code[code] for code in reference_codes]),
        cells=cells,
        points=points,
        start=start,
        params=params,
    )
