"""Access to scanpy's plots. It has no API for its colours or figure settings, so they are read from a dummy plot."""

from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure


def import_scanpy_plots() -> ModuleType:
    """Return scanpy's matplotlib plotting module under any preset. The import is deferred, as it takes seconds."""
    import scanpy as sc

    return sc.pl.legacy


def _make_dummy_adata(n_groups: int) -> AnnData:
    names = np.arange(n_groups).astype(str)
    obs = pd.DataFrame({"group": pd.Categorical(names, names)}, index=names)
    return AnnData(obs=obs, obsm={"dummy": np.zeros((n_groups, 2))})


def _draw_offscreen(dummy: AnnData, **keywords: Any) -> Axes:
    ax = Figure().add_subplot()
    return import_scanpy_plots().embedding(dummy, "dummy", ax=ax, legend_loc=None, show=False, save=False, **keywords)


def resolve_palette(palette: Any, n_groups: int) -> list[str]:
    """Return the colours that scanpy takes from `palette`: a list (R's names included), a cycler or a colormap name."""
    if isinstance(palette, np.ndarray):  # colours that were read from a file are an array
        palette = palette.tolist()
    dummy = _make_dummy_adata(n_groups)
    _draw_offscreen(dummy, color="group", palette=palette)
    return [to_hex(color) for color in dummy.uns["group_colors"]]


def is_vector_friendly() -> bool:
    """Return whether :func:`scanpy.set_figure_params` enabled rasterised markers in PDF and SVG files."""
    return bool(_draw_offscreen(_make_dummy_adata(1)).collections[0].get_rasterized())
