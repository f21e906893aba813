from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Circle

from .. import delaunay
from .._arguments import check_choice
from .._data.accessors import ColumnKey, EmbeddingKey
from .._data.labels import LabelNames, Mask
from .._data.selection import select_cells
from .._docs import expand_shared_parameters
from ..geometry import centroid, move_to_origin, to_klein
from ..geometry._models import from_klein
from ..metrics._hyperdga import count_graph_edges
from ._shared.colors import get_group_colors
from ._shared.common import (
    MAX_VECTOR_CELLS,
    check_flags,
    draw_boundary,
    draw_side_legend,
    escape_mathtext,
    estimate_legend_width,
    format_projection_note,
    project_to_disk,
    truncate_label,
)
from ._shared.lines import GeodesicCollection, compute_voronoi_edges, to_complex
from ._shared.output import Output
from ._shared.scanpy_adapter import is_vector_friendly

_HETEROGENEOUS_STYLE = {"color": "0.08"}
_PRUNED_STYLE = {"color": "#d62728", "linestyle": (0, (3, 2))}
_VORONOI_STYLE = {"color": "0.7"}

_CENTROID_SAMPLE_SIZE = 20_000
"""Approximate number of cells used to centre the view. More would take longer, and barely change the centroid."""

_MAX_LEGEND_GROUPS = 102
"""The length of scanpy's longest palette. Beyond it colours repeat, and a legend would mislead."""

_MARKER_LAYER_COUNT = 30
"""Approximate total number of marker layers. More interleave the groups more evenly, but each is an artist to draw."""

_MIN_FULL_DISK_SPAN = 1.7
"""The view is cropped, and loses part of the boundary, if the cells span less than this. The disk's diameter is 2."""


class _Lines(NamedTuple):
    """Lines of one kind. `endpoints` are complex, and `relative_width` is relative to an edge within a group."""

    endpoints: np.ndarray
    style: dict[str, Any]
    relative_width: float
    zorder: int
    has_end_markers: bool = True


def _format_title(graph: delaunay.Graph, names: list[str], sizes: np.ndarray) -> str:
    counts = count_graph_edges(graph, sizes)
    if len(names) != 2:
        return f"{sizes.sum():,} cells, {counts.n_edges[0]:,.0f} edges"
    adjusted = counts.compute_adjusted()[0]
    adjusted_text = "not defined" if np.isnan(adjusted) else f"{adjusted:.3f}"
    return (
        f"{escape_mathtext(names[0])} vs {escape_mathtext(names[1])}\n"
        f"HyperDGA {counts.hyperdga[0]:.3f}, adjusted {adjusted_text}\n"
        f"{round(counts.n_heterogeneous[0], 1):,.10g} of {counts.n_edges[0]:,.0f} edges are heterogeneous"
    )


def _split_edges_by_group(graph: delaunay.Graph, sizes: np.ndarray) -> list[np.ndarray]:
    """Return, for each group, the edges whose two sites hold only cells of that group, and then the remaining edges."""
    mixed_code = len(sizes)
    # Small dtypes sort faster.
    group_of_cell = np.repeat(np.arange(mixed_code, dtype=np.min_scalar_type(mixed_code)), sizes)
    group_of_site = np.empty(len(graph.sites), group_of_cell.dtype)
    group_of_site[graph.site_of_cell] = group_of_cell
    is_in_mixed_site = group_of_site[graph.site_of_cell] != group_of_cell  # its site also holds a cell of another group
    group_of_site[graph.site_of_cell[is_in_mixed_site]] = mixed_code
    first_group, second_group = group_of_site[graph.edges].T
    group_of_edge = np.where(first_group == second_group, first_group, mixed_code)
    edges = graph.edges.take(np.argsort(group_of_edge, kind="stable"), axis=0)
    return np.split(edges, np.bincount(group_of_edge, minlength=mixed_code)[:mixed_code].cumsum())


def _project_sites(graph: delaunay.Graph, center: bool) -> np.ndarray:
    """Return the sites projected onto the Poincaré disk, with their centroid moved to the origin if `center` is set."""
    sites = graph.sites
    if center:
        step = 1 + len(sites) // _CENTROID_SAMPLE_SIZE
        sample = np.sort(graph.site_of_cell)[::step]
        sites = move_to_origin(sites, centroid(sites[sample]))
    return project_to_disk(sites)


