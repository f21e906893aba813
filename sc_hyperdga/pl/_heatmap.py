from collections.abc import Iterable
from numbers import Real
from typing import NamedTuple, cast

import matplotlib as mpl
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from .._arguments import check_choice, check_fraction
from .._data.accessors import ColumnKey, ResultKey
from .._data.entries import Result, make_default_key
from .._data.labels import Label, to_list
from .._data.results import QUANTITIES, ResultContainer, find_quantity, mask_self_pairs
from .._docs import expand_shared_parameters
from ..get._group_metadata import find_members
from ..get._matrix import get_stratum_index
from ..get._pairs import check_joinable, find_distinct_entries
from ..metrics._hyperdga import MAX_DENSITY
from ._shared.common import check_flags, escape_mathtext, truncate_label
from ._shared.margin import (
    DENDROGRAM_DEPTH,
    MISSING_COLOR,
    Margin,
    Strip,
    draw_column_dendrogram,
    make_offset_transform,
    read_strips,
)
from ._shared.output import Output

_UNTESTED_HATCH = "///"

_MAX_TICK_LABELS = 120
"""With more rows or columns only every n-th is labelled, so that the font size stays legible."""

_MAX_ANNOTATED_ROWS = 50
_MAX_ANNOTATED_COLUMNS = 20
"""Annotations need large tiles, so with more rows or columns the figure would exceed a page."""

_MAX_OPTIMAL_ORDERING_ROWS = 300
"""Optimal leaf ordering gives a smoother heatmap, but its run time is cubic in the number of rows."""

_LUMA_WEIGHTS = 0.3, 0.59, 0.11
"""The perceived brightness of red, green and blue."""


class _Grid(NamedTuple):
    """The row and column labels of a heatmap, and the index of each tile in the flattened stored arrays."""

    rows: np.ndarray
    columns: np.ndarray
    indices: np.ndarray


class _Clustering(NamedTuple):
    """A linkage matrix, or `None` if there is no dendrogram to draw, and the order of the leaves."""

    tree: np.ndarray | None
    order: np.ndarray


class _TileSize(NamedTuple):
    """The size of a tile, in inches."""

    width: float
    height: float


def _check_color_scale(cmap: object, vmin: float | None, vmax: float | None) -> None:
    if not isinstance(cmap, Colormap | None):
        check_choice("cmap", cmap, list(mpl.colormaps))
    for name, limit in ("vmin", vmin), ("vmax", vmax):
        if limit is not None and not (isinstance(limit, Real) and np.isfinite(float(limit))):
            raise ValueError(f"{name} must be a finite number, not {limit!r}.")
    if vmin is not None and vmax is not None and vmin > vmax:
        raise ValueError(f"vmin ({vmin:g}) must not exceed vmax ({vmax:g}).")


def _truncate_labels(names: list[str]) -> np.ndarray:
    return np.array([truncate_label(name) for name in names], object)


def _build_grid(result: Result, stratum: Label | None) -> _Grid:
    indices = np.arange(result["n_a"].size).reshape(result["n_a"].shape)
    groups = _truncate_labels(result["groups"])
    references = _truncate_labels(result["references"])
    if "strata" not in result or stratum is not None:
        return _Grid(groups, references, indices[get_stratum_index(result, stratum)])
    rows, columns = find_distinct_entries(result)
    return _Grid(
        _truncate_labels(result["strata"]), groups[rows] + " vs " + references[columns], indices[:, rows, columns]
    )


def _cluster_rows(profiles: np.ndarray, is_scored: np.ndarray) -> _Clustering:
    """Cluster the rows of `profiles`. Rows where `is_scored` is false come last, and are not in the linkage."""
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    scored_rows = np.flatnonzero(is_scored)
    tree = None
    if len(scored_rows) > 1:
        tree = linkage(
            pdist(profiles[scored_rows]), "average", optimal_ordering=len(scored_rows) <= _MAX_OPTIMAL_ORDERING_ROWS
        )
        scored_rows = scored_rows[leaves_list(tree)]
    return _Clustering(tree, np.r_[scored_rows, np.flatnonzero(~is_scored)])


