"""Every input format gives the same result as canonical input, or an error that names the cause."""

import copy

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from factories import make_adata, make_adata_with_graph, make_three_groups, sample_blobs, sample_points
from mudata import MuData

import sc_hyperdga as hd

SPECIAL_LABELS = ["a/b c", "$a_$", "_first", "Müller", "β-клетки", "", "rest"]


def compute_pair_table(adata, groupby="kind", **keywords):
    return hd.get.pairs(hd.tl.hyperdga(adata, groupby, out=True, **keywords))


def make_read_only(points):
    points.flags.writeable = False
    return points


@pytest.mark.parametrize(
    "convert",
    [
        lambda points: points.astype(np.float32),
        lambda points: points.astype(">f8"),
        lambda points: pd.DataFrame(points, index=make_three_groups().obs_names),
        lambda points: pd.DataFrame(points, index=make_three_groups().obs_names).astype("Float64"),
        np.asfortranarray,
        lambda points: np.repeat(points, 2, axis=1)[:, ::2],
        make_read_only,
        lambda points: da.from_array(points, chunks=50),
    ],
)
def test_result_is_independent_of_the_array_type_of_the_embedding(convert):
    adata = make_three_groups()
    adata.obsm["X_poincare"] = adata.obsm["X_poincare"].astype(np.float32).astype(float)
    adata.obsm["other"] = convert(adata.obsm["X_poincare"].copy())
    pd.testing.assert_frame_equal(compute_pair_table(adata, use="other"), compute_pair_table(adata))


@pytest.mark.parametrize(
    ("stored_key", "use"), [("poincare", "X_poincare"), ("X_ball", "ball"), ("X_ball", "obsm.X_ball")]
)
def test_aliases_of_an_embedding_key_give_the_same_result(stored_key, use):
    adata = make_three_groups()
    adata.obsm[stored_key] = adata.obsm.pop("X_poincare")
    pd.testing.assert_frame_equal(compute_pair_table(adata, use=use), compute_pair_table(make_three_groups()))


@pytest.mark.parametrize("dtype", ["category", object, "string", str, int, "Int64", float])
def test_result_is_independent_of_the_label_dtype(dtype):
    adata = make_three_groups()
    adata.obs["kind"] = pd.Series(np.repeat([10, 2, 1], 40), adata.obs_names).astype(dtype)
    assert compute_pair_table(adata)[["group_a", "group_b"]].to_numpy().tolist() == [
        ["1", "2"],
        ["1", "10"],
        ["2", "10"],
    ]
    for groups in [1, 2], ["1", "2"], np.array([1.0, 2.0]):
        assert (
            compute_pair_table(adata, groups=groups).hyperdga[0] == compute_pair_table(make_three_groups()).hyperdga[2]
        )


def test_boolean_labels_are_accepted_and_category_order_is_preserved():
    adata = make_three_groups()
    adata.obs["flag"] = adata.obs.kind == "a"
    assert compute_pair_table(adata, "flag", groups=[True, "False"]).n_a[0] == 40
    adata.obs["kind"] = adata.obs.kind.cat.set_categories(["c", "unused", "a", "b"])
    assert list(hd.tl.hyperdga(adata, "kind", out=True)["groups"]) == ["c", "a", "b"]


@pytest.mark.filterwarnings("ignore:.*(zarr|Zarr|Consolidated)")
@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("keywords", [{}, {"within": "batch", "reference": "rest", "mask": "all"}])
def test_results_with_special_labels_are_equal_after_a_round_trip(tmp_path, suffix, keywords):
    adata = make_three_groups(210)
    adata.obs["kind"], adata.obs["all"] = pd.Categorical(SPECIAL_LABELS * 30, SPECIAL_LABELS), True
    hd.tl.hyperdga(adata, "kind", **keywords)
    getattr(adata, f"write_{suffix}")(tmp_path / f"cells.{suffix}")
    reloaded = getattr(ad, f"read_{suffix}")(tmp_path / f"cells.{suffix}")
    np.testing.assert_equal(dict(reloaded.uns["hyperdga_kind"]), adata.uns["hyperdga_kind"])
    pd.testing.assert_frame_equal(hd.get.pairs(reloaded), hd.get.pairs(adata))


def test_group_named_rest_is_distinct_from_reference_rest():
    adata = make_three_groups()
    adata.obs["kind"] = adata.obs.kind.cat.rename_categories({"c": "rest"})
    assert compute_pair_table(adata, reference=["rest"]).n_b.tolist() == [40, 40]
    assert compute_pair_table(adata, reference="rest").n_b.tolist() == [80, 80, 80]


@pytest.mark.parametrize("dtype", ["category", object, "string"])
def test_unlabeled_and_unselected_cells_are_excluded(dtype, caplog):
    adata = make_three_groups()
    expected = compute_pair_table(adata[8:])
    adata.obs["kind"] = adata.obs.kind.astype(dtype).where(np.arange(120) >= 5)
    adata.obsm["X_poincare"][[0, 6]], adata.obsm["X_poincare"][7] = np.nan, 5
    adata.obs["good"] = pd.array([True] * 5 + [False, None, False] + [True] * 112)
    for mask in "good", adata.obs.good:
        pd.testing.assert_frame_equal(compute_pair_table(adata, mask=mask), expected)
    assert "5 cells with no label" in caplog.text


