"""Each input format of gene sets gives the same result as a dict, or an error that shows how to convert it."""

import io

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import sc_hyperdga as hd

GENES = [f"G{index}" for index in range(20)]
FAMILY = {"Z": GENES[1:10], "G1": GENES[5:12], "G2": GENES[8:14], "A": GENES[13:]}
EXPECTED_SHARED = [[len({*a} & {*b}) for b in FAMILY.values()] for a in FAMILY.values()]

WIDE = pd.DataFrame({name: pd.Series(genes) for name, genes in FAMILY.items()})
INDICATORS = pd.DataFrame({name: np.isin(GENES, genes) for name, genes in FAMILY.items()}, GENES)
LONG = pd.DataFrame([(name, gene, -0.5) for name in FAMILY for gene in FAMILY[name]])
LONG.columns = ["source", "target", "weight"]
MELTED = INDICATORS.astype(int).reset_index(names="target").melt("target", var_name="source", value_name="weight")
GMT_LINES = [f"{name}\tna\t{'\t'.join(genes)}\t\r\n".split("\t") for name, genes in FAMILY.items()]

FORMATS = {
    "blank cells": WIDE.fillna(""),
    "cells of spaces": WIDE.fillna(" "),
    "nullable strings": WIDE.astype("string"),
    "record array": WIDE.to_records(index=False),
    "GMT": {fields[0]: fields[2:] for fields in GMT_LINES},
    "spaces": FAMILY | {"G1": [" G5", "G5", "G5\N{NO-BREAK SPACE}", *(f" {gene} " for gene in FAMILY["G1"])]},
    "booleans": INDICATORS,
    "0 and 1": INDICATORS.astype(int),
    "1 and NaN": INDICATORS.astype(float).replace(0, np.nan),
    "0 and 1 as text": INDICATORS.astype(int).astype(str),
    "genes in the first column": pd.read_csv(io.StringIO(INDICATORS.astype(int).to_csv())),
    "long": LONG,
    "long without weights": LONG[["target", "source"]].astype("category"),
    "long with weights of 0": MELTED,
}


@pytest.mark.parametrize("format_name", FORMATS)
def test_each_format_gives_the_same_result_as_a_dict(format_name):
    result = hd.tl.igse(ad.AnnData(), sets=FORMATS[format_name], n_augment=0, out=True)
    assert list(result["groups"]) == list(FAMILY)
    assert result["n_shared"].tolist() == EXPECTED_SHARED


def test_place_reads_tables():
    is_new = LONG["source"] == "A"
    result = hd.sets.place(hd.sets.embed(LONG[~is_new]), LONG[~is_new], INDICATORS[["A"]])
    assert result.n_shared.tolist() == EXPECTED_SHARED


def test_keys_of_weights_are_stripped():
    result = hd.sets.embed(FORMATS["spaces"], weights={f"{gene} ": 2 for gene in GENES})
    assert (result.n_shared / 2).tolist() == EXPECTED_SHARED


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (LONG.set_axis(["pathway", "gene", "score"], axis=1).iloc[:, :2], "'pathway' has many duplicates"),
        (INDICATORS * np.linspace(0.1, 1, 20)[:, None], "non-integer numbers"),
        (INDICATORS * np.arange(20)[:, None], "rows have names"),
        (INDICATORS.T, "more columns"),
    ],
)
def test_ambiguous_table_is_rejected_with_a_conversion_hint(table, reason):
    with pytest.raises(ValueError, match=rf"{reason}.*groupby\(set_column\).*table.index\[table\[name\] > 0\]"):
        hd.sets.embed(table)


@pytest.mark.parametrize("masks", [INDICATORS.astype(int).to_dict("list"), INDICATORS.to_numpy(int).T])
def test_masks_without_element_names_are_rejected(masks):
    with pytest.raises(TypeError, match="mask of 0 and 1"):
        hd.sets.embed(masks)