def _cluster_grid(grid: _Grid, values: np.ndarray, is_self_pair: np.ndarray) -> tuple[_Clustering, _Clustering]:
    """Cluster the rows and columns of `values`. Columns with the row labels take the row order, and have no linkage."""
    finite_values = values[np.isfinite(values)]
    profiles = np.where(np.isfinite(values), values, np.median(finite_values) if finite_values.size else 0)
    profiles[is_self_pair] = finite_values.min(initial=profiles.max())  # a self-pair gets the minimum value of any pair
    is_scored = np.isfinite(values) & ~is_self_pair
    rows = _cluster_rows(profiles, is_scored.any(axis=1))
    if np.array_equal(grid.rows, grid.columns):
        return rows, _Clustering(None, rows.order)
    return rows, _cluster_rows(profiles.T, is_scored.any(axis=0))


def _read_row_strips(
    adata: ResultContainer, result: Result, stratum: Label | None, colors: list[ColumnKey]
) -> list[Strip]:
    """Return a strip for each column of `obs` in `colors`. The rows, strata or groups, are in their stored order."""
    if not colors:
        return []
    if "strata" in result and stratum is None:
        return read_strips(find_members(adata, result, result["params"]["within"], result["strata"]), colors)
    if "groupby" not in result["params"]:
        raise ValueError("colors= needs rows that are the groups of a column of adata.obs. Omit colors=.")
    return read_strips(find_members(adata, result, result["params"]["groupby"], result["groups"], stratum), colors)


def _get_default_cmap(result: Result, value: str) -> str:
    """Return a colormap that is darkest for the strata that differ the most, or else for the most similar groups."""
    return "YlGnBu" if "strata" in result and not value.startswith("pvalue") else "YlGnBu_r"


def _explain_missing_values(result: Result, value: str, indices: np.ndarray) -> str:
    smaller_sizes = np.minimum(result["n_a"], result["n_b"]).ravel()[indices]
    min_cells = result["params"]["min_cells"] if value == "adjusted" else 0
    reasons = []
    if not min_cells and (smaller_sizes == 0).any():
        reasons.append("a group has no cells")
    if (smaller_sizes < min_cells).any():
        reasons.append(f"a group has fewer than {min_cells} cells")
    if value == "adjusted" and (smaller_sizes >= max(min_cells, 1)).any():
        reasons.append(f"the graph is over {MAX_DENSITY:.0%} complete")
    return f"not scored: {', or '.join(reasons)}" if reasons else "not scored"


def _build_entry_index(result: Result) -> pd.MultiIndex:
    """Return the stratum, group and reference of each entry of the flattened arrays of `result`."""
    return pd.MultiIndex.from_product([result.get("strata", [""]), result["groups"], result["references"]])


def _find_pvalues(adata: ResultContainer, result: Result) -> np.ndarray:
    """Return `pvalue_adj` for each entry of `result`, with NaN for untested pairs.

    If `result` has no p-values, they are read from the stored test with the same `groupby`.
    """
    if "pvalue_adj" in result:
        return result["pvalue_adj"]
    test_result = find_quantity(adata, "pvalue_adj", result["params"]["groupby"], None)
    results_by_key = {
        make_default_key(stored["params"]["tool"], stored["params"]["groupby"]): stored
        for stored in (result, test_result)
    }
    check_joinable(cast(AnnData, adata), results_by_key)
    pvalues = pd.Series(test_result["pvalue_adj"].ravel(), _build_entry_index(test_result))
    if not test_result["params"]["rest"]:  # the test of a against b is also that of b against a
        pvalues = pvalues.combine_first(pvalues.swaplevel())
    return pvalues.reindex(_build_entry_index(result)).to_numpy()