def _compute_pruned_and_voronoi_edges(
    graph: delaunay.Graph, drawn_sites: np.ndarray, curved: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Euclidean Delaunay edges that `graph` lacks, and its Voronoi edges' endpoints in the drawn model."""
    edges, apexes = delaunay.list_euclidean_edges(graph.sites)
    key_strides = [len(drawn_sites), 1]
    is_hyperbolic = np.isin(edges @ key_strides, graph.edges @ key_strides)
    voronoi_edges = compute_voronoi_edges(drawn_sites, edges[is_hyperbolic], apexes[is_hyperbolic])
    if curved:
        voronoi_edges = to_complex(from_klein(np.stack([voronoi_edges.real, voronoi_edges.imag], -1)))
    return edges[~is_hyperbolic], voronoi_edges


def _compute_stroke_widths(graph: delaunay.Graph) -> tuple[float, float]:
    """Return the marker diameter and the edge width, in points. Both decrease with the size of `graph`."""
    n_sites = len(graph.sites)
    width = float(np.clip(14 / n_sites**0.45, 0.08, 0.9))
    sparsity = min(1, 3 * n_sites / (len(graph.edges) + 1))  # 1 for a planar graph
    return 4.5 * width, width * sparsity**0.7


def _draw_cells(ax: Axes, positions: np.ndarray, n_groups: int, **style: Any) -> None:
    """Draw the `positions` of one group in layers, interleaved with the other groups so that none hides the rest."""
    n_layers = 1 + _MARKER_LAYER_COUNT // n_groups
    for layer in range(n_layers):
        layer_positions = positions[layer::n_layers]
        ax.plot(layer_positions.real, layer_positions.imag, "o", markeredgewidth=0, zorder=3 + layer / 100, **style)


def _fit_view(ax: Axes, z: np.ndarray, boundary: Circle) -> None:
    """Crop the limits of `ax` to the points `z` and draw a frame, unless they span most of the disk."""
    extent = np.array([np.ptp(z.real), np.ptp(z.imag)])
    if extent.max() >= _MIN_FULL_DISK_SPAN:
        return
    margin = 0.04 * extent.max() or 0.1  # a single site has no extent
    half_width, half_height = np.maximum(extent / 2 + margin, 6 * margin)  # collinear cells still get a box
    x = (z.real.min() + z.real.max()) / 2
    y = (z.imag.min() + z.imag.max()) / 2
    ax.set(xlim=(x - half_width, x + half_width), ylim=(y - half_height, y + half_height), xticks=[], yticks=[])
    ax.set_axis_on()
    ax.spines[:].set(color="0.85", visible=True)
    if np.hypot(abs(x) + half_width, abs(y) + half_height) < 1:
        boundary.remove()  # matplotlib renders the entire curve, in view or not, which hangs at a high zoom


@expand_shared_parameters
def delaunay_graph(
    adata: AnnData,
    groupby: ColumnKey,
    *,
    groups: LabelNames | None = None,
    use: EmbeddingKey = "X_poincare",
    mask: Mask = None,
    model: Literal["klein", "poincare"] = "klein",
    center: bool = True,
    voronoi: bool = False,
    show_pruned: bool = False,
    ax: Axes | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
) -> Axes:
    """Draw the hyperbolic Delaunay graph of the selected cells.

    Edges within a group have its colour, and heterogeneous edges are black. With two groups this is the graph that
    :func:`~sc_hyperdga.tl.hyperdga` scores, and the title gives the scores. In more than two dimensions the graph is
    computed in all dimensions and drawn on a 2-D projection.

    Parameters
    ----------
    {adata}
    {groupby}
    {groups}
    {use}
    {mask}
    model
        Edges are straight in the `"klein"` model, and arcs in the `"poincare"` model, which compresses the cells near
        the boundary less.
    center
        Move the cells' centroid to the origin by an isometry, and fit the view to them. The graph does not change.
    voronoi
        Also draw the hyperbolic Voronoi diagram.
    show_pruned
        Also draw the edges of the Euclidean triangulation that are not in the hyperbolic graph.
    {ax}
    {show}
    {save}

    Examples
    --------
    >>> ax = hd.pl.delaunay_graph(hd.datasets.branching(), "cell_type", groups=["A1", "A2"], show=False)
    >>> ax.get_title().splitlines()[0]
    'A1 vs A2'
    """
    output = Output("delaunay_graph", ax, show, save)
    check_flags(center=center, voronoi=voronoi, show_pruned=show_pruned)
    check_choice("model", model, ("klein", "poincare"))
    selection = select_cells(adata, groupby, use=use, groups=groups, mask=mask)
    if (voronoi or show_pruned) and selection.points.shape[1] > 2:
        raise ValueError(
            f"voronoi= and show_pruned= need 2 dimensions, not {selection.points.shape[1]}. Omit both keywords."
        )
    graph = delaunay.build_delaunay_graph(selection.points)
    names = selection.groups
    sizes = selection.sizes[0]
    curved = model == "poincare"
    sites = _project_sites(graph, center)
    z = to_complex(sites if curved else to_klein(sites))

    *homogeneous, heterogeneous = (z[edges] for edges in _split_edges_by_group(graph, sizes))
    is_planar_pair = len(names) == 2 and graph.sites.shape[1] == 2  # otherwise bold black edges hide the groups
    lines_by_label = {
        "heterogeneous edge": _Lines(
            heterogeneous, _HETEROGENEOUS_STYLE, relative_width=1.3 if is_planar_pair else 0.6, zorder=2
        )
    }
    if voronoi or show_pruned:
        pruned, voronoi_edges = _compute_pruned_and_voronoi_edges(graph, sites, curved)
        if show_pruned:
            lines_by_label["pruned edge"] = _Lines(z[pruned], _PRUNED_STYLE, relative_width=1.5, zorder=2)
        if voronoi:
            lines_by_label["Voronoi wall"] = _Lines(
                voronoi_edges, _VORONOI_STYLE, relative_width=0.8, zorder=0, has_end_markers=False
            )

    colors = get_group_colors(adata, selection.params["groupby"], names)
    marker_size, edge_width = _compute_stroke_widths(graph)
    group_positions = [z[pd.unique(sites)] for sites in np.split(graph.site_of_cell, sizes.cumsum()[:-1])]
    is_large = sum(map(len, group_positions)) > MAX_VECTOR_CELLS
    rasterized = is_large or is_vector_friendly()
    group_labels = [truncate_label(name) for name in names]
    labels = [*group_labels, *lines_by_label] if len(names) <= _MAX_LEGEND_GROUPS else [*lines_by_label]
    axes = output.get_or_create_axes(5.6 + estimate_legend_width(labels), 5.8)
    for positions, color in zip(group_positions, colors, strict=True):
        _draw_cells(axes, positions, len(names), color=color, markersize=marker_size, rasterized=rasterized)
    group_lines = [
        _Lines(endpoints, {"color": color}, relative_width=1, zorder=1)
        for endpoints, color in zip(homogeneous, colors, strict=True)
    ]
    for lines in *group_lines, *lines_by_label.values():
        style = {"linewidth": lines.relative_width * edge_width, "zorder": lines.zorder, **lines.style}
        occluding_size = marker_size if lines.has_end_markers and is_large else 0
        geodesics = GeodesicCollection(
            lines.endpoints, curved=curved, marker_size=occluding_size, rasterized=rasterized, **style
        )
        axes.add_collection(geodesics, autolim=False)

    boundary = draw_boundary(axes)
    if center:
        _fit_view(axes, z, boundary)
    axes.set_title(
        _format_title(graph, group_labels, sizes) + format_projection_note(graph.sites.shape[1]), fontsize=10
    )
    handles = [Line2D([], [], color=color, marker="o", markersize=4, linewidth=1) for color in colors]
    handles += [Line2D([], [], linewidth=1, **lines.style) for lines in lines_by_label.values()]
    draw_side_legend(axes, handles[-len(labels) :], labels)
    output.save_and_show(axes)
    return axes
