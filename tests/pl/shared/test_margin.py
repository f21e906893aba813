import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from factories import make_adata, sample_points
from matplotlib.colors import to_hex
from scipy.cluster.hierarchy import dendrogram, linkage
from scipy.spatial.distance import pdist

import sc_hyperdga as hd


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def patients():
    """Thirteen patients. Those with an odd index are ill, and their cells are shifted."""
    rng = np.random.default_rng(0)
    patient_index = np.arange(13).repeat(24)
    points = np.vstack([sample_points(rng, 24, shift=2 * (k % 2) + k / 20) for k in range(13)])
    adata = make_adata(
        points,
        patient=[f"p{k}" for k in patient_index],
        state=pd.Categorical(np.where(patient_index % 2, "ill", "well")),
        age=np.where(patient_index == 4, np.nan, 30.5 + patient_index),
        half=np.tile(["x", "y"], len(patient_index) // 2),
    )
    adata.uns["state_colors"] = ["#ff0000", "#0000ff"]
    hd.tl.hyper_baselines(adata, "patient", metrics="energy")
    return adata


def find_inset_axes(ax, label):
    return next(child for child in ax.child_axes if child.get_label() == label)


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def get_strip_colors(ax, column):
    return dict(
        zip(get_row_labels(ax), map(to_hex, find_inset_axes(ax, column).images[0].get_array()[:, 0].data), strict=True)
    )


def test_the_dendrogram_matches_scipy_and_is_aligned_with_the_rows(patients):
    ax = hd.pl.heatmap(patients, "energy", cluster=True, show=False)
    matrix = hd.get.matrix(patients, "energy")
    profiles = matrix.to_numpy() + np.eye(13) * matrix.to_numpy().min()

    expected = dendrogram(linkage(pdist(profiles), "average", optimal_ordering=True), no_plot=True)
    assert get_row_labels(ax) == list(matrix.index[expected["leaves"]])
    brackets = np.stack([expected["dcoord"], (np.array(expected["icoord"]) - 5) / 10], axis=-1)
    dendrogram_ax = find_inset_axes(ax, "row dendrogram")
    segments = np.array(dendrogram_ax.collections[0].get_segments())
    np.testing.assert_allclose(segments, brackets[brackets[:, 1, 0].argsort()])
    assert dendrogram_ax.get_ylim() == ax.get_ylim()


def test_a_row_without_values_is_not_in_the_dendrogram(patients):
    stored_matrix = patients.uns["hyper_baselines_patient"]["energy"]
    stored_matrix[3, np.arange(13) != 3] = stored_matrix[np.arange(13) != 3, 3] = np.nan
    ax = hd.pl.heatmap(patients, "energy", cluster=True, show=False)
    assert get_row_labels(ax)[-1] == "p3"
    assert np.array(find_inset_axes(ax, "row dendrogram").collections[0].get_segments())[..., 1].max() == 11


def test_strips_are_aligned_with_their_rows_and_fit_in_the_figure(patients):
    ax = hd.pl.heatmap(patients, "energy", cluster=True, colors=["state", "age"], show=False)
    assert get_strip_colors(ax, "state") == {f"p{k}": "#ff0000" if k % 2 else "#0000ff" for k in range(13)}
    age_colors = get_strip_colors(ax, "age")
    assert age_colors["p4"] == to_hex("0.85")
    assert [age_colors["p0"], age_colors["p12"]] == [to_hex(plt.get_cmap("copper_r")(end)) for end in (0.0, 1.0)]
    ax.figure.canvas.draw()
    assert ax.figure.bbox.padded(1).count_contains(ax.get_tightbbox().corners()) == 4


def test_a_strip_requires_a_column_that_is_constant_in_each_row(patients):
    with pytest.raises(ValueError, match=r"'half'.* varies among the cells of 'p"):
        hd.pl.heatmap(patients, "energy", colors="half")
    with pytest.raises(TypeError, match="out=True"):
        hd.pl.heatmap(patients.uns["hyper_baselines_patient"], "energy", colors="state")
    assert not plt.get_fignums()


def test_thirteen_strata_show_their_values_and_the_largest_is_darkest(patients):
    hd.tl.hyper_baselines(patients, "half", within="patient", metrics="energy")
    ax = hd.pl.heatmap(patients, "energy", groupby="half", colors="state", show=False)
    values = hd.get.pairs(patients, "half")["energy"].to_numpy()
    np.testing.assert_allclose([float(text.get_text().replace("−", "-")) for text in ax.texts], values, atol=0.006)
    assert ax.images[1].to_rgba(values)[:, :3].sum(axis=1).argmin() == values.argmax()
    assert get_strip_colors(ax, "state")["p1"] == "#ff0000"


def test_columns_that_differ_from_the_rows_have_a_separate_dendrogram(patients):
    hd.tl.hyper_baselines(patients, "patient", reference=["p0", "p1", "p2"], metrics="energy")
    ax = hd.pl.heatmap(patients, "energy", cluster=True, show=False)
    first_merge = find_inset_axes(ax, "column dendrogram").collections[0].get_segments()[0]
    assert {ax.get_xticklabels()[int(x)].get_text() for x in first_merge[:, 0]} == {"p0", "p2"}
