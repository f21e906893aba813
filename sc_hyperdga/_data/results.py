"""The names of stored quantities, and all writing and reading of results in `uns`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from anndata import AnnData

from .._arguments import format_suggestions
from .accessors import ColumnKey, ResultKey, resolve_key
from .embeddings import read_embedding
from .entries import Result, get_params, get_tool_name, make_default_key, make_result, read_result
from .fingerprint import hash_cells
from .labels import Labels, is_annotated, load_table, read_mask, to_list
from .overwrite import list_written_columns
from .provenance import check_not_stale
from .selection import Selection

type ResultContainer = AnnData | Mapping[str, Any]
"""A container of results: an AnnData, or one result from ``out=True``."""


class Quantity(NamedTuple):
    """A stored matrix: the tool that computes it, its title in plots, and whether its diagonal is 0."""

    tool: str
    title: str
    is_distance: bool = False


QUANTITIES = {
    "hyperdga": Quantity("hyperdga", "HyperDGA"),
    "adjusted": Quantity("hyperdga", "Adjusted HyperDGA"),
    "n_edges": Quantity("hyperdga", "Edges"),
    "n_heterogeneous": Quantity("hyperdga", "Heterogeneous edges"),
    "standard_error": Quantity("hyperdga", "Standard error of HyperDGA"),
    "chamfer": Quantity("hyper_baselines", "Chamfer distance", True),
    "wasserstein": Quantity("hyper_baselines", "Wasserstein distance", True),
    "wasserstein_lower": Quantity("hyper_baselines", "Lower bound of the Wasserstein distance", True),
    "hausdorff": Quantity("hyper_baselines", "Hausdorff distance", True),
    "matching": Quantity("hyper_baselines", "Matching cost", True),
    "energy": Quantity("hyper_baselines", "Energy distance", True),
    "effect": Quantity("hyperdga_test", "Effect (energy distance)"),
    "effect_low": Quantity("hyperdga_test", "Lower bound of the effect's 95% interval"),
    "effect_high": Quantity("hyperdga_test", "Upper bound of the effect's 95% interval"),
    "pvalue": Quantity("hyperdga_test", "p-value"),
    "pvalue_adj": Quantity("hyperdga_test", "Adjusted p-value"),
    "pvalue_min": Quantity("hyperdga_test", "Minimum attainable p-value"),
    "pvalue_edges": Quantity("hyperdga_test", "p-value of the edges"),
    "pvalue_energy": Quantity("hyperdga_test", "p-value of the energy"),
    "pvalue_shift": Quantity("hyperdga_test", "p-value of the shift"),
    "pvalue_spread": Quantity("hyperdga_test", "p-value of the spread"),
    "zscore": Quantity("hyperdga_test", "z-score of the edges"),
    "n_samples_a": Quantity("hyperdga_test", "Samples of the row's group"),
    "n_samples_b": Quantity("hyperdga_test", "Samples of the column's group"),
    "n_shared": Quantity("igse", "Shared elements"),
    "true_overlap": Quantity("igse", "Fraction of the smaller set in the larger"),
    "drawn_overlap": Quantity("igse", "Fraction of the smaller ellipse in the larger"),
    "igse": Quantity("igse", "Divergence between Gaussians", True),
    "set_divergence": Quantity("igse", "Divergence between sets", True),
}
PAIR_TOOLS = ("hyperdga", "hyper_baselines", "hyperdga_test")


def format_column_name(groupby: str | Iterable[str]) -> str:
    """Format `groupby`, one column or several, as it appears in keys and `params`."""
    return "_".join(map(str, to_list(groupby)))


def read_stored_mask(adata: AnnData, params: Mapping[str, Any]) -> np.ndarray:
    """Read the mask column that a result's `params` name. If there is none in `obs`, all cells are selected."""
    mask = params.get("mask")
    return read_mask(adata, mask if mask in adata.obs.columns else None)


def compute_label_digest(adata: AnnData, params: Mapping[str, Any], groups: list[str], strata: list[str] | None) -> str:
    """Hash the assignment of cells, identified by their points, to `groups` and `strata`, ignoring the cell order.

    A mask that is an array is not applied, because no result stores it.
    """
    factors = read_stored_mask(adata, params).astype(np.uint64)
    for column, names in (params["groupby"], groups), (params.get("within", ""), strata):
        if names:
            labels = Labels(adata, column)
            label_hashes = pd.util.hash_array(np.array(labels.names, object)) * pd.Index(labels.names).isin(names)
            factors *= np.append(label_hashes, np.uint64(0))[labels.codes]
    cells = np.flatnonzero(factors)
    if params.get("use") in adata.obsm:
        hashes = hash_cells(read_embedding(adata, params["use"]), cells)
    else:
        hashes = pd.util.hash_array(np.asarray(adata.obs_names[cells], object))
    return f"{hashes @ factors[cells]:016x}"


def check_labels_unchanged(adata: AnnData, result: Result) -> None:
    """Raise `ValueError` if the groups of `result` no longer have the cells that it was computed from."""
    params = result["params"]
    if "label_digest" not in params:  # earlier releases store none
        return
    digest = compute_label_digest(adata, params, result["groups"] + result["references"], result.get("strata"))
    if digest != params["label_digest"]:
        raise ValueError(
            f"The groups of {params['groupby']!r} no longer have the cells that this result was computed from: labels "
            f"have changed, or cells were removed. Run hd.tl.{params['tool']} again."
        )


