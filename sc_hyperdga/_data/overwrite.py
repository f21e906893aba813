"""Which existing keys a tool may overwrite.

A tool replaces the keys of `uns` and the columns of `obs` that start with its own name, and those that its earlier
result lists. An explicit destination may also replace the tool's input, `X_poincare` or a neighbour graph, which is
logged. Any other conflict raises `ValueError`.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from anndata.acc import AdRef, GraphAcc, ItemAcc, MultiAcc

from .._log import logger
from .accessors import Slot, resolve_location
from .entries import get_params, get_tool_name, make_default_key
from .labels import check_annotated, to_list

Out = bool | str | AdRef | MultiAcc | GraphAcc | ItemAcc


class Destination(NamedTuple):
    """The location of a tool's output. `key` is `None` for the default, and `slot` is `None` for `key_added`."""

    slot: Slot | None
    key: str | None
    is_returned: bool


def has_prefix(key: str, tool: str) -> bool:
    """Return whether `key` is the name `tool`, alone or with a suffix."""
    return f"{key}_".startswith(f"{tool}_")


def check_overwrite(
    adata: AnnData, slot: Slot, key: str, *, is_own: bool, is_replaceable: bool = False, is_explicit: bool = False
) -> None:
    """Raise `ValueError` if `key` exists in `slot`, unless it `is_own`, or `is_replaceable` and `is_explicit`."""
    container = adata.obs.columns if slot == "obs" else getattr(adata, slot)
    if is_own or key not in container:
        return
    location = f"adata.{slot}[{key!r}]"
    if is_replaceable and is_explicit:
        logger.warning(f"Replacing {location}, which was passed as the destination.")
        return
    content = "data"
    if slot == "uns":
        tool_name = get_tool_name(container[key])
        content = f"a result of {tool_name}" if tool_name else f"a {type(container[key]).__name__}"
    hint = f"pass out='{slot}.{key}' to replace it" if is_replaceable and slot == "obsm" else "delete it first"
    raise ValueError(
        f"{location} contains {content} that this tool did not write. Choose another key with out=, or {hint}."
    )


def resolve_destination(adata: AnnData, slots: tuple[Slot, ...], *, key_added: str | None, out: Out) -> Destination:
    """Resolve `out` and `key_added` for a tool that writes to `slots`. Raise if the destination is invalid."""
    check_annotated(adata)
    is_returned = False
    slot, key = None, key_added
    if isinstance(out, bool | np.bool_):
        is_returned = bool(out)
    elif key_added is not None:
        raise TypeError(f"out={out!r} and key_added={key_added!r} both name a destination. Omit key_added.")
    else:
        slot, key = resolve_location(out, "out", slots)
        if slot is None:
            example = f"A.{slots[0]}[{key.removeprefix(f'{slots[0]}.')!r}]"
            raise TypeError(
                f"out must be True, False or an accessor, not {out!r}. Pass out={example}, with A from anndata.acc."
            )
    if key is not None and (not isinstance(key, str) or not key or "/" in key):
        raise ValueError(f"The output key must be a non-empty string without '/', which files reserve, not {key!r}.")
    if not is_returned and adata.is_view and adata.isbacked:
        raise ValueError("A view of a backed AnnData cannot be written to. Pass out=True, or use adata.to_memory().")
    return Destination(slot, key, is_returned)


def check_result_overwrite(adata: AnnData, key: str, tool: str) -> None:
    """Raise `ValueError` if ``uns[key]`` is user data, or the result of a tool other than `tool`."""
    stored_tool = get_tool_name(adata.uns.get(key))
    check_overwrite(adata, "uns", key, is_own=stored_tool == tool if stored_tool else has_prefix(key, tool))


def resolve_output_key(adata: AnnData, tool: str, groupby: str, destination: Destination) -> str | None:
    """Return the key of `uns` to write, or `None` if the result is to be returned."""
    if destination.is_returned:
        return None
    key = destination.key or make_default_key(tool, groupby)
    check_result_overwrite(adata, key, tool)
    return key


def list_written_columns(entry: Any) -> list[str]:
    """List the columns of `obs` that an entry of `uns` records as its output."""
    return to_list(get_params(entry).get("column", [])) if get_tool_name(entry) else []


def check_column_overwrite(adata: AnnData, key: str, tool: str, columns: Iterable[str]) -> None:
    """Raise `ValueError` if one of `columns`, which the result ``uns[key]`` of `tool` is to write, is user data."""
    written_columns = list_written_columns(adata.uns.get(key))
    for column in columns:
        check_overwrite(adata, "obs", column, is_own=has_prefix(column, tool) or column in written_columns)
