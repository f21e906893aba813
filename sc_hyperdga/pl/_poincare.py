from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import sparse

from .._arguments import format_suggestions
from .._data.accessors import ColumnKey, EmbeddingKey, LayerKey
from .._data.embeddings import read_points
from .._data.labels import LabelNames, Labels, Mask, format_label, read_column, read_mask, to_list
from .._data.results import check_column_not_stale
from .._docs import expand_shared_parameters
from ._shared.color_keys import Colors, resolve_color_keys
from ._shared.colors import get_group_colors, get_palette_colors
from ._shared.common import (
    MAX_VECTOR_CELLS,
    check_flags,
    draw_boundary,
    escape_mathtext,
    format_projection_note,
    project_to_disk,
    truncate_label,
)
from ._shared.expression import read_expression
from ._shared.fast_scatter import batch_large_scatters
from ._shared.fold_change import read_fold_change, style_fold_change
from ._shared.keywords import prepare_scanpy_keywords, read_edges
from ._shared.output import Output
from ._shared.scanpy_adapter import import_scanpy_plots
from ._shared.view import Center, center_points, draw_rings, fit_view

_TOTAL_MARKER_AREA = 80_000
"""The total area of all markers, in square points. More shows isolated cells better, but increases overplotting."""

_MAX_MARKER_AREA = 100
"""In square points. Prevents the markers of a small dataset from filling the disk."""


class _LabelPlaceholders:
    """Placeholders that scanpy draws instead of the labels, since it fails on "$a_$" and skips "" and "_a"."""

    def __init__(self) -> None:
        self._placeholder_by_name: dict[str, str] = {}

    def add_label(self, name: str) -> str:
        return self._placeholder_by_name.setdefault(name, f"placeholder {len(self._placeholder_by_name)}")

    def get_placeholder(self, name: str) -> str:
        if name not in self._placeholder_by_name:
            raise KeyError(
                f"The drawn cells have no group {name!r}. {format_suggestions(name, self._placeholder_by_name)}"
            )
        return self._placeholder_by_name[name]

    def restore_labels(self, texts: Iterable[Any]) -> None:
        name_by_placeholder = {placeholder: name for name, placeholder in self._placeholder_by_name.items()}
        for text in texts:
            if text.get_text() in name_by_placeholder:
                text.set_text(escape_mathtext(truncate_label(name_by_placeholder[text.get_text()])))


def _read_groups(adata: AnnData, column: str, cells: np.ndarray) -> pd.Categorical:
    labels = Labels(adata, column)
    names = [labels.names[code] for code in labels.sort_codes(set(np.unique(labels.codes[cells])) - {-1})]
    return pd.Categorical.from_codes(labels.codes[cells], labels.names).set_categories(names)


def _format_titles(user_titles: str | Iterable[str] | None, keys: list[str], n_dimensions: int) -> list[str]:
    """Return a title for each panel: its entry of `user_titles` if there is one, or else its entry of `keys`."""
    titles = [] if user_titles is None else [str(title) for title in to_list(user_titles)]
    titles += [truncate_label(key) for key in (keys or [""])[len(titles) :]]
    return [escape_mathtext(title) + format_projection_note(n_dimensions) for title in titles]


def _add_edges(plot_adata: AnnData, edges: sparse.csr_matrix) -> None:
    plot_adata.obsp["connectivities"] = edges
    plot_adata.uns["neighbors"] = {"connectivities_key": "connectivities"}


def _postprocess_panel(panel: Axes, placeholders: _LabelPlaceholders, n_cells: int, has_frame: bool) -> None:
    """Draw the boundary of the disk on a scanpy scatter plot, and replace its `placeholders` with the group labels."""
    batch_large_scatters(panel)
    draw_boundary(panel)
    panel.set(xlabel="", ylabel="")
    if has_frame:
        panel.set_axis_on()
    if n_cells > MAX_VECTOR_CELLS:
        for collection in panel.collections:
            collection.set_rasterized(True)
    placeholders.restore_labels(panel.texts)
    if legend := panel.get_legend():
        placeholders.restore_labels(legend.get_texts())