def _choose_number_format(values: np.ndarray, value: str) -> str:
    """Return the format spec for `values`: fixed decimals, or significant digits for p-values and small numbers."""
    max_magnitude = np.nanmax(np.abs(values), initial=0)
    if value.startswith("n_") or max_magnitude >= 100:
        return "z,.0f"
    if value.startswith("pvalue") or (max_magnitude < 0.1 and value != "adjusted"):
        return ".2g"
    return "z.1f" if max_magnitude >= 10 else "z.2f"


def _is_light(image: AxesImage, values: np.ndarray) -> np.ndarray:
    return image.to_rgba(values)[..., :3] @ _LUMA_WEIGHTS > 0.5


def _annotate_tiles(ax: Axes, image: AxesImage, values: np.ndarray, format_spec: str, is_hatched: np.ndarray) -> None:
    is_light = _is_light(image, values)
    for row, column in np.argwhere(~np.isnan(values)):
        text = format(values[row, column], format_spec).replace("-", "\N{MINUS SIGN}")
        color = "black" if is_light[row, column] else "white"
        annotation = ax.text(column, row, text, color=color, fontsize=8, ha="center", va="center", in_layout=False)
        if is_hatched[row, column]:
            annotation.set_bbox({"facecolor": image.to_rgba(values[row, column]), "linewidth": 0, "pad": 2})


def _hatch_tiles(ax: Axes, image: AxesImage, values: np.ndarray, is_untested: np.ndarray) -> Artist:
    """Hatch the tiles where `is_untested` is true, and return the legend handle."""
    is_light = _is_light(image, values)
    for color, tile_mask in ("0.45", is_untested & is_light), ("0.8", is_untested & ~is_light):
        # Each run of consecutive tiles in a row is one rectangle.
        rows, run_bounds = np.nonzero(np.diff(tile_mask, axis=1, prepend=False, append=False))
        if len(rows):
            x = run_bounds.reshape(-1, 2)[:, [0, 1, 1, 0]] - 0.5
            y = rows[::2, None] + np.array([-0.5, -0.5, 0.5, 0.5])
            path = Path.make_compound_path_from_polys(np.stack([x, y], axis=-1))
            ax.add_artist(
                PathPatch(path, fill=False, hatch=_UNTESTED_HATCH, edgecolor=color, linewidth=0, in_layout=False)
            )
    return Patch(fill=False, hatch=_UNTESTED_HATCH, edgecolor="0.45", linewidth=0.5, label="not tested")


def _mark_tiles(
    ax: Axes,
    image: AxesImage,
    values: np.ndarray,
    is_marked: np.ndarray,
    marker: str,
    y_offset: float,
    tile_size: float,
    label: str,
) -> Artist:
    """Draw `marker` on the tiles where `is_marked` is true and `values` is not NaN, and return the legend handle."""
    rows, columns = np.nonzero(is_marked & ~np.isnan(values))
    colors = np.where(_is_light(image, values)[rows, columns], "black", "white")
    ax.scatter(columns, rows + y_offset, s=min(tile_size * 45, 6.5) ** 2, c=colors, marker=marker, linewidths=0)
    return Line2D([], [], color="black", marker=marker, linewidth=0, markeredgewidth=0, label=label)


def _label_axes(ax: Axes, grid: _Grid, tile_size: _TileSize) -> None:
    for axis, labels, tile_length in (ax.yaxis, grid.rows, tile_size.height), (ax.xaxis, grid.columns, tile_size.width):
        label_step = 1 + (len(labels) - 1) // _MAX_TICK_LABELS
        font_size = float(np.clip(tile_length * label_step * 55, 5, 9))
        axis.set_ticks(
            range(0, len(labels), label_step),
            [escape_mathtext(label) for label in labels[::label_step]],
            fontsize=font_size,
        )
    if max(map(len, grid.columns)) * 0.08 > tile_size.width and len(grid.columns) > 1:
        ax.tick_params("x", labelrotation=90)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)


