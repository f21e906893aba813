"""Reading sets from the containers in which users store them."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

Sets = Mapping[Any, Iterable[Hashable]] | Iterable[Iterable[Hashable]]
NamedSets = list[tuple[Any, Any]]

_MAX_REPEATED_FRACTION = 1 / 3
"""The maximum fraction of duplicates in a column of elements. In a long table's column of set names, at least half of
the entries are duplicates."""
_CONVERSION_HINT = (
    "Convert it to a dict. With a row for each member: table.groupby(set_column)[element_column].agg(list).to_dict(). "
    "With scores, and a row for each element: {name: table.index[table[name] > 0] for name in table}, after table.T if "
    "the rows are sets. With a list in each column: table.to_dict('list')."
)


def clean_element(element: Any) -> Any:
    """Strip the whitespace around a string `element`. Return `None` if `element` is blank or missing."""
    if isinstance(element, str):
        return element.strip() or None
    is_equal = element == element  # neither NaN nor pandas' NA is equal to itself
    return element if isinstance(is_equal, bool | np.bool_) and is_equal else None


def _drop_missing(values: Iterable[Any]) -> list[Any]:
    return [value for value in map(clean_element, values) if value is not None]


def _is_indicator(values: Iterable[Any]) -> bool:
    return all(value in (0, 1, "0", "1") for value in _drop_missing(values))


def _has_many_repeats(values: list[Any]) -> bool:
    non_missing = _drop_missing(values)
    return len(non_missing) - len(set(map(str, non_missing))) > _MAX_REPEATED_FRACTION * len(non_missing)


def _read_long_table(columns: Mapping[Any, list[Any]]) -> NamedSets:
    """Read decoupler's long format, skipping rows whose `weight` is 0."""
    weights = columns.get("weight", [1] * len(columns["source"]))
    members: dict[Any, list[Any]] = {}
    for source, target, weight in zip(columns["source"], columns["target"], weights, strict=True):
        name = clean_element(source)
        if name is not None and clean_element(weight) != 0:
            members.setdefault(name, []).append(target)
    return list(members.items())


def _read_indicator_table(columns: NamedSets, elements: list[Any], argument: str) -> NamedSets:
    if len(columns) > len(elements):
        raise ValueError(
            f"{argument} is a table of 0 and 1 with more columns ({len(columns):,}) than rows ({len(elements):,}), so "
            f"either its rows or its columns may be the sets. {_CONVERSION_HINT}"
        )
    return [
        (name, [element for element, value in zip(elements, values, strict=True) if clean_element(value) in (1, "1")])
        for name, values in columns
    ]


def _describe_ambiguity(name: Any, values: list[Any], has_row_names: bool) -> str | None:
    """Return the reason why the column `values` may not be a list of elements, or `None`."""
    non_missing = _drop_missing(values)
    if any(isinstance(value, float) and not value.is_integer() for value in non_missing):
        return f"column {name!r} contains non-integer numbers, which may be scores"
    if has_row_names and all(isinstance(value, int | float) for value in non_missing):
        return f"column {name!r} is numeric, and the rows have names"
    if _has_many_repeats(non_missing):
        return f"column {name!r} has many duplicates, like the set names of a long table"
    return None


def _read_table(table: Any, argument: str) -> NamedSets:
    columns = [(name, values.tolist()) for name, values in table.items()]
    columns_by_name = dict(columns)
    if {"source", "target"} <= columns_by_name.keys() and len(set(columns_by_name["source"])) < len(table):
        return _read_long_table(columns_by_name)

    row_names = table.index.tolist()
    indicators = [(name, values) for name, values in columns if _is_indicator(values)]
    if len(indicators) == len(columns):
        return _read_indicator_table(indicators, row_names, argument)
    first_values = columns[0][1]
    has_element_column = len(columns) > 2 and indicators == columns[1:] and not _has_many_repeats(first_values)
    if has_element_column:
        return _read_indicator_table(indicators, first_values, argument)

    has_row_names = any(isinstance(name, str) for name in row_names)
    for name, values in columns:
        if reason := _describe_ambiguity(name, values, has_row_names):
            raise ValueError(f"{argument} is a table with an ambiguous format: {reason}. {_CONVERSION_HINT}")
    return columns


def list_named_sets(sets: Any, argument: str, first_index: int = 0) -> NamedSets:
    """Return the (name, collection) pairs of `sets`. Unnamed sets are numbered from `first_index`."""
    if isinstance(sets, str) or not isinstance(sets, Iterable):
        raise TypeError(f"{argument} must be a mapping from names to sets, not a {type(sets).__name__}.")
    if isinstance(sets, np.ndarray) and sets.dtype.names:  # as scanpy stores the names of marker genes
        return [(name, sets[name].tolist()) for name in sets.dtype.names]
    if not hasattr(sets, "items"):
        return list(enumerate(sets, first_index))
    return _read_table(sets, argument) if hasattr(sets, "columns") else list(sets.items())
