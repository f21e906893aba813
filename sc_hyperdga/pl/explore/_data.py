"""Serialisation of cells to the JSON that `explore/data.js` reads."""

import base64
import json
import zlib
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from ...geometry._points import gap
from .._shared.fold_change import FoldChange

_POSITION_BITS = 16
"""Rounding moves a cell by a hyperbolic distance under `2 ** (1 - _POSITION_BITS)`, at any radius.

Each bit adds 0.3 MB per million cells.
"""

_VALUE_BITS = 24
"""Bits kept after the leading bit of a non-integer value: about float32 precision. The page shows four digits."""

_COLORMAP_SAMPLE_COUNT = 65
"""Number of colours in a continuous scale. It is odd, so that a centred scale has a colour at zero."""


def _compress_to_base64(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def _pack_numbers(values: np.ndarray) -> str:
    """Compress `values` as float64, grouped by byte plane so that the bytes zeroed by rounding compress well."""
    return _compress_to_base64(np.ascontiguousarray(values, "<f8").view(np.uint8).reshape(len(values), 8).T.tobytes())


def _round_to_bits(values: np.ndarray, scales: np.ndarray, n_bits: int) -> np.ndarray:
    """Round `values` to multiples of `2 ** (floor(log2(abs(scales))) - n_bits)`."""
    shifts = n_bits + 1 - np.frexp(scales)[1]
    return np.ldexp(np.rint(np.ldexp(values, shifts)), -shifts)


def _sample_colormap(colormap: str | None) -> list[str]:
    return [to_hex(color) for color in plt.get_cmap(colormap)(np.linspace(0, 1, _COLORMAP_SAMPLE_COUNT))]


def pack_cells(points: np.ndarray, names: pd.Index) -> dict[str, str]:
    """Pack the `names` and `points` of cells. The precision of a point increases toward the boundary."""
    x, y = _round_to_bits(points, gap(points)[:, None], _POSITION_BITS).T
    names_json = json.dumps([str(name) for name in names], separators=(",", ":"))
    return {"x": _pack_numbers(x), "y": _pack_numbers(y), "names": _compress_to_base64(names_json.encode())}


def pack_groups(name: str, groups: pd.Categorical, colors: list[str]) -> dict[str, Any]:
    """Pack the categorical column `groups`, with the size and colour of each category."""
    is_labeled = groups.codes >= 0
    return {
        "name": name,
        "values": _pack_numbers(np.where(is_labeled, groups.codes, np.nan)),
        "groups": list(groups.categories),
        "groupSizes": np.bincount(groups.codes[is_labeled], minlength=len(colors)).tolist(),
        "colors": colors,
    }


def pack_values(name: str, values: np.ndarray) -> dict[str, Any]:
    """Pack a numeric column. If `values` has both signs, the colour scale is centred on zero."""
    rounded = np.where(values == np.rint(values), values, _round_to_bits(values, values, _VALUE_BITS))
    finite_values = rounded[np.isfinite(rounded)]
    vmin = float(finite_values.min()) if len(finite_values) else 0.0
    vmax = float(finite_values.max()) if len(finite_values) else 0.0
    is_centered = vmin < 0 < vmax
    if is_centered:
        vmax = max(vmax, -vmin)
        vmin = -vmax
    return {
        "name": name,
        "values": _pack_numbers(rounded),
        "vmin": vmin,
        "vmax": vmax,
        "isCentered": is_centered,
        "colors": _sample_colormap("coolwarm" if is_centered else None),
    }


def pack_fold_change(name: str, values: np.ndarray, fold_change: FoldChange) -> dict[str, Any]:
    """Pack local fold changes. Non-significant cells are muted (grey), and keep their `values` for the tooltip."""
    return pack_values(name, values) | {
        "muted": _pack_numbers(np.isnan(fold_change.values)),
        "vmin": -fold_change.limit,
        "vmax": fold_change.limit,
        "isCentered": True,
        "colors": _sample_colormap("RdBu_r"),
        "caption": fold_change.label.replace(r"\$", "$"),  # undo the escaping for Matplotlib
    }