@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_result_is_invariant_under_permuting_and_renaming_cells():
    adata = make_three_groups(600)
    adata.obsm["X_poincare"] = adata.obsm["X_poincare"].round(1)
    permuted = adata[np.random.default_rng(0).permutation(600)].copy()
    permuted.obs_names = ["same"] * 600
    np.testing.assert_equal(hd.tl.hyperdga(permuted, "kind", out=True), hd.tl.hyperdga(adata, "kind", out=True))


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_writing_to_a_view_never_modifies_its_parent():
    parent = make_three_groups()
    hd.tl.hyperdga(parent, "kind")
    original_uns, view = copy.deepcopy(parent.uns), parent[:100]
    hd.tl.hyperdga(view, "kind")
    np.testing.assert_equal(dict(parent.uns), dict(original_uns))
    assert hd.get.pairs(view).n_b.tolist() == [40, 20, 20]


def test_backed_and_lazy_files_give_the_in_memory_result(tmp_path):
    adata = make_three_groups()
    adata.X, adata.obs["all"] = np.zeros((120, 0)), True
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for on_disk in backed, ad.experimental.read_lazy(tmp_path / "cells.h5ad"):
        hd.tl.hyperdga(on_disk, "kind", within="batch", mask="all")
        pd.testing.assert_frame_equal(hd.get.pairs(on_disk), compute_pair_table(adata, within="batch"))
    pd.testing.assert_frame_equal(compute_pair_table(backed[:100]), compute_pair_table(adata[:100]))
    with pytest.raises(ValueError, match="out=True"):
        hd.tl.hyperdga(backed[:100], "kind")
    backed.file.close()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groupby": "Kind"}, "Did you mean 'kind'"),
        ({"use": "X_poincar"}, "Did you mean 'X_poincare'.*hd.tl.poincare"),
        ({"groups": ["a", "B"]}, "no group 'B'. Did you mean 'b'"),
        ({"use": "X_umap"}, r"not in the Poincaré ball: \d+ of 120 cells .*first: 'cell\d+'.*tl.poincare.*to_poincare"),
        ({"use": "boundary"}, "1 of 120 cells have norm ≥ 1 .first: 'cell3'.*max_radius"),
        ({"use": "lorentz"}, "model='lorentz' and time_axis=0"),
        ({"use": "nonfinite"}, "2 of 120 cells have NaN or infinite coordinates .first: 'cell3'.*mask="),
        ({"use": "wide"}, "limit of 100,000,000 cells and 128 dimensions"),
        ({"groups": "a"}, "Nothing to compare"),
        ({"within": "kind"}, "Nothing to compare"),
        ({"mask": np.zeros(120, bool)}, "Nothing to compare"),
        ({"groups": ["a", "c"], "mask": np.arange(120) < 80}, "'c' has no selected cells"),
        ({"groups": ["a", "b", "a"]}, "'a' twice"),
        ({"groupby": "depth"}, "continuous.*pd.cut"),
        ({"mask": np.arange(120)}, "True and False"),
        ({"mask": "kind"}, "True and False"),
        ({"mask": [True]}, "each of 120 cells"),
        ({"mask": pd.Series(True, [f"cell{k}" for k in range(120)][::-1])}, "Align"),
        ({"key_added": "notes"}, "contains a str"),
        ({"key_added": "a/b"}, "without '/'"),
        ({"out": "key"}, r"True, False or an accessor.*A.uns\['key'\]"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"min_cells": -1}, "min_cells"),
    ],
)
def test_invalid_input_raises_and_leaves_uns_unchanged(keywords, message):
    adata = make_three_groups()
    points, rows = adata.obsm["X_poincare"], np.arange(120)[:, None]
    adata.obsm["X_umap"], adata.obsm["wide"] = points * 10, np.zeros((120, 129))
    adata.obsm["boundary"] = np.where(rows == 3, [1.0, 0.0], points)
    adata.obsm["nonfinite"] = np.where(rows == 3, np.nan, np.where(rows == 9, np.inf, points))
    adata.obsm["lorentz"] = np.c_[np.sqrt(1 + (points**2).sum(axis=1)), points]
    adata.obs["depth"], adata.uns["notes"] = points[:, 0], "user data"
    with pytest.raises((ValueError, KeyError, TypeError), match=message):
        hd.tl.hyperdga(adata, **{"groupby": "kind"} | keywords)
    assert dict(adata.uns) == {"notes": "user data"}


@pytest.mark.parametrize(
    "keywords",
    [{"groupby": "barcode"}, {"groupby": "barcode", "reference": "rest"}, {"groupby": "kind", "within": "barcode"}],
)
def test_barcode_column_exceeds_the_comparison_limit(keywords):
    adata = make_adata(
        sample_points(np.random.default_rng(0), 4000), barcode=np.arange(4000).astype(str), kind=np.arange(4000) % 60
    )
    with pytest.raises(ValueError, match=r"limit of.*groups= or reference="):
        hd.tl.hyperdga(adata, **keywords)


