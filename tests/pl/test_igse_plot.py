from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest

import sc_hyperdga as hd

NESTED_SETS = {"all": range(400), "$most$": range(300), "some": range(200), "few": range(30)}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def embedding():
    return hd.sets.embed(NESTED_SETS)


def test_an_embedding_is_drawn_like_a_stored_result(embedding):
    direct_ax = hd.pl.igse(embedding, show=False)
    stored_ax = hd.pl.igse(hd.tl.igse(ad.AnnData(), sets=NESTED_SETS, out=True), show=False)
    assert direct_ax.get_title() == stored_ax.get_title()
    assert direct_ax.get_title().endswith(f"stress {embedding.stress:.4f}, overlap error {embedding.overlap_error:.2f}")
    np.testing.assert_allclose(direct_ax.collections[0].get_offsets(), embedding.means)
    with pytest.raises(TypeError, match="Omit them"):
        hd.pl.igse(embedding, key="igse")


def test_the_worst_pair_is_reported_only_above_the_overlap_error_threshold(embedding):
    drawn_overlap = embedding.true_overlap.copy()
    drawn_overlap[1, 3] = drawn_overlap[3, 1] = 0.61
    assert hd.pl.igse(embedding._replace(drawn_overlap=drawn_overlap), show=False).get_legend() is None
    drawn_overlap[1, 3] = drawn_overlap[3, 1] = 0.59
    (note,) = hd.pl.igse(embedding._replace(drawn_overlap=drawn_overlap), show=False).get_legend().get_texts()
    assert note.get_text() == "1 pair is misdrawn: 100% of few\nlies in \\$most\\$, but 59% is drawn there"


def test_labels_of_concentric_ellipses_lie_on_their_outlines(embedding):
    ax = hd.pl.igse(embedding._replace(means=np.zeros((4, 2))), show=False)
    radii = {text.get_text(): np.hypot(*text.get_position()) for text in ax.texts if text.get_text()}
    assert radii == pytest.approx({"all": 40, r"\$most\$": 2 * 300**0.5, "some": 2 * 200**0.5, "few": 0}, abs=1)


def test_a_result_without_overlaps_is_drawn():
    adata = ad.read_h5ad(Path(__file__).parents[1] / "get" / "written_by_0.1.0.h5ad")
    title = hd.pl.igse(adata, show=False).get_title()
    assert "stress" in title
    assert "overlap" not in title
