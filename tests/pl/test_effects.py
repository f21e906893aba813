from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
from factories import make_three_groups

import sc_hyperdga as hd


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def make_stratified_result(effect, pvalue=0.01):
    """Return a stored test of two conditions, with the values of `effect` in the strata s0, s1, ..."""
    effect = np.array(effect, float).reshape(-1, 1, 1)
    index = np.arange(len(effect)).reshape(effect.shape)
    pvalue = np.broadcast_to(pvalue, len(effect)).reshape(effect.shape)
    return {
        "format": 2,
        "params": {"tool": "hyperdga_test", "groupby": "condition", "within": "type", "replicate": "donor"},
        **{"groups": ["$a_$"], "references": ["ctrl"], "strata": [f"s{k}" for k in index.flat]},
        **{"effect": effect, "effect_low": effect - 1, "effect_high": effect + 2},
        **{"pvalue": pvalue / 2, "pvalue_adj": pvalue},
        **{"n_a": 1000 + index, "n_b": 20 + index, "n_samples_a": 3.0 + index, "n_samples_b": 1.0 + index},
    }


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_drawn_effects(ax):
    """Return the effect at each row, grouped by legend label."""
    marker_lines = [line for line in ax.lines if line.get_marker() == "o"]
    return {line.get_label(): dict(zip(line.get_ydata(), line.get_xdata(), strict=True)) for line in marker_lines}


def get_row_texts(ax, row):
    return [
        text.get_text() for text in ax.texts if getattr(text, "xycoords", "")[1:] == ("data",) and text.xy[1] == row
    ]


def test_rows_are_sorted_by_effect_and_keep_their_values():
    ax = hd.pl.effects(make_stratified_result([np.nan, -0.5, 3, 1], [1, 0.08, 0.05, 0.001]), show=False)
    ax.figure.canvas.draw()
    assert get_row_labels(ax) == ["s2", "s3", "s1", "s0"]
    assert ax.yaxis_inverted()
    assert get_drawn_effects(ax) == {"adjusted p ≤ 0.05": {0: 3, 1: 1}, "not significant": {2: -0.5}}
    intervals = [segment.ravel().tolist() for lines in ax.collections for segment in lines.get_segments()]
    assert intervals == [[2, 0, 5, 0], [0, 1, 3, 1], [-1.5, 2, 1.5, 2]]
    assert get_row_texts(ax, 0) == ["0.05", "1,002 / 22", "5 / 3"]
    assert [text.get_position()[1] for text in ax.texts if text.get_text() == "no estimate: too few samples"] == [3]
    assert ax.get_title("left") == r"\$a_\$ vs ctrl"


def test_a_result_without_any_effect_is_drawn():
    ax = hd.pl.effects(make_stratified_result([np.nan, np.nan], np.nan), show=False)
    assert get_row_labels(ax) == ["s0", "s1"]
    assert not get_drawn_effects(ax)
    assert get_row_texts(ax, 1)[0] == "–"


def test_hundreds_of_rows_are_all_drawn_and_labels_match_their_rows():
    result = make_stratified_result(np.arange(450))
    ax = hd.pl.effects(result, show=False)
    effect_by_row = get_drawn_effects(ax)["adjusted p ≤ 0.05"]
    assert len(effect_by_row) == 450
    assert get_row_labels(ax) == [f"s{effect_by_row[row]:.0f}" for row in ax.get_yticks()]
    assert ax.figure.get_figheight() < 16
    assert get_row_labels(hd.pl.effects(result, top=2, show=False)) == ["s449", "s448"]


@pytest.mark.parametrize(("reference", "first_label"), [(None, "a vs c"), ("a", "c")])
def test_pairs_without_replicates_have_no_sample_count_column(reference, first_label):
    adata = make_three_groups()
    hd.tl.hyperdga_test(adata, "kind", replicate=None, reference=reference, n_permutations=99)
    ax = hd.pl.effects(adata, show=False)
    assert get_row_labels(ax)[0] == first_label
    assert get_row_texts(ax, 0)[1:] == ["40 / 40"]


def test_a_result_from_version_0_1_raises_with_a_rerun_hint():
    adata = ad.read_h5ad(Path(__file__).parents[1] / "get" / "written_by_0.1.0.h5ad")
    with pytest.raises(KeyError, match=r"no effects. Run hd.tl.hyperdga_test again"):
        hd.pl.effects(adata)


@pytest.mark.parametrize("keywords", [{"top": 0}, {"significance": 5}])
def test_an_invalid_argument_is_named_in_the_error(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        hd.pl.effects(make_stratified_result([1]), **keywords)


def test_a_pvalue_that_underflowed_is_formatted_as_an_upper_bound():
    assert get_row_texts(hd.pl.effects(make_stratified_result([1], 0.0), show=False), 0)[0] == "< 1e-30"
