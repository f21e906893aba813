"""Fast rendering of scatter plots with many points."""

from typing import TypeGuard

import numpy as np
import pandas as pd
from matplotlib.artist import allow_rasterization
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import Collection, PathCollection
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

_MIN_BATCHED_POINTS = 300_000
"""Fewer points render quickly without batching, and have markers large enough to show the snapping to pixels."""

_LAYER_COUNT = 30
"""More layers preserve the drawing order better where groups overlap, but each adds one draw call per colour."""


def _split_into_batches(colors: np.ndarray) -> list[np.ndarray]:
    """Split the point indices into `_LAYER_COUNT` consecutive layers, and each layer by its RGBA `colors`."""
    color_codes, unique_colors = pd.factorize((colors * 255).round().astype(np.uint8).view(np.uint32).ravel())
    batch_ids = np.arange(len(color_codes)) * _LAYER_COUNT // len(color_codes) * len(unique_colors) + color_codes
    order = np.argsort(batch_ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(batch_ids[order])) + 1)


class _BatchedMarkerCollection(PathCollection):
    """A scatter plot that rasterises one marker per batch and copies it, where matplotlib rasterises every marker."""

    @allow_rasterization
    def draw(self, renderer: RendererBase) -> None:
        self.update_scalarmappable()
        offsets = np.asarray(self.get_offsets())
        colors = np.asarray(self.get_facecolor())
        has_uniform_markers = len(self.get_sizes()) == 1 and not len(self.get_edgecolor())
        if not (self.get_visible() and has_uniform_markers and len(colors) == len(offsets)):
            super().draw(renderer)
            return
        marker_transform = Affine2D().scale(np.sqrt(self.get_sizes()[0]) * renderer.points_to_pixels(1))
        graphics_context = renderer.new_gc()
        graphics_context.set_linewidth(0)
        graphics_context.set_clip_rectangle(self.get_clip_box())
        for batch in _split_into_batches(colors):
            color = tuple(colors[batch[0]])
            graphics_context.set_foreground(color)  # an outline of zero width is still faintly visible
            renderer.draw_markers(
                graphics_context,
                self.get_paths()[0],
                marker_transform,
                Path(offsets[batch]),
                self.get_offset_transform(),
                color,
            )
        graphics_context.restore()


def _to_batched(original: PathCollection) -> _BatchedMarkerCollection:
    """Copy the data, style and colour scale of `original`, and take over its colour bar."""
    colorbar = original.colorbar  # the constructor resets it in the shared colorizer
    batched = _BatchedMarkerCollection(
        original.get_paths(),
        original.get_sizes(),
        offsets=original.get_offsets(),
        offset_transform=original.get_offset_transform(),
        colorizer=original.colorizer,
        zorder=original.get_zorder(),
        rasterized=original.get_rasterized(),
    )
    batched.update_from(original)
    if colorbar:
        batched.colorbar = colorbar
        colorbar.mappable = batched
        batched.callbacks.connect("changed", colorbar.update_normal)
    return batched


def _is_large_scatter(collection: Collection) -> TypeGuard[PathCollection]:
    return isinstance(collection, PathCollection) and len(np.asarray(collection.get_offsets())) >= _MIN_BATCHED_POINTS


def batch_large_scatters(ax: Axes) -> None:
    """Speed up the drawing of the scatter plots in `ax` that have at least `_MIN_BATCHED_POINTS` points."""
    collections = list(ax.collections)
    if not any(map(_is_large_scatter, collections)):
        return
    for collection in collections:  # re-adding every collection preserves their order
        replacement = _to_batched(collection) if _is_large_scatter(collection) else collection
        collection.remove()
        ax.add_collection(replacement, autolim=False)