def test_too_many_cells_are_rejected_before_reading_them():
    with pytest.raises(ValueError, match="limit of 100,000,000 cells"):
        hd.metrics.hyperdga(np.broadcast_to(0.0, (10**8 + 1, 2)), [[0, 0]])


def test_integer_na_of_r_is_a_missing_label():
    adata = make_three_groups()
    adata.obs["code"] = np.where(np.arange(120) < 80, adata.obs.kind.cat.codes, np.int32(-(2**31))).astype(np.int32)
    assert compute_pair_table(adata, "code")[["group_a", "group_b"]].to_numpy().tolist() == [["0", "1"]]


def test_every_tool_reads_the_joint_annotations_of_a_mudata():
    adata = make_adata_with_graph(sample_blobs(120))
    adata.obsm["X_joint"], adata.uns["neighbors"]["params"]["use_rep"] = adata.X, "X_joint"
    adata.obs["kind"] = pd.Categorical(np.arange(120) % 2)
    mdata = MuData({"rna": ad.AnnData(adata.X)})
    mdata.obs["kind"], mdata.obsm["X_joint"] = adata.obs["kind"], adata.X
    mdata.obsp.update(adata.obsp)
    mdata.uns.update(adata.uns)
    for data in adata, mdata:
        hd.tl.poincare(data, root=0)
        for tool in hd.tl.hyperdga, hd.tl.hyper_baselines, hd.tl.local_alignment, hd.tl.igse:
            tool(data, "kind")
        hd.tl.hyperdga_test(data, "kind", replicate=None)
        hd.tl.dca(data, "kind", group=0, reference=1)
        hd.pp.delaunay_neighbors(data)
        hd.pp.to_poincare(data, "X_poincare", model="klein", key_added="X_other")
    pd.testing.assert_frame_equal(hd.get.pairs(mdata), hd.get.pairs(adata))
    pd.testing.assert_frame_equal(mdata.obs[adata.obs.columns], adata.obs)


def test_parameters_that_a_converter_wrapped_in_arrays_are_scalars():
    adata = make_three_groups()
    for tool in hd.tl.hyperdga, hd.tl.hyper_baselines:
        tool(adata, "kind", within="batch")
    expected, entry = hd.get.pairs(adata), adata.uns["hyperdga_kind"]
    entry["params"] = {name: np.array([x if isinstance(x, str) else float(x)]) for name, x in entry["params"].items()}
    entry["format"] = np.array([float(entry["format"])])
    pd.testing.assert_frame_equal(hd.get.pairs(adata), expected)
    hd.tl.hyperdga(adata, "kind")


def test_euclidean_embedding_inside_the_unit_ball_is_rejected_until_it_is_declared_hyperbolic():
    adata = make_three_groups()
    adata.obsm["X_diffmap"] = adata.obsm["X_poincare"].copy()
    with pytest.raises(ValueError, match=r"not in the Poincaré ball.*hd.tl.poincare"):
        compute_pair_table(adata, use="diffmap")
    hd.pp.to_poincare(adata, "X_diffmap", model="poincare", key_added="X_diffmap")
    assert compute_pair_table(adata, use="diffmap").equals(compute_pair_table(adata))


def test_no_error_suggests_converting_poincare_points_from_the_lorentz_model():
    adata = make_three_groups()
    with pytest.raises(ValueError, match="in the Poincaré ball already"):
        hd.pp.to_poincare(adata, "X_poincare", model="lorentz", out=True)
    adata.obsm["X_poincare"][0] = 1
    with pytest.raises(ValueError, match="mask=") as error:
        compute_pair_table(adata)
    assert "lorentz" not in str(error.value)


@pytest.mark.parametrize("keywords", [{"rng": -1}, {"rng": "one"}, {"n_jobs": 0}])
def test_errors_of_shared_arguments_name_the_argument(keywords):
    adata = make_three_groups()
    for call in (
        lambda: hd.tl.poincare(make_adata_with_graph(sample_blobs()), **keywords),
        lambda: hd.tl.hyperdga(adata, "kind", **keywords),
        lambda: hd.tl.hyperdga_test(adata, "kind", replicate=None, **keywords),
        lambda: hd.tl.igse(adata, "kind", use="missing", **keywords),
        lambda: hd.sets.embed([[1, 2], [2, 3]], **keywords),
    ):
        with pytest.raises(ValueError, match=f"{next(iter(keywords))} must be"):
            call()


def test_params_record_the_arguments():
    arguments = {"metrics": ["chamfer", "hausdorff"], "groups": ["b", "a"], "reference": ["c"], "within": "batch"}
    params = hd.tl.hyper_baselines(make_three_groups(), "kind", out=True, **arguments)["params"]
    assert {name: np.asarray(params[name]).tolist() for name in arguments} == arguments
    assert hd.tl.igse(make_three_groups(), "kind", n_components=3, out=True)["params"]["n_components"] == 3
