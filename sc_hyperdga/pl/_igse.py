from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._data.accessors import ColumnKey, ResultKey
from .._data.entries import Result
from .._data.results import ResultContainer, find_quantity
from .._docs import expand_shared_parameters
from ..sets import SetEmbedding
from ._shared.colors import get_default_palette, get_group_colors
from ._shared.common import escape_mathtext, truncate_label
from ._shared.labels import draw_ellipse_labels
from ._shared.output import Output

_MAX_LABELS = 60
"""More labels would hide the ellipses."""

_MIN_ASPECT_RATIO = 0.4
"""The minimum aspect ratio of the view. A tighter fit to collinear sets would leave no space for their labels."""

_MIN_FIGURE_WIDTH = 5.0
"""In inches. The longest title fits in this width."""

_MAX_OVERLAP_ERROR = 0.4
"""A pair is reported if its drawn and true overlap fractions differ by more. Lower values flag acceptable plots."""

_DASHED_LINESTYLE = (0, (3, 2))


def _read_result(
    source: ResultContainer | SetEmbedding, groupby: ColumnKey | Iterable[ColumnKey] | None, key: ResultKey | None
) -> Result:
    """Find a stored result in `source`, or convert `source` to a result if it is a `SetEmbedding`."""
    if not isinstance(source, SetEmbedding):
        return find_quantity(source, "igse", groupby, key)
    if groupby is not None or key is not None:
        raise TypeError("groupby and key choose among stored results. Omit them to draw a SetEmbedding.")
    return source._asdict() | {"groups": list(map(str, source.names)), "params": {"divergence": source.divergence}}


def _format_title(result: Result) -> str:
    title = f"IGSE ({result['params']['divergence'].upper()}), stress {result['stress']:.4f}"
    if "overlap_error" in result:
        title += f", overlap error {result['overlap_error']:.2f}"
    n_axes = result["means"].shape[1]
    return title + (f", first 2 of {n_axes} axes" if n_axes > 2 else "")


def _describe_worst_pair(result: Result, names: list[str]) -> str | None:
    """Describe the pair with the largest overlap error, or return `None` if none exceeds `_MAX_OVERLAP_ERROR`."""
    if "true_overlap" not in result:
        return None
    true_overlap = np.asarray(result["true_overlap"])
    drawn_overlap = np.asarray(result["drawn_overlap"])
    errors = np.triu(np.abs(drawn_overlap - true_overlap), 1)
    if errors.max() <= _MAX_OVERLAP_ERROR:
        return None
    pair = np.unravel_index(errors.argmax(), errors.shape)
    smaller, larger = sorted(pair, key=lambda row: result["volumes"][row])
    n_misdrawn = np.count_nonzero(errors > _MAX_OVERLAP_ERROR)
    prefix = "1 pair is misdrawn" if n_misdrawn == 1 else f"{n_misdrawn:,} pairs are misdrawn. The worst"
    return (
        f"{prefix}: {true_overlap[pair]:.0%} of {names[smaller]}\n"
        f"lies in {names[larger]}, but {drawn_overlap[pair]:.0%} is drawn there"
    )


def _add_notes(axes: Axes, worst_pair: str | None, has_isolated: bool) -> None:
    handles = []
    if has_isolated:
        label = "overlaps no other set: its position is arbitrary"
        handles.append(Line2D([], [], color="0.3", linestyle=_DASHED_LINESTYLE, label=label))
    if worst_pair:
        handles.append(Line2D([], [], color="firebrick", linestyle="", marker="X", label=escape_mathtext(worst_pair)))
    if handles:
        axes.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False, fontsize=8)


def _get_set_colors(adata: Any, result: Result) -> np.ndarray:
    """Return the group colours of `adata`, or the default palette if it lacks the columns or their colours collide."""
    n_sets = len(result["groups"])
    if hasattr(adata, "obs") and "columns" in result and set(result["columns"]) <= set(adata.obs.columns):
        columns = np.array(result["columns"], object)
        labels = np.array(result["labels"], object)
        colors = np.empty(n_sets, object)
        for column in set(columns):
            rows = columns == column
            colors[rows] = get_group_colors(adata, column, list(labels[rows]))
        if len(set(columns)) == 1 or len(set(colors)) == n_sets:
            return to_rgba_array(list(colors))
    return to_rgba_array(get_default_palette(n_sets))


