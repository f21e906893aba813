"""Entries of `uns`: identifying, building and reading those that this package writes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT = 2

Result = dict[str, Any]


def load_value(value: Any) -> Any:
    """Load the Dask arrays that `read_lazy` returns, also inside a mapping."""
    if isinstance(value, Mapping):
        return {key: load_value(item) for key, item in value.items()}
    return value.compute() if hasattr(value, "compute") else value


def unwrap_scalar(value: Any) -> Any:
    """Restore a scalar that a file converter wrapped in an array, or cast from an integer to a float."""
    value = load_value(value)
    if isinstance(value, np.ndarray | np.generic | list) and np.size(value) == 1:
        value = np.asarray(value).item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def get_params(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the unwrapped `params` of `entry`, which any package may have written."""
    return {name: unwrap_scalar(value) for name, value in entry.get("params", {}).items()}


def get_tool_name(entry: object) -> str | None:
    """Return the name of the tool that wrote `entry`, or `None` if it is not a result of this package."""
    if isinstance(entry, Mapping) and "format" in entry and isinstance(entry.get("params"), Mapping):
        return unwrap_scalar(entry["params"].get("tool"))
    return None


def make_default_key(tool: str, subject: str) -> str:
    """Return the default key for the result of `tool` on `subject`. File formats do not allow "/" in a key."""
    return f"{tool}_{subject}".replace("/", "_") if subject else tool


def _to_storable(values: Mapping[str, Any]) -> dict[str, Any]:
    non_null = {name: value for name, value in values.items() if value is not None}
    return {name: np.array(value, object) if isinstance(value, list) else value for name, value in non_null.items()}


def make_result(tool: str, params: Mapping[str, Any], **entries: Any) -> Result:
    """Assemble the result of `tool` from arrays, numbers and lists of names. Values that are `None` are omitted."""
    return {**_to_storable(entries), "params": {"tool": tool, **_to_storable(params)}, "format": FORMAT}


def read_result(entry: Mapping[str, Any]) -> Result:
    """Read a result of this package. Raise `ValueError` if its stored format is newer than `FORMAT`."""
    stored_format = unwrap_scalar(entry["format"])
    if stored_format > FORMAT:
        raise ValueError(
            f"This result has stored format {stored_format}, and this version reads up to {FORMAT}. "
            "Upgrade sc-hyperdga."
        )
    entry = load_value(entry)
    result = {**entry, "params": get_params(entry), "format": stored_format}
    for name in {"groups", "references", "strata"} & {*entry}:
        result[name] = [str(label) for label in np.atleast_1d(entry[name])]
    for name in {"stress", "overlap_error", "precision", "recall", "name"} & {*entry}:
        result[name] = unwrap_scalar(entry[name])
    if stored_format == 1 and "pvalue" in result:  # format 1 has only the edge test
        result["pvalue_edges"] = result["pvalue"]
    return result


def get_tool_result(uns: Mapping[str, Any], key: str, tool: str) -> Result | None:
    """Return the result ``uns[key]``, or `None` if `tool` did not write it."""
    return read_result(uns[key]) if get_tool_name(uns.get(key)) == tool else None
