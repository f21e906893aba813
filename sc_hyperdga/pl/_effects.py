import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from .._arguments import check_fraction, check_integer
from .._data.accessors import ColumnKey, ResultKey
from .._data.entries import Result
from .._data.results import QUANTITIES, ResultContainer, find_quantity
from .._docs import expand_shared_parameters
from ..get._pairs import pairs
from ._shared.common import escape_mathtext, truncate_label
from ._shared.output import Output

_SIGNIFICANT_COLOR = "#1f4e8c"
_NOT_SIGNIFICANT_COLOR = "0.55"
_STRIPE_COLOR = "0.96"

_MIN_DISPLAYED_PVALUE = 1e-30
"""Smaller p-values come from the far tails of approximations, and can underflow to 0."""

_TARGET_HEIGHT = 10
"""The target for the maximum total height of the rows, in inches."""
_LINE_HEIGHT_RANGE = 0.14, 0.22
"""The minimum and maximum height of a line of text, in inches."""
_MAX_LABELED_ROWS = 100
"""With more rows, the row spacing decreases and only every n-th row is labelled."""
_PLOT_WIDTH = 3.2
"""In inches."""
_FONT_SIZE = 8
_DIGIT_WIDTH = 5
"""The width of a digit, in points."""
_COLUMN_SPACING = 12
"""The space between the columns of text, in points."""


class _RowStyle(NamedTuple):
    """The style of the significant rows, or of the non-significant rows."""

    color: str
    face_color: str
    label: str


def _format_row_labels(table: pd.DataFrame) -> tuple[pd.Series, str]:
    """Return a label for each row of `table`, and as a title the part of the labels that is common to all rows."""
    first_labels = table["group_a"].map(truncate_label)
    second_labels = table["group_b"].map(truncate_label)
    pair_labels = first_labels + " vs " + second_labels
    if "stratum" in table:
        strata = table["stratum"].map(truncate_label)
        return (strata, pair_labels.iloc[0]) if pair_labels.nunique() == 1 else (strata + ": " + pair_labels, "")
    if len(table) > 1 and second_labels.nunique() == 1:
        return first_labels, f"vs {second_labels.iloc[0]}"
    return pair_labels, ""


def _format_counts(table: pd.DataFrame, prefix: str) -> list[str]:
    """Format the columns `{prefix}_a` and `{prefix}_b` of `table`. A pair that was not compared has no sample count."""
    sizes = table[[f"{prefix}_a", f"{prefix}_b"]].to_numpy(float)
    return ["–" if np.isnan(a) else f"{a:,.0f} / {b:,.0f}" for a, b in sizes]


def _format_pvalue(pvalue: float) -> str:
    if np.isnan(pvalue):
        return "–"
    return f"< {_MIN_DISPLAYED_PVALUE:g}" if pvalue < _MIN_DISPLAYED_PVALUE else f"{pvalue:.2g}"


def _build_text_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    columns = {
        "Adjusted p": list(map(_format_pvalue, table["pvalue_adj"])),
        "Cells": _format_counts(table, "n"),
    }
    if "n_samples_a" in table:
        columns["Samples"] = _format_counts(table, "n_samples")
    return columns


def _estimate_column_width(heading: str, texts: list[str]) -> float:
    """Estimate the width in points of a column with `heading` and `texts`."""
    return _COLUMN_SPACING + _DIGIT_WIDTH * max(map(len, [heading, *texts]))


def _draw_text_columns(ax: Axes, rows: np.ndarray, columns: dict[str, list[str]]) -> None:
    """Draw `columns` as a table to the right of `ax`, with a line of text at each of `rows`."""
    right = 0.0
    for heading, texts in columns.items():
        right += _estimate_column_width(heading, texts)
        style: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "fontsize": _FONT_SIZE}
        ax.annotate(heading, (1, 1), (right, 3), xycoords="axes fraction", va="bottom", weight="bold", **style)
        for row, text in zip(rows, texts, strict=True):
            ax.annotate(text, (1, row), (right, 0), xycoords=("axes fraction", "data"), va="center", **style)


def _draw_estimates(ax: Axes, table: pd.DataFrame, style: _RowStyle, scale: float) -> Line2D:
    """Draw the effects and intervals of `table`, at the y positions given by its index."""
    with_interval = table.dropna(subset=["effect_low", "effect_high"])
    ax.hlines(
        with_interval.index,
        with_interval["effect_low"],
        with_interval["effect_high"],
        style.color,
        linewidth=1.4 * scale,
    )
    return ax.plot(
        table["effect"],
        table.index,
        "o",
        color=style.color,
        markerfacecolor=style.face_color,
        markersize=5.5 * scale,
        markeredgewidth=scale,
        label=style.label,
    )[0]


def _explain_missing_effect(row: pd.Series, result: Result) -> str:
    if min(row["n_a"], row["n_b"]) == 0:
        return "a group has no cells"
    if np.isnan(row["pvalue"]) and result["params"].get("block"):
        return "no block has both groups"
    return "too few samples" if result["params"].get("replicate") else "too few cells"