def _compute_view_limits(means: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper corners of a padded bounding box of all ellipses."""
    low = (means - radii).min(axis=0)
    high = (means + radii).max(axis=0)
    extent = high - low
    margin = np.maximum(0.04 * extent.max(), (_MIN_ASPECT_RATIO * extent.max() - extent) / 2)
    return low - margin, high + margin


def _compute_view_size(extent: np.ndarray, names: list[str]) -> np.ndarray:
    """Return the size in inches of a view with the shape of `extent`. It grows with the count and length of `names`."""
    side_length = np.clip(3 + 0.11 * len(names) + 0.07 * max(map(len, names)), 4, 9)
    return extent / np.sqrt(np.prod(extent)) * side_length


@expand_shared_parameters
def igse(
    adata: ResultContainer | SetEmbedding,
    groupby: ColumnKey | Iterable[ColumnKey] | None = None,
    *,
    key: ResultKey | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
) -> Axes:
    """Draw each set's Gaussian as an ellipse at two standard deviations.

    The title gives the stress and the overlap error: the mean over pairs of the absolute difference between the drawn
    and the true fraction of the smaller set that lies in the larger. If the difference exceeds 0.4 for any pair, a note
    names the worst pair. A label is drawn at the centre of its ellipse, or in a frame on its outline if a smaller
    ellipse covers the centre.

    A set that overlaps no other has an arbitrary position, and is dashed. Only the 60 largest sets are labelled. If the
    embedding has more than two axes, the first two are drawn. If it has one, the sets are circles centred on that axis.

    Parameters
    ----------
    adata, groupby, key
        The result of :func:`~sc_hyperdga.tl.igse`, as for :func:`~sc_hyperdga.get.matrix`. Alternatively, the
        return value of :func:`~sc_hyperdga.sets.embed` or :func:`~sc_hyperdga.sets.place`, without `groupby` and `key`.
    {ax}
    {show}
    {save}

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.igse(adata, "cell_type")
    >>> ax = hd.pl.igse(adata, show=False)
    """
    output = Output("igse", ax, show, save)
    result = _read_result(adata, groupby, key)
    names = [truncate_label(name) for name in result["groups"]]
    order = np.argsort(-result["volumes"], kind="stable")  # small sets are drawn last, on top
    # A 1-D embedding gets a second axis, with mean 0 and the same standard deviation.
    means = np.pad(result["means"], ((0, 0), (0, 1)))[order, :2]
    radii = 2 * np.pad(result["stds"], ((0, 0), (0, 1)), "edge")[order, :2]
    colors = _get_set_colors(adata, result)[order]
    isolated = result["isolated"][order]

    low, high = _compute_view_limits(means, radii)
    view_size = _compute_view_size(high - low, names)
    axes = output.get_or_create_axes(max(view_size[0] + 0.6, _MIN_FIGURE_WIDTH), view_size[1] + 0.8)
    width, height = 2 * radii.T
    ellipses = EllipseCollection(width, height, 0, units="xy", offsets=means, offset_transform=axes.transData)
    ellipses.set(facecolor=colors * [1, 1, 1, 0.14], edgecolor=colors, linewidth=1.2 if len(order) < 100 else 0.4)
    ellipses.set_linestyle([_DASHED_LINESTYLE if is_isolated else "-" for is_isolated in isolated])
    axes.add_collection(ellipses, autolim=False)
    axes.set(aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()

    axes.set_title(_format_title(result), fontsize=10)
    _add_notes(axes, _describe_worst_pair(result, names), isolated.any())
    labeled_indices = np.arange(min(len(order), _MAX_LABELS))[::-1]
    draw_ellipse_labels(
        axes,
        means[labeled_indices],
        radii[labeled_indices],
        [names[k] for k in order[labeled_indices]],
        colors[labeled_indices],
    )
    output.save_and_show(axes)
    return axes