@expand_shared_parameters
def poincare(
    adata: AnnData,
    color: Colors = None,
    *,
    use: EmbeddingKey = "X_poincare",
    groups: LabelNames | None = None,
    mask: Mask = None,
    center: Center = None,
    rings: bool = True,
    layer: LayerKey | None = None,
    use_raw: bool | None = None,
    gene_symbols: ColumnKey | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
    **kwargs: Any,
) -> Axes | list[Axes] | Figure:
    """Draw the cells in the Poincaré disk, as :func:`scanpy.pl.umap` draws them in the plane.

    The view is cropped to the cells if they leave much of the disk empty. An embedding with more than two dimensions is
    drawn as a projection, which the title states. Fold changes of :func:`~sc_hyperdga.tl.local_alignment` get a
    diverging colour scale, and are grey where their false discovery rate exceeds 10%.

    Parameters
    ----------
    {adata}
    color
        Columns of `obs`, or genes. Each gets a panel.
    {use}
    groups
        The groups to colour. All other cells are grey.
    {mask}
    center
        The location to move to the origin by an isometry: a cell's name or index, `(column, group)`, or the coordinates
        of a point, as :func:`explore` shows them.
    rings
        Draw rings at equal steps of hyperbolic distance from the origin, which show the scale.
    layer, use_raw, gene_symbols
        The matrix to read genes from, and the column of `var` that holds their symbols, as in scanpy.
    {ax}
    {show}
    {save}
    kwargs
        Passed to :func:`scanpy.pl.embedding`: `size`, `legend_loc`, `cmap`, `vmax`, `ncols`, `title`, `edges`,
        `mask_obs`, `return_fig` and so on. An array must have one value per cell of `adata`, regardless of `mask`.
        `arrows`, `components`, `dimensions`, `projection` and `scale_factor` raise `TypeError`.

    Examples
    --------
    >>> panels = hd.pl.poincare(hd.datasets.branching(), ["cell_type", "gene0"], show=False)
    >>> [ax.get_title() for ax in panels]
    ['cell_type', 'gene0']
    """
    keys = resolve_color_keys(adata, color, layer=layer, use_raw=use_raw, gene_symbols=gene_symbols)
    check_flags(use_raw=use_raw, rings=rings)
    returns_figure = kwargs.pop("return_fig", False)
    output = Output("poincare", ax, False if returns_figure and show is None else show, save)
    cells = np.flatnonzero(read_mask(adata, mask))
    if not len(cells):
        raise ValueError("Nothing to draw: mask= selects no cells.")
    options = prepare_scanpy_keywords(adata, cells, bool(keys), kwargs)
    points = center_points(adata, use, read_points(adata, use, cells), center)
    disk_points = project_to_disk(points)

    # scanpy's plots convert the dtypes of `obs` and write to `uns`, so they get a temporary AnnData.
    # It reuses `obs_names` where possible, because generating a default index is slow.
    cell_names = pd.DataFrame(index=adata.obs_names[cells]) if adata.obs_names.is_unique else None
    plot_adata = AnnData(obs=cell_names, obsm={"X_poincare": disk_points})
    placeholders = _LabelPlaceholders()
    fold_changes = {}
    palette = options.pop("palette", None)
    for panel_index, (key, gene_source) in enumerate(keys):
        if gene_source:
            expression = read_expression(adata, key, gene_source)
            plot_adata.obs[f"panel{panel_index}"] = expression[cells].astype(float)
            continue
        check_column_not_stale(adata, key)
        if (column := read_column(adata, key)).dtype.kind in "iuf":
            numeric_values = column.to_numpy(float, na_value=np.nan)[cells]
            if fold_change := read_fold_change(adata, key, numeric_values, cells):
                fold_changes[panel_index] = fold_change
            plot_adata.obs[f"panel{panel_index}"] = fold_change.values if fold_change else numeric_values
        else:
            values = _read_groups(adata, key, cells)
            names = list(values.categories)
            colors = (
                get_group_colors(adata, key, names)
                if palette is None
                else get_palette_colors(adata, key, names, palette)
            )
            plot_adata.obs[f"panel{panel_index}"] = values.rename_categories(placeholders.add_label)
            plot_adata.uns[f"panel{panel_index}_colors"] = colors
    if groups is not None:
        options["groups"] = [placeholders.get_placeholder(format_label(name)) for name in to_list(groups)]
    neighbors_key = options.pop("neighbors_key", None)
    if options.get("edges"):
        edges = read_edges(adata, cells, neighbors_key)
        _add_edges(plot_adata, edges)
        options["edges"] = edges.nnz > 0  # scanpy fails on a graph without edges
    if options.get("size") is None:
        options["size"] = min(_TOTAL_MARKER_AREA / len(cells), _MAX_MARKER_AREA)
    options["title"] = _format_titles(options.get("title"), [key.name for key in keys], points.shape[1])

    axes = import_scanpy_plots().embedding(
        plot_adata, "X_poincare", color=list(plot_adata.obs) or None, ax=ax, show=False, save=False, **options
    )
    panels = to_list(axes)
    for panel in panels:
        _postprocess_panel(panel, placeholders, len(cells), has_frame=bool(options.get("frameon")))
        fit_view(panel, disk_points)
        if rings:
            draw_rings(panel, disk_points)
    for panel_index, fold_change in fold_changes.items():
        style_fold_change(panels[panel_index], fold_change, options)
    output.save_and_show(panels[0])
    return panels[0].figure if returns_figure else axes
