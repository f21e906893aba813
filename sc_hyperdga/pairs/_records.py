"""Result records: named tuples or dicts of arrays with one entry per pair, possibly nested."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def concatenate_records(records: Sequence[Any], order: np.ndarray | None = None) -> Any:
    """Concatenate `records` field by field, and index the result with `order` if given. A field may be a scalar."""
    first_record = records[0]
    if isinstance(first_record, dict):
        return {name: concatenate_records([record[name] for record in records], order) for name in first_record}
    if isinstance(first_record, tuple):
        return type(first_record)(*(concatenate_records(fields, order) for fields in zip(*records, strict=True)))
    concatenated = np.concatenate([np.atleast_1d(field) for field in records])
    return concatenated if order is None else concatenated[order]


def update_record[Record](record: Record, selection: np.ndarray, values: Record) -> Record:
    """Assign `values` to the entries `selection` of each field of a non-nested `record`, in place."""
    for field, new_values in zip(record, values, strict=True):  # type: ignore[call-overload]
        field[selection] = new_values
    return record
