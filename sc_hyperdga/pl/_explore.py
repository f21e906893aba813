import math
from numbers import Real
from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import check_integer
from .._data.accessors import ColumnKey, EmbeddingKey, LayerKey
from .._data.embeddings import read_points
from .._data.labels import Mask, read_column, read_mask
from .._data.results import check_column_not_stale
from .._docs import expand_shared_parameters
from ._poincare import _read_groups
from ._shared.color_keys import ColorKey, Colors, resolve_color_keys
from ._shared.colors import get_group_colors
from ._shared.common import check_flags, format_projection_note, project_to_disk
from ._shared.expression import read_expression
from ._shared.fold_change import read_fold_change
from ._shared.view import Center, center_points
from .explore._data import pack_cells, pack_fold_change, pack_groups, pack_values
from .explore._page import Explorer

_TOTAL_MARKER_AREA = 80_000
"""Total area of the markers, in square pixels. Higher values show isolated cells better, but increase overplotting."""

_MIN_MARKER_DIAMETER = 1.5
_MAX_MARKER_DIAMETER = 9.0
"""Bounds of the default diameter, in pixels. Smaller markers are faint, and larger ones occlude their neighbours."""


def _resolve_marker_diameter(size: float | None, n_cells: int) -> float:
    if size is None:
        return float(np.clip(math.sqrt(_TOTAL_MARKER_AREA / n_cells), _MIN_MARKER_DIAMETER, _MAX_MARKER_DIAMETER))
    if not (isinstance(size, Real) and 0 < size < math.inf):
        raise ValueError(f"size must be a positive number of pixels, not {size!r}.")
    return float(size)


def _pack_color_column(adata: AnnData, color_key: ColorKey, cells: np.ndarray) -> dict[str, Any]:
    key, gene_source = color_key
    if gene_source:
        return pack_values(key, read_expression(adata, key, gene_source)[cells].astype(float))
    check_column_not_stale(adata, key)
    column = read_column(adata, key)
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)[cells]
        if fold_change := read_fold_change(adata, key, values, cells):
            return pack_fold_change(key, values, fold_change)
        return pack_values(key, values)
    groups = _read_groups(adata, key, cells)
    return pack_groups(key, groups, get_group_colors(adata, key, list(groups.categories)))


@expand_shared_parameters
def explore(
    adata: AnnData,
    color: Colors = None,
    *,
    use: EmbeddingKey = "X_poincare",
    mask: Mask = None,
    center: Center = None,
    layer: LayerKey | None = None,
    use_raw: bool | None = None,
    gene_symbols: ColumnKey | None = None,
    size: float | None = None,
    title: str = "",
    height: int = 600,
) -> Explorer:
    """Plot an interactive Poincaré disk, in which dragging centres any branch while the other cells stay in view.

    The page shows the `center=` that reproduces the view in :func:`poincare`. If the embedding has more than two
    dimensions, the page draws a 2-D projection, labels it as such, and shows no `center=`.

    Parameters
    ----------
    {adata}
    color
        Columns of `obs`, or genes. A menu switches between them, and the tooltip of a cell lists all its values.
    {use}
    {mask}
    center
        The cell, group or point that is initially at the origin, as in :func:`poincare`.
    layer, use_raw, gene_symbols
        The source of expression values and gene names, as in scanpy.
    size
        The diameter of a marker at the centre, in pixels. The default decreases with the number of cells.
    title
        The page's heading.
    height
        The height of the page in a notebook, in pixels.

    Returns
    -------
    An :class:`Explorer`. Jupyter displays it, and its `save("embedding.html")` writes one file that works offline.
    The file contains the names, coordinates and `color` values of the drawn cells, and no other data.

    Examples
    --------
    >>> hd.pl.explore(hd.datasets.branching(), ["cell_type", "gene0"])
    <Explorer of ... cells: show it in Jupyter, or call .save('embedding.html')>
    """
    color_keys = resolve_color_keys(adata, color, layer=layer, use_raw=use_raw, gene_symbols=gene_symbols)
    check_flags(use_raw=use_raw)
    check_integer("height", height, 1)
    cells = np.flatnonzero(read_mask(adata, mask))
    if not len(cells):
        raise ValueError("Nothing to draw: mask= selects no cells.")
    marker_diameter = _resolve_marker_diameter(size, len(cells))

    points = read_points(adata, use, cells)
    n_dimensions = points.shape[1]
    is_planar = n_dimensions == 2
    initial_center = np.zeros(2)
    if is_planar:
        # The page applies the translation, so that its `center=` refers to the stored coordinates.
        # Translating `center` to the origin takes the origin to `-center`.
        initial_center -= center_points(adata, use, np.zeros((1, 2)), center)[0]
    else:
        points = project_to_disk(center_points(adata, use, points, center))

    columns = [_pack_color_column(adata, key, cells) for key in dict.fromkeys(color_keys)]
    cell_count_label = "1 cell" if len(cells) == 1 else f"{len(cells):,} cells"
    data = {
        **pack_cells(points, adata.obs_names[cells]),
        "columns": columns,
        "initialCenter": initial_center.tolist(),
        "isPlanar": is_planar,
        "markerDiameter": marker_diameter,
        "title": str(title),
        "summary": cell_count_label + format_projection_note(n_dimensions).replace("\n", ", "),
    }
    return Explorer(data, height)
