"""The margins of a heatmap: colour strips, dendrograms, colour bars and legends."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.ticker import AutoLocator
from matplotlib.transforms import Affine2DBase, ScaledTranslation, Transform, blended_transform_factory

from ..._data.accessors import ColumnKey
from ..._data.labels import format_label, resolve_column
from ...get._group_metadata import GroupMembers, find_varying_group, read_group_metadata
from .colors import get_group_colors
from .common import _MAX_LEGEND_ROWS, draw_side_legend, escape_mathtext, estimate_legend_width, truncate_label

MISSING_COLOR = "0.85"

DENDROGRAM_DEPTH = 0.6
"""The depth of a dendrogram. This and the lengths below are in inches."""
_PADDING = 0.05
_STRIP_WIDTH = 0.15
_COLORBAR_WIDTH = 0.14
_LABELED_COLORBAR_WIDTH = 0.95
_MIN_COLORBAR_LENGTH = 1.0
_KEY_PADDING = 0.15
_LEGEND_LINE_HEIGHT = 0.18

_NUMERIC_CMAPS = "copper_r", "cool", "autumn_r"
"""None contains white, which would look like an absent strip, or the grey of missing values."""


class Strip(NamedTuple):
    """A column of `obs` as one colour per row. `key` is a colour scale if it is numeric, or else a colour per label."""

    name: str
    colors: np.ndarray
    key: ScalarMappable | dict[str, str]


def read_strips(members: GroupMembers, columns: list[ColumnKey]) -> list[Strip]:
    """Return a `Strip` for each of `columns`. Raise `ValueError` if a column varies within a group of `members`."""
    strips: list[Strip] = []
    for column_key in columns:
        column = resolve_column(members.adata, column_key, "colors")
        if (group := find_varying_group(members, column)) is not None:
            raise ValueError(
                f"adata.obs[{column!r}] varies among the cells of {group!r}. "
                "colors= takes columns that have one value for each row of the heatmap."
            )
        values = read_group_metadata(members, column)
        if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
            n_scales = sum(isinstance(strip.key, ScalarMappable) for strip in strips)
            numeric_values = np.ma.masked_invalid(values.to_numpy(float, na_value=np.nan))
            limits = (numeric_values.min(), numeric_values.max()) if numeric_values.count() else (0, 1)
            norm = Normalize(*AutoLocator().nonsingular(*limits))
            scale = ScalarMappable(norm, _NUMERIC_CMAPS[n_scales % len(_NUMERIC_CMAPS)])
            colors = scale.to_rgba(numeric_values)
            colors[np.ma.getmaskarray(numeric_values)] = to_rgba_array(MISSING_COLOR)
            strips.append(Strip(column, colors, scale))
        else:
            codes, labels = pd.factorize(values, sort=True)
            names = [format_label(label) for label in labels]
            palette = get_group_colors(members.adata, column, names)
            key = dict(zip(names, palette, strict=True)) | ({"NA": MISSING_COLOR} if (codes < 0).any() else {})
            strips.append(Strip(column, to_rgba_array([*palette, MISSING_COLOR])[codes], key))
    return strips


class _Size(NamedTuple):
    width: float
    height: float


def _estimate_key_size(strip: Strip) -> _Size:
    title_length = 0.075 * len(truncate_label(strip.name))
    if isinstance(strip.key, ScalarMappable):
        return _Size(_LABELED_COLORBAR_WIDTH, max(_MIN_COLORBAR_LENGTH, title_length))
    labels = [truncate_label(label) for label in strip.key]
    return _Size(
        max(estimate_legend_width(labels), title_length), _LEGEND_LINE_HEIGHT * (1 + min(len(labels), _MAX_LEGEND_ROWS))
    )


def _compute_dendrogram_lines(tree: np.ndarray) -> np.ndarray:
    """Return a bracket for each merge of the linkage matrix `tree`, as four (leaf position, height) points."""
    from scipy.cluster.hierarchy import leaves_list

    n_leaves = len(tree) + 1
    position = np.zeros(n_leaves + len(tree))
    position[leaves_list(tree)] = np.arange(n_leaves)
    height = np.r_[np.zeros(n_leaves), tree[:, 2]]
    children = tree[:, :2].astype(int)
    for node, pair in enumerate(children, n_leaves):
        position[node] = position[pair].mean()
    heights = np.c_[height[children[:, 0]], tree[:, 2], tree[:, 2], height[children[:, 1]]]
    return np.stack([position[children[:, [0, 0, 1, 1]]], heights], axis=-1)


def _make_corner_transform(ax: Axes, corner: tuple[int, int]) -> Transform:
    return ax.figure.dpi_scale_trans + ScaledTranslation(*corner, cast(Affine2DBase, ax.transAxes))


def _draw_dendrogram(inset_ax: Axes, lines: np.ndarray) -> None:
    inset_ax.add_collection(LineCollection(list(lines), colors="0.25", linewidths=0.8, clip_on=False), autolim=False)
    inset_ax.set_axis_off()


def draw_column_dendrogram(ax: Axes, tree: np.ndarray) -> None:
    """Draw the dendrogram of the columns."""
    top_transform = blended_transform_factory(ax.transAxes, _make_corner_transform(ax, (0, 1)))
    inset_ax = ax.inset_axes(
        (0, _PADDING, 1, DENDROGRAM_DEPTH - _PADDING), transform=top_transform, label="column dendrogram"
    )
    _draw_dendrogram(inset_ax, _compute_dendrogram_lines(tree))
    inset_ax.set(xlim=ax.get_xlim(), ylim=(0, tree[:, 2].max() or 1))


def make_offset_transform(ax: Axes, inches: float) -> Transform:
    """Return the transform `ax.transAxes`, shifted upwards by `inches`."""
    return ax.transAxes + ScaledTranslation(0, inches, ax.figure.dpi_scale_trans)


def _style_colorbar(colorbar: Colorbar, label: str) -> None:
    colorbar.ax.tick_params(labelsize=8)
    colorbar.outline.set_visible(False)
    colorbar.set_label(escape_mathtext(truncate_label(label)), fontsize=9)


class Margin:
    """The right margin of a matrix of `height` inches: strips, then the row dendrogram, then columns of colour keys."""

    def __init__(self, strips: list[Strip], tree: np.ndarray | None, height: float) -> None:
        self._strips = strips
        self._tree = tree
        self._dendrogram_start = len(strips) * (_PADDING + _STRIP_WIDTH) + _PADDING
        self._colorbar_length = min(height, 1.6 if strips else 2.5)
        self._colorbar_start = self._dendrogram_start + (0 if tree is None else DENDROGRAM_DEPTH) + _KEY_PADDING / 2

        self._key_corners = []
        left = self._colorbar_start
        right = left + _LABELED_COLORBAR_WIDTH
        depth = self._colorbar_length + _KEY_PADDING
        for size in map(_estimate_key_size, strips):
            if depth + size.height > height:
                left = right
                depth = 0
            self._key_corners.append((left, -depth))
            right = max(right, left + size.width)
            depth += size.height + _KEY_PADDING
        self.width = right

    def draw(self, ax: Axes, scale: ScalarMappable, values: np.ndarray, label: str) -> None:
        """Draw the margin. The colour bar of `scale` is extended at each end where `values` exceed its limits."""
        low, high = scale.get_clim()
        if (values < low).any():
            extend = "both" if (values > high).any() else "min"
        else:
            extend = "max" if (values > high).any() else "neither"
        corner_transform = _make_corner_transform(ax, (1, 1))
        inset_ax = ax.inset_axes(
            (self._colorbar_start, -self._colorbar_length, _COLORBAR_WIDTH, self._colorbar_length),
            transform=corner_transform,
        )
        _style_colorbar(ax.figure.colorbar(scale, inset_ax, extend=extend), label)

        side_transform = blended_transform_factory(corner_transform, ax.transAxes)
        for strip_index, (strip, key_corner) in enumerate(zip(self._strips, self._key_corners, strict=True)):
            bounds = _PADDING + strip_index * (_PADDING + _STRIP_WIDTH), 0, _STRIP_WIDTH, 1
            _draw_strip(ax.inset_axes(bounds, transform=side_transform, label=strip.name), strip)
            _draw_key(ax, strip, *key_corner)
        if self._tree is not None:
            inset_ax = ax.inset_axes(
                (self._dendrogram_start, 0, DENDROGRAM_DEPTH - _PADDING, 1),
                transform=side_transform,
                label="row dendrogram",
            )
            _draw_dendrogram(inset_ax, _compute_dendrogram_lines(self._tree)[..., ::-1])
            inset_ax.set(xlim=(0, self._tree[:, 2].max() or 1), ylim=ax.get_ylim())


def _draw_strip(inset_ax: Axes, strip: Strip) -> None:
    inset_ax.imshow(strip.colors[:, None], aspect="auto", interpolation="none")
    inset_ax.set_xticks([0], [escape_mathtext(truncate_label(strip.name))], rotation=90, fontsize=9)
    inset_ax.set_yticks([])
    inset_ax.tick_params(length=0)
    inset_ax.grid(False)
    inset_ax.spines[:].set_visible(False)


def _draw_key(ax: Axes, strip: Strip, left: float, top: float) -> None:
    size = _estimate_key_size(strip)
    inset_ax = ax.inset_axes(
        (left, top - size.height, _COLORBAR_WIDTH, size.height), transform=_make_corner_transform(ax, (1, 1))
    )
    if isinstance(strip.key, ScalarMappable):
        _style_colorbar(ax.figure.colorbar(strip.key, inset_ax), strip.name)
        return
    inset_ax.set_axis_off()
    draw_side_legend(
        inset_ax, [Patch(color=color) for color in strip.key.values()], list(map(truncate_label, strip.key))
    )
    legend = cast(Legend, inset_ax.get_legend())
    legend.set_title(escape_mathtext(truncate_label(strip.name)), FontProperties(size=9))
    legend.set_alignment("left")
    legend.set_bbox_to_anchor((-0.7, 0.5))  # its padding aside, it starts where a bar would
