"""Ingested cells differ from reference cells, so groups are compared only if ingestion is balanced between them."""

from functools import partial

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from experiments import add_neighbor_graph, load_expression

import sc_hyperdga as hd
from sc_hyperdga.inference import CellDesign, is_confounded

TOOLS = {
    "cells": partial(hd.tl.hyperdga_test, replicate=None, source="X_pca", out=True),
    "donors": partial(hd.tl.hyperdga_test, replicate="donor", source="X_pca", out=True),
    "local": partial(hd.tl.local_alignment, out=True),
    "dca": partial(hd.tl.dca, group="a", reference="b", out=True),
}


def make_cells(n_cells, seed):
    rng = np.random.default_rng(seed)
    obs = {"donor": rng.integers(4, size=n_cells), "random": rng.choice([*"ab"], n_cells)}
    return ad.AnnData(rng.normal(size=(n_cells, 20)), obs=obs)


def concatenate_pair(first, second, **options):
    return ad.concat({"a": first, "b": second}, label="origin", index_unique="-", **options)


@pytest.fixture(scope="module")
def reference():
    adata = make_cells(200, 0)
    sc.pp.pca(adata, 5)
    hd.tl.poincare(add_neighbor_graph(adata))
    return adata


def make_ingested_query(reference, seed):
    query = make_cells(150, seed)
    hd.tl.ingest(query, reference)
    return query


@pytest.mark.parametrize("uns_merge", [None, "same"])
@pytest.mark.parametrize("tool", TOOLS)
def test_query_is_not_compared_with_its_reference(reference, tool, uns_merge):
    concatenated = concatenate_pair(reference, make_ingested_query(reference, 1), uns_merge=uns_merge)
    with pytest.raises(ValueError, match=r"Ingest both groups.*embed all cells jointly"):
        TOOLS[tool](concatenated, "origin")
    assert TOOLS[tool](concatenated, "random") is not None


@pytest.mark.parametrize("tool", TOOLS)
def test_two_queries_are_compared(reference, tool):
    assert (
        TOOLS[tool](concatenate_pair(make_ingested_query(reference, 1), make_ingested_query(reference, 2)), "origin")
        is not None
    )


def test_source_of_two_queries_is_verified_after_concat(reference):
    first, second = make_ingested_query(reference, 1), make_ingested_query(reference, 2)
    result = hd.tl.hyperdga_test(concatenate_pair(first, second, uns_merge="same"), "origin", replicate=None, out=True)
    assert result["params"]["source"] == "X_pca"
    sc.pp.pca(second, 5)
    with pytest.raises(ValueError, match="overwritten"):
        hd.tl.hyperdga_test(concatenate_pair(first, second, uns_merge="same"), "origin", replicate=None)


def test_block_resolves_a_partial_imbalance(reference):
    concatenated = concatenate_pair(reference, make_ingested_query(reference, 1))
    concatenated.obs["kind"] = (concatenated.obs["origin"] == "a") ^ (np.arange(concatenated.n_obs) % 5 == 0)
    with pytest.raises(ValueError, match="block="):
        TOOLS["cells"](concatenated, "kind")
    assert TOOLS["cells"](concatenated, "kind", block="origin")["pvalue"][0, 1] > 0.01


def test_joint_embedding_is_tested_only_after_a_joint_pca(reference):
    concatenated = concatenate_pair(reference, make_ingested_query(reference, 1))
    hd.tl.poincare(add_neighbor_graph(concatenated))
    assert TOOLS["dca"](concatenated, "origin")["precision"] > 0.9
    with pytest.raises(ValueError, match=r"sc\.pp\.pca"):
        TOOLS["cells"](concatenated, "origin")
    sc.pp.pca(concatenated, 5)
    hd.tl.poincare(add_neighbor_graph(concatenated))
    assert TOOLS["cells"](concatenated, "origin")["pvalue"][0, 1] > 0.01


def test_paired_design_is_balanced_regardless_of_cell_counts():
    sizes = [300, 30, 300, 30, 30, 300, 30, 300]
    donor, group = np.arange(8).repeat(sizes) // 2, np.arange(8).repeat(sizes) % 2
    zeros = np.zeros_like(group)
    assert is_confounded(donor >= 2, group, zeros, None)
    assert not is_confounded(donor >= 2, group, zeros, CellDesign(zeros, donor))


@pytest.mark.parametrize(("n_groups", "n_strata", "rate"), [(2, 1, 0.5), (2, 200, 0.5), (500, 1, 0.5), (300, 1, 0.002)])
def test_random_labels_are_rarely_reported_as_confounded(n_groups, n_strata, rate):
    rng = np.random.default_rng(0)
    draws = [(rng.random(1500) < rate, *rng.integers([n_groups, n_strata], size=(1500, 2)).T) for _ in range(100)]
    assert sum(is_confounded(*draw, None) for draw in draws) <= 1


def test_two_ingested_groups_of_real_cells_have_a_valid_error_rate(reference_data):
    cells = load_expression(reference_data, "kang")
    rng = np.random.default_rng(0)
    is_query = rng.random(cells.n_obs) < 0.6
    reference, query = cells[~is_query].copy(), cells[is_query].copy()
    sc.pp.pca(reference, 30)
    hd.tl.poincare(add_neighbor_graph(reference))
    hd.tl.ingest(query, reference)
    pvalues = []
    for _ in range(10):
        query.obs["random"] = rng.choice([*"ab"], query.n_obs)
        pvalues.extend(TOOLS["cells"](query, "random", within="cell_type")["pvalue"][:, 0, 1])
        assert TOOLS["dca"](query, "random")["precision"] > 0.93
    assert np.mean(np.array(pvalues) <= 0.05) < 0.08


def test_query_of_another_tools_embedding_is_detected_after_an_outer_concat(reference):
    foreign = ad.AnnData(reference.X, obsm={key: reference.obsm[key] for key in ("X_pca", "X_poincare")})
    foreign.varm["PCs"] = reference.varm["PCs"]
    query = make_cells(150, 1)
    hd.tl.ingest(query, foreign, source="X_pca")
    with pytest.raises(ValueError, match="Ingest both groups"):
        TOOLS["cells"](concatenate_pair(foreign, query, join="outer"), "origin")
