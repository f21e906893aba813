"""Colour scale of a column of local fold changes."""

from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from ..._data.entries import get_tool_result
from ..._data.labels import read_column
from ..._data.overwrite import list_written_columns
from .common import escape_mathtext, truncate_label

_COLUMN_SUFFIX = "_log2fc"
_MAX_FALSE_DISCOVERY_RATE = 0.1
_SATURATION_QUANTILE = 0.99
"""The colour scale ends at this quantile of the absolute values, so that outliers do not reduce the contrast."""


class FoldChange(NamedTuple):
    """Fold changes with NaN where not significant, the limit of their colour scale, and the colour bar label."""

    values: np.ndarray
    limit: float
    label: str


def read_fold_change(adata: AnnData, column: str, values: np.ndarray, cells: np.ndarray) -> FoldChange | None:
    """Return the `values` of `cells` as a `FoldChange`, if `tl.local_alignment` wrote `column` as fold changes."""
    key = column.removesuffix(_COLUMN_SUFFIX)
    result = get_tool_result(adata.uns, key, "local_alignment")
    if key == column or result is None or column not in list_written_columns(result):
        return None
    first_group, second_group = map(truncate_label, result["groups"])
    label = f"log₂ {second_group} / {first_group}"
    limit = float(np.quantile(np.abs(np.append(values[np.isfinite(values)], 0)), _SATURATION_QUANTILE)) or 1
    if (pvalue_column := f"{key}_pvalue_adj") in list_written_columns(result) and pvalue_column in adata.obs.columns:
        values = np.where(
            read_column(adata, pvalue_column).to_numpy(float)[cells] <= _MAX_FALSE_DISCOVERY_RATE, values, np.nan
        )
        label += f"\n(grey: false discovery rate over {_MAX_FALSE_DISCOVERY_RATE:.0%})"
    return FoldChange(values, limit, escape_mathtext(label))


def style_fold_change(panel: Axes, fold_change: FoldChange, options: dict[str, Any]) -> None:
    """Give `panel` a diverging colour scale centred on 0, unless `options` sets the colormap or the limits."""
    scatter = next(collection for collection in panel.collections if collection.get_array() is not None)
    if options.get("cmap") is None and options.get("color_map") is None:
        scatter.set_cmap(mpl.colormaps["RdBu_r"].with_extremes(bad=tuple(scatter.get_cmap().get_bad())))
    if all(options.get(name) is None for name in ("vmin", "vmax", "vcenter", "norm")):
        scatter.set_clim(-fold_change.limit, fold_change.limit)
    if scatter.colorbar:
        scatter.colorbar.set_label(fold_change.label, fontsize=8)