def _style_axes(ax: Axes, n_rows: int, row_labels: pd.Series) -> None:
    ax.set_yticks(row_labels.index, [escape_mathtext(label) for label in row_labels], fontsize=_FONT_SIZE + 1)
    ax.set_ylim(n_rows - 0.5, -0.5)
    ax.axvline(0, color="0.3", linewidth=0.8, zorder=1)
    if len(row_labels) == n_rows:
        for row in range(0, n_rows, 2):
            ax.axhspan(row - 0.5, row + 0.5, color=_STRIPE_COLOR, linewidth=0, zorder=0)
    ax.tick_params("y", length=0 if len(row_labels) == n_rows else 2)
    ax.tick_params("x", labelsize=_FONT_SIZE)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.grid(False)


def _draw_legend_below(ax: Axes, handles: list[Line2D]) -> None:
    transform = ax.transAxes + ScaledTranslation(0, -0.42, ax.figure.dpi_scale_trans)
    ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=transform,
        ncols=2,
        frameon=False,
        fontsize=_FONT_SIZE,
        handletextpad=0.1,
        borderpad=0,
    )


@expand_shared_parameters
def effects(
    adata: ResultContainer,
    groupby: ColumnKey | None = None,
    *,
    key: ResultKey | None = None,
    significance: float = 0.05,
    top: int | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
    save: bool | str | None = None,
) -> Axes:
    """Draw the effects from :func:`~sc_hyperdga.tl.hyperdga_test`: a row for each stratum or pair, the largest first.

    A row has the `effect`, its 95% interval, its adjusted p-value, and the numbers of cells and samples in both groups.
    Rows without an effect come last, with the reason. All rows are drawn, but at most 100, evenly spaced, are labelled.

    Parameters
    ----------
    adata, groupby, key
        The result, as for :func:`~sc_hyperdga.get.matrix`.
    significance
        Fill the markers of the rows whose `pvalue_adj` is at most `significance`.
    top
        Draw only the `top` rows with the largest effects.
    {ax}
    {show}
    {save}

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyperdga_test(adata, "condition", within="cell_type", replicate="donor")
    >>> ax = hd.pl.effects(adata, show=False)
    >>> ax.get_yticklabels()[0].get_text()
    'A1'
    """
    output = Output("hyperdga_effects", ax, show, save)
    check_fraction("significance", significance)
    if top is not None:
        check_integer("top", top, 1)
    result = find_quantity(adata, "pvalue_adj", groupby, key)
    if "effect" not in result:
        raise KeyError("This test was stored by sc-hyperdga 0.1, which had no effects. Run hd.tl.hyperdga_test again.")
    all_rows = pairs(result).sort_values("effect", ascending=False, kind="stable", ignore_index=True)
    row_labels, common_label = _format_row_labels(all_rows)
    table = all_rows[:top]
    label_step = math.ceil(len(table) / _MAX_LABELED_ROWS)
    title_parts = [common_label] if common_label else []
    if len(table) < len(all_rows):
        title_parts.append(f"top {len(table):,} of {len(all_rows):,}")
    if label_step > 1:
        title_parts.append(f"1 row in {label_step} named")

    labeled_rows = table[::label_step]
    row_labels = row_labels[labeled_rows.index]
    columns = _build_text_columns(labeled_rows)
    text_width = (
        0.075 * max(map(len, row_labels)) + sum(_estimate_column_width(*column) for column in columns.items()) / 72
    )
    line_height = float(np.clip(_TARGET_HEIGHT / len(labeled_rows), *_LINE_HEIGHT_RANGE))
    axes = output.get_or_create_axes(_PLOT_WIDTH + text_width, line_height * len(labeled_rows) + 1.05)

    is_significant = table["pvalue_adj"] <= significance
    has_effect = table["effect"].notna()
    styled_masks = [
        (is_significant, _RowStyle(_SIGNIFICANT_COLOR, _SIGNIFICANT_COLOR, f"adjusted p ≤ {significance:g}")),
        (~is_significant, _RowStyle(_NOT_SIGNIFICANT_COLOR, "white", "not significant")),
    ]
    scale = max(label_step**-0.5, 0.3)
    handles: list[Line2D] = []
    for row_mask, style in styled_masks:
        if (row_mask & has_effect).any():
            handles.append(_draw_estimates(axes, table[row_mask & has_effect], style, scale))
    for row, values in labeled_rows[labeled_rows["effect"].isna()].iterrows():
        reason = f"no estimate: {_explain_missing_effect(values, result)}"
        transform = axes.get_yaxis_transform()
        axes.text(0.98, row, reason, transform=transform, ha="right", va="center", color="0.45", fontsize=_FONT_SIZE)
    _style_axes(axes, len(table), row_labels)
    _draw_text_columns(axes, labeled_rows.index.to_numpy(), columns)

    axes.set_xlabel(f"{QUANTITIES['effect'].title} and 95% interval", fontsize=_FONT_SIZE + 1)
    axes.set_title(escape_mathtext(", ".join(title_parts)), loc="left", fontsize=_FONT_SIZE + 1, weight="bold", pad=3)
    if handles:
        _draw_legend_below(axes, handles)
    output.save_and_show(axes)
    return axes