def make_pair_result(
    adata: AnnData, tool: str, selection: Selection, params: Mapping[str, Any], **values: np.ndarray
) -> Result:
    """Assemble the result of a pair tool, from a value of each quantity for each of `selection.pairs`."""
    n_a, n_b = selection.cell_counts
    digests, reference_digests = selection.digests
    arrays = {name: selection.scatter_to_matrix(value) for name, value in values.items()}
    for name, matrix in arrays.items():
        if name in QUANTITIES and QUANTITIES[name].is_distance:
            matrix[selection.diagonal & (n_a > 0)] = 0
    arrays |= {"n_a": n_a, "n_b": n_b, "digests": digests, "reference_digests": reference_digests}
    if selection.strata:
        entries = {**arrays, "strata": selection.strata}
    else:
        entries = {name: by_stratum[0] for name, by_stratum in arrays.items()}
    label_digest = compute_label_digest(
        adata, selection.params, selection.groups + selection.references, selection.strata
    )
    params = {**selection.params, **params, "label_digest": label_digest}
    return make_result(tool, params, groups=selection.groups, references=selection.references, **entries)


def store_result(
    adata: AnnData,
    key: str | None,
    result: Result,
    columns: Mapping[str, Any] | None = None,
    stale_columns: Iterable[str] = (),
) -> Result | None:
    """Write `result` and its `columns` of `obs`, or return it if `key` is `None`.

    The columns in `stale_columns`, and those of the result that is replaced, are removed.
    """
    if key is None:
        return result
    columns = columns or {}
    removed_columns = {*stale_columns, *list_written_columns(adata.uns.get(key))} - {*columns}
    if columns:
        names = [*columns]
        result["params"]["column"] = names[0] if len(names) == 1 else np.array(names, object)
    adata.uns[key] = result
    if removed_columns & {*adata.obs.columns}:
        adata.obs = load_table(adata.obs).drop(columns=[*removed_columns], errors="ignore")
    for name, values in columns.items():
        adata.obs[name] = values
    return None


def check_column_not_stale(adata: AnnData, column: str) -> None:
    """Raise `ValueError` if a tool computed ``obs[column]`` on an embedding that has since been replaced."""
    for key, entry in adata.uns.items():
        if column in list_written_columns(entry):
            check_not_stale(adata, key, read_result(entry))


def _read_current_results(adata: AnnData, keys: Iterable[str]) -> dict[str, Result]:
    results = {key: read_result(adata.uns[key]) for key in keys}
    for key, result in results.items():
        check_not_stale(adata, key, result)
    return results


def _group_default_keys(entries: Mapping[str, Any], tools: tuple[str, ...]) -> dict[str, list[str]]:
    """Return, for each `groupby` column, the default keys of `entries` that `tools` wrote."""
    by_column: dict[str, list[str]] = {}
    for tool in tools:
        for key, entry in entries.items():
            column = get_params(entry).get("groupby", "")
            if get_tool_name(entry) == tool and key == make_default_key(tool, column):
                by_column.setdefault(column, []).append(key)
    return by_column


def find_results(
    container: ResultContainer,
    tools: tuple[str, ...],
    groupby: ColumnKey | Iterable[ColumnKey] | None,
    keys: list[ResultKey] | None,
) -> dict[str, Result]:
    """Read the results under `keys`, or else those that `tools` wrote under their default keys for one column."""
    if isinstance(container, Mapping) and get_tool_name(container):
        return {"result": read_result(container)}
    if not is_annotated(container):
        raise TypeError(f"Expected an AnnData, or a result from out=True, not this {type(container).__name__}.")
    adata = cast(AnnData, container)
    entries = {key: entry for key, entry in adata.uns.items() if get_tool_name(entry)}
    if keys:
        names = [resolve_key(key, "key", "uns", adata.uns) for key in keys]
        for key in names:
            if key not in entries:
                raise KeyError(f"adata.uns has no sc-hyperdga result {key!r}. {format_suggestions(key, entries)}")
        return _read_current_results(adata, names)

    by_column = _group_default_keys(entries, tools)
    if groupby is None and len(by_column) > 1:
        raise ValueError(
            f"There are several results. Choose one with groupby= ({', '.join(map(repr, filter(None, by_column)))}), "
            f"or by its key ({', '.join(repr(key) for default_keys in by_column.values() for key in default_keys)})."
        )
    column = next(iter(by_column), None)
    if groupby is not None:
        existing_keys = {*adata.obs.columns, *by_column}
        column = format_column_name([resolve_key(name, "groupby", "obs", existing_keys) for name in to_list(groupby)])
    if column not in by_column:
        call = f"hd.tl.{tools[0]}(adata, {'groupby' if groupby is None else repr(groupby)})"
        alternative = f", or pass one of these keys: {list(entries)}" if entries else ""
        raise KeyError(f"No stored result. Run {call} first{alternative}.")
    return _read_current_results(adata, by_column[column])


def find_quantity(
    container: ResultContainer, value: str, groupby: ColumnKey | Iterable[ColumnKey] | None, key: ResultKey | None
) -> Result:
    """Read the result that contains the matrix `value`."""
    if value not in QUANTITIES and value not in ("n_a", "n_b"):
        raise KeyError(f"There is no quantity {value!r}. {format_suggestions(value, QUANTITIES)}")
    tools = (QUANTITIES[value].tool,) if value in QUANTITIES else PAIR_TOOLS
    result = next(iter(find_results(container, tools, groupby, None if key is None else [key]).values()))
    if value not in result:
        available = [name for name in QUANTITIES if name in result]
        raise KeyError(
            f"This result contains {available}. For {value!r}, rerun hd.tl.{tools[0]}, and request it if optional."
        )
    return result


def mask_self_pairs(result: Result) -> np.ndarray:
    """Return a mask of the entries of groups × references that compare a group with itself."""
    groups = np.array(result["groups"], object)
    references = np.array(result["references"], object)
    if result["params"].get("rest"):  # a group may itself be named "rest"
        return np.zeros((len(groups), len(references)), bool)
    return groups[:, None] == references