def _compute_plain_tile_size(shape: tuple[int, ...]) -> _TileSize:
    # The target size of the matrix is 5.5 inches. It grows to keep the labels legible, up to 12 inches.
    min_side_length = min(0.14, 12 / max(shape))
    side_length = float(np.clip(5.5 / max(shape), min_side_length, 0.4))
    return _TileSize(side_length, side_length)


def _compute_annotated_tile_size(values: np.ndarray, format_spec: str, has_markers: bool) -> _TileSize:
    """Return the tile size for a matrix of about 6.6 inches, enlarged to fit each number and the markers around it."""
    max_text_length = max((len(format(value, format_spec)) for value in values.flat), default=0)
    n_rows, n_columns = values.shape
    width = max(min(6.6 / n_columns, 0.55), 0.07 * max_text_length + 0.06)
    height = max(min(6.6 / n_rows, 0.55 if n_rows == n_columns else 0.4), 0.36 if has_markers else 0.2)
    return _TileSize(width, height)


def _estimate_label_width(labels: np.ndarray) -> float:
    """Estimate the width in inches of the longest of `labels`."""
    return 0.07 * max(map(len, labels))


@expand_shared_parameters
def heatmap(
    adata: ResultContainer,
    value: str = "adjusted",
    *,
    groupby: ColumnKey | None = None,
    key: ResultKey | None = None,
    stratum: Label | None = None,
    cluster: bool = False,
    colors: ColumnKey | Iterable[ColumnKey] | None = None,
    annotate: bool | None = None,
    significance: float | None = None,
    cmap: str | Colormap | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
) -> Axes:
    """Draw a stored matrix: groups against references or, for a result with `within`, strata against pairs.

    Pairs that could not be scored are grey, and a legend gives the reason. Estimates are marked ≈.

    Parameters
    ----------
    adata, value, groupby, key
        The matrix, as for :func:`~sc_hyperdga.get.matrix`.
    stratum
        Draw the groups against the references in this stratum only.
    cluster
        Order rows and columns by average-linkage clustering of their values, and draw the dendrogram. Rows without
        any value come last.
    colors
        Columns of `obs` to show as colour strips beside the rows, such as each patient's phenotype. Each must be
        constant among the cells of a row.
    annotate
        Write the values in the tiles. By default, if there are at most 50 rows and 20 columns.
    significance
        Mark with a star the pairs whose `pvalue_adj`, from :func:`~sc_hyperdga.tl.hyperdga_test`, is at most
        `significance`. Pairs that have no p-value, as after a test with `reference`, are hatched.
    cmap, vmin, vmax
        The colour scale. By default it spans the values, or 0 to 1 for `adjusted`. The darkest tiles are the groups
        that are most similar or, for a result with `within`, the strongest effects.
    {ax}
    {show}
    {save}

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyperdga(adata, "cell_type")
    >>> ax = hd.pl.heatmap(adata, cluster=True, show=False)
    """
    output = Output("hyperdga_heatmap", ax, show, save)  # scanpy's own heatmap is saved as "heatmap"
    check_flags(cluster=cluster, annotate=annotate)
    if significance is not None:
        check_fraction("significance", significance)
    if value == "adjusted":
        vmin = 0 if vmin is None else vmin
        vmax = 1 if vmax is None else vmax
    _check_color_scale(cmap, vmin, vmax)

    result = find_quantity(adata, value, groupby, key)
    pvalues = None if significance is None else _find_pvalues(adata, result).ravel()
    stored_values = result[value].ravel()
    grid = _build_grid(result, stratum)
    is_self_pair = np.broadcast_to(mask_self_pairs(result), result[value].shape).ravel()
    strips = _read_row_strips(adata, result, stratum, [] if colors is None else to_list(colors))
    row_tree = column_tree = None
    if cluster:
        (row_tree, rows), (column_tree, columns) = _cluster_grid(
            grid, stored_values[grid.indices], is_self_pair[grid.indices]
        )
        grid = _Grid(grid.rows[rows], grid.columns[columns], grid.indices[np.ix_(rows, columns)])
        strips = [strip._replace(colors=strip.colors[rows]) for strip in strips]
    values = stored_values[grid.indices].astype(float)
    is_missing = np.isnan(values) & ~is_self_pair[grid.indices]
    is_untested = np.zeros(values.shape, bool)
    if pvalues is not None:
        is_untested = np.isnan(pvalues[grid.indices]) & ~np.isnan(values) & ~is_self_pair[grid.indices]
    standard_errors = (
        result["standard_error"].ravel()[grid.indices] if "standard_error" in result else np.zeros(values.shape)
    )

    if annotate is None:
        annotate = len(grid.rows) <= _MAX_ANNOTATED_ROWS and len(grid.columns) <= _MAX_ANNOTATED_COLUMNS
    format_spec = _choose_number_format(values, value)
    has_markers = pvalues is not None or bool((standard_errors > 0).any())
    tile_size = (
        _compute_annotated_tile_size(values, format_spec, has_markers)
        if annotate
        else _compute_plain_tile_size(values.shape)
    )
    height = max(tile_size.height * len(grid.rows), 1.4)
    width = max(tile_size.width * len(grid.columns), 1.4)
    margin = Margin(strips, row_tree, height)
    top_margin = 0 if column_tree is None else DENDROGRAM_DEPTH
    bottom_margin = _estimate_label_width(
        np.array([*grid.columns, *(truncate_label(strip.name) for strip in strips)], object)
    )
    axes = output.get_or_create_axes(
        _estimate_label_width(grid.rows) + width + margin.width + 0.5, bottom_margin + height + top_margin + 1
    )

    axes.imshow(
        is_missing, cmap=ListedColormap(["none", MISSING_COLOR]), vmin=0, vmax=1, aspect="auto", interpolation="none"
    )
    colormap = mpl.colormaps.get_cmap(cmap or _get_default_cmap(result, value)).with_extremes(bad="none")
    image = axes.imshow(values, cmap=colormap, vmin=vmin, vmax=vmax, aspect="auto", interpolation="none")
    axes.set_box_aspect(height / width)
    if annotate:
        _annotate_tiles(axes, image, values, format_spec, is_untested)
    _label_axes(axes, grid, tile_size)

    handles: list[Artist] = []
    marker_offset = 0.3 if annotate else 0  # from the number at the centre of the tile
    if (standard_errors > 0).any():
        label = f"estimated from a sample (standard error of HyperDGA up to {np.nanmax(standard_errors):.2g})"
        handles.append(
            _mark_tiles(axes, image, values, standard_errors > 0, r"$\approx$", -marker_offset, min(tile_size), label)
        )
    if pvalues is not None:
        is_significant = pvalues[grid.indices] <= significance
        label = f"adjusted p ≤ {significance:g}"
        handles.append(_mark_tiles(axes, image, values, is_significant, "*", marker_offset, min(tile_size), label))
    if is_untested.any():
        handles.append(_hatch_tiles(axes, image, values, is_untested))

    title = QUANTITIES[value].title if value in QUANTITIES else value
    margin.draw(axes, image, values, title)
    if column_tree is not None:
        draw_column_dendrogram(axes, column_tree)
    if stratum is not None:
        axes.set_xlabel(escape_mathtext(truncate_label(f"{result['params']['within']}: {stratum}")), fontsize=9)
    if is_missing.any():
        handles.append(
            Patch(color=MISSING_COLOR, label=_explain_missing_values(result, value, grid.indices[is_missing]))
        )
    if handles:
        axes.legend(
            handles=handles,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            bbox_transform=make_offset_transform(axes, top_margin),
            frameon=False,
            fontsize=8,
            borderpad=0,
        )
    output.save_and_show(axes)
    return axes
