"""Colours of groups."""

from collections.abc import Mapping
from itertools import chain, cycle
from typing import Any

import matplotlib.pyplot as plt
from anndata import AnnData
from matplotlib.colors import is_color_like, to_hex

from ..._data.entries import load_value
from ..._data.labels import Labels, format_label, read_column, to_list
from ..._log import logger
from .scanpy_adapter import import_scanpy_plots, resolve_palette

_MAX_GROUPS_FOR_NEW_PALETTE = 10
"""Up to this many groups of a larger column get a new palette: a subset of a long one can be pale, dark or similar."""


def get_default_palette(n_colors: int) -> list[str]:
    """Return scanpy's default palette for `n_colors` groups. Colours repeat if `n_colors` exceeds 102."""
    palettes = import_scanpy_plots().palettes
    style_colors = plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
    candidates = [
        colors for colors in (style_colors, palettes.default_20, palettes.default_28) if len(colors) >= n_colors
    ]
    colors = candidates[0] if candidates else palettes.default_102
    return [to_hex(colors[k % len(colors)]) for k in range(n_colors)]


def _list_groups(adata: AnnData, column: str) -> list[str]:
    """List the groups of `column` in the order in which a list of colours is assigned to them."""
    if read_column(adata, column).dtype == bool:
        return ["False", "True"]
    labels = Labels(adata, column)
    return [labels.names[code] for code in labels.sort_codes(range(len(labels.names)))]


def _to_hex_colors(color_by_group: Mapping[Any, Any]) -> dict[str, str]:
    colors = list(color_by_group.values())
    if not all(map(is_color_like, colors)):
        colors = resolve_palette(colors, len(colors))
    return dict(zip(map(format_label, color_by_group), map(to_hex, colors), strict=True))


def _read_stored_colors(adata: AnnData, column: str, names: list[str]) -> dict[str, str]:
    """Read the colours of `column` from `uns`. As in scanpy, ignore a list that is too short or has invalid colours."""
    key = f"{column}_colors"
    stored_colors = load_value(adata.uns.get(key, []))
    if not isinstance(stored_colors, Mapping):
        if len(to_list(stored_colors)) < len(names):
            return {}
        stored_colors = dict(zip(names, to_list(stored_colors), strict=False))
    try:
        return _to_hex_colors(stored_colors)
    except ValueError as error:
        logger.warning(f"Using default colours instead of adata.uns[{key!r}]. {error}")
        return {}


def get_group_colors(adata: AnnData, column: str, groups: list[str]) -> list[str]:
    """Return the colours of `groups`, from `uns` if stored. A group without a stored colour gets an unused one."""
    names = _list_groups(adata, column)
    color_by_group = _read_stored_colors(adata, column, names)
    if not color_by_group:
        if len(groups) <= _MAX_GROUPS_FOR_NEW_PALETTE < len(names):
            return get_default_palette(len(groups))
        color_by_group = dict(zip(names, get_default_palette(len(names)), strict=True))
    used_colors = set(color_by_group.values())
    candidates = get_default_palette(len({*color_by_group, *groups}))
    fallback_colors = chain((color for color in candidates if color not in used_colors), cycle(candidates))
    return [color_by_group.get(name) or next(fallback_colors) for name in groups]


def get_palette_colors(adata: AnnData, column: str, groups: list[str], user_palette: Any) -> list[str]:
    """Return the colours of `groups` in the user's `palette`. A list is matched to all groups, drawn or not."""
    try:
        if isinstance(user_palette, Mapping):
            color_by_group = _to_hex_colors(user_palette)
        else:
            names = _list_groups(adata, column)
            color_by_group = dict(zip(names, resolve_palette(user_palette, len(names)), strict=False))
    except ValueError as error:
        raise ValueError(f"palette= is invalid. {error}") from None
    for name in groups:
        if name not in color_by_group:
            raise KeyError(f"palette= has no colour for the group {name!r} of {column!r}. Add a colour for it.")
    return [color_by_group[name] for name in groups]
