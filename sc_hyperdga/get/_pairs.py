from collections.abc import Iterable
from itertools import combinations
from typing import cast

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.accessors import ColumnKey, ResultKey
from .._data.entries import Result
from .._data.labels import Labels, read_column, to_list
from .._data.results import PAIR_TOOLS, QUANTITIES, ResultContainer, find_results, mask_self_pairs
from .._data.selection import select_cells

_Digests = dict[tuple[str, str | None], int]
"""A digest of the points of each stratum and group."""

_KEYWORD_BY_JOIN_PARAM = {"groupby": "groupby", "within": "within", "rest": "reference"}
"""The stored parameters that must be equal in joined results, and the keyword that sets each."""


def _is_asymmetric(result: Result) -> bool:
    return result["params"].get("divergence") == "kl"


def find_distinct_entries(result: Result, directed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and column of each pair in `result`, except self-pairs: once, or in both orders if `directed`."""
    is_included = ~mask_self_pairs(result)
    if not result["params"].get("rest") and not directed:
        reference_rows = pd.Index(result["groups"]).get_indexer(result["references"])
        is_reference = pd.Index(result["groups"]).isin(result["references"])
        # The pair also has an entry with its groups swapped, in an earlier row.
        has_earlier_mirror = (
            is_reference[:, None] & (reference_rows >= 0) & (reference_rows < np.arange(len(is_included))[:, None])
        )
        is_included &= ~has_earlier_mirror
    rows, columns = np.nonzero(is_included)
    return rows, columns


def _build_table(result: Result, directed: bool) -> pd.DataFrame:
    rows, columns = find_distinct_entries(result, directed)
    strata = np.array(result.get("strata", []), object)
    table = {}
    if len(strata):
        table["stratum"] = strata.repeat(len(rows))
    n_strata = max(len(strata), 1)
    table["group_a"] = np.tile(np.array(result["groups"], object)[rows], n_strata)
    table["group_b"] = np.tile(np.array(result["references"], object)[columns], n_strata)
    for name in ("n_a", "n_b", *QUANTITIES):
        if name in result:
            table[name] = result[name][..., rows, columns].ravel()
    return pd.DataFrame(table)


def _index_digests(result: Result, digest_arrays: Iterable[np.ndarray]) -> _Digests:
    """Key the group and reference `digest_arrays` of `result` by stratum and name. The name of `"rest"` is `None`."""
    references = [None] if result["params"].get("rest") else result["references"]
    digest_by_key: _Digests = {}
    for names, digests in zip([result["groups"], references], digest_arrays, strict=True):
        for stratum, row in zip(result.get("strata", [""]), np.atleast_2d(digests).tolist(), strict=True):
            for name, digest in zip(names, row, strict=True):
                digest_by_key[stratum, name] = digest
    return digest_by_key


def _read_digests(result: Result) -> _Digests:
    return _index_digests(result, [result["digests"], result["reference_digests"]]) if "digests" in result else {}


def _is_current(adata: AnnData, result: Result) -> bool:
    """Return whether `adata` still has the cells and points that `result` was computed from."""
    params = result["params"]
    keywords = {name: params.get(name) for name in ("use", "within", "mask")}
    reference = "rest" if params.get("rest") else result["references"]
    try:
        current = select_cells(adata, params["groupby"], groups=result["groups"], reference=reference, **keywords)
    except KeyError, ValueError:
        return False
    return current.strata == result.get("strata") and _index_digests(result, current.digests) == _read_digests(result)


def _find_missing_name(adata: AnnData, result: Result, other: Result) -> str | None:
    """Return a group or stratum of `result` that is in neither `other` nor ``adata.obs``, or `None`."""
    params = result["params"]
    group_entries = ["groups"] if params.get("rest") else ["groups", "references"]
    for column, entries in (params["groupby"], group_entries), (params.get("within"), ["strata"]):
        if column in adata.obs.columns:
            names = {name for entry in entries for name in result.get(entry, [])}
            other_names = {name for entry in entries for name in other.get(entry, [])}
            if missing_names := names - other_names - set(Labels(adata, column).names):
                return min(missing_names)
    return None


def _format_tool_name(result: Result) -> str:
    return f"hd.tl.{result['params']['tool']}"


def _check_same_comparison(first: Result, second: Result, locations: str) -> None:
    for name, keyword in _KEYWORD_BY_JOIN_PARAM.items():
        if (first["params"].get(name) or None) != (second["params"].get(name) or None):
            raise ValueError(
                f"{locations} hold different comparisons ({keyword} differs). "
                f"Run {_format_tool_name(first)} or {_format_tool_name(second)} again to match the other, "
                "or select one result with keys=."
            )


def _check_same_names(adata: AnnData, first: Result, second: Result, locations: str) -> None:
    for result, other in (first, second), (second, first):
        if (missing_name := _find_missing_name(adata, result, other)) is not None:
            raise ValueError(
                f"{locations} have different groups: {missing_name!r} has been renamed or removed. "
                f"Run {_format_tool_name(result)} again, or select one result with keys=."
            )


def _format_rerun_hint(adata: AnnData, first: Result, second: Result) -> str:
    for name in "replicate", "block":
        column = first["params"].get(name) or second["params"].get(name)
        if column in adata.obs.columns and read_column(adata, column).isna().any():
            return f"The test excludes cells with no {column!r}. Run both tools with a mask= that excludes them"
    stale_tools = [_format_tool_name(result) for result in (first, second) if not _is_current(adata, result)]
    tools = " and ".join(stale_tools) if stale_tools else f"{_format_tool_name(first)} or {_format_tool_name(second)}"
    return f"Run {tools} again with the same use= and mask="


def _check_same_cells(adata: AnnData, first: Result, second: Result, locations: str) -> None:
    second_digests = _read_digests(second)
    for (stratum, group), digest in _read_digests(first).items():
        if second_digests.get((stratum, group), digest) != digest:
            raise ValueError(
                f"{locations} were computed from different cells or embeddings (first group: {group or 'rest'!r}). "
                f"{_format_rerun_hint(adata, first, second)}, or select one result with keys=."
            )


def check_joinable(adata: AnnData, results: dict[str, Result]) -> None:
    """Raise `ValueError` if any two `results` differ in their comparison, group names or cells."""
    for (first_key, first), (second_key, second) in combinations(results.items(), 2):
        locations = f"adata.uns[{first_key!r}] and adata.uns[{second_key!r}]"
        _check_same_comparison(first, second, locations)
        _check_same_names(adata, first, second, locations)
        _check_same_cells(adata, first, second, locations)


def _join_tables(tables: list[pd.DataFrame], unordered: bool) -> pd.DataFrame:
    """Merge `tables` into one row for each pair, with the group order of the first table that contains the pair."""
    table = pd.concat(tables, ignore_index=True)
    names = [table["group_a"], table["group_b"]]
    if unordered:
        is_sorted = names[0] < names[1]
        names = [names[0].where(is_sorted, names[1]), names[1].where(is_sorted, names[0])]
    strata = [table["stratum"]] if "stratum" in table else []
    keys = [column.to_numpy() for column in strata + names]
    if "n_samples_a" in table:  # sample counts are per group, so swap them in rows with the reverse group order
        is_reversed = table["group_a"] != table.groupby(keys)["group_a"].transform("first")
        count_columns = ["n_samples_a", "n_samples_b"]
        table.loc[is_reversed, count_columns] = table.loc[is_reversed, count_columns[::-1]].to_numpy()
    return table.groupby(keys, sort=False).first().reset_index(drop=True)


def pairs(
    adata: ResultContainer, groupby: ColumnKey | None = None, *, keys: ResultKey | Iterable[ResultKey] | None = None
) -> pd.DataFrame:
    """Get a table with a row for each pair of groups, and a column for each stored quantity.

    Its first columns are `stratum` (with `within`), `group_a`, `group_b`, `n_a` and `n_b`. Each pair appears once, in
    the order of the groups, or in both orders for the KL divergence. Results are joined only if they were computed from
    the same points. A result of :func:`~sc_hyperdga.tl.igse` is read only if it is the sole result, or is in `keys`.

    Parameters
    ----------
    adata
        An AnnData, or a result from ``out=True``.
    groupby
        The column of `obs` whose results to read, if multiple columns have results.
    keys
        Keys of `uns` to read instead of the default keys. Results that hold the same quantity, such as those of two
        embeddings, are stacked, with a column `key`.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyperdga(adata, "cell_type", groups=["stem", "A", "B"])
    >>> hd.get.pairs(adata)[["group_a", "group_b"]]
      group_a group_b
    0    stem       A
    1    stem       B
    2       A       B
    """
    try:
        results = find_results(adata, PAIR_TOOLS, groupby, None if keys is None else to_list(keys))
    except KeyError:
        if keys is not None:
            raise
        results = find_results(adata, (*PAIR_TOOLS, "igse"), groupby, None)
    is_directed = any(map(_is_asymmetric, results.values()))
    tables = {}
    for key, result in results.items():
        if "n_a" not in result:
            raise ValueError(f"{key!r} is a result of {result['params']['tool']}, which scores no pairs of groups.")
        tables[key] = _build_table(result, is_directed)
    if len(tables) == 1:
        return tables.popitem()[1]
    tools = {result["params"]["tool"] for result in results.values()}
    if len(tools) < len(results):  # two results hold the same quantities, so they cannot share a row
        return pd.concat(tables, names=["key"]).reset_index(level="key").reset_index(drop=True)
    check_joinable(cast(AnnData, adata), results)
    is_against_rest = any(result["params"].get("rest") for result in results.values())
    return _join_tables(list(tables.values()), unordered=not (is_directed or is_against_rest))
