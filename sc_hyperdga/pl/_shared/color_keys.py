"""Resolution of `color=` to columns of `obs` and genes."""

from collections.abc import Iterable
from typing import NamedTuple

from anndata import AnnData

from ..._data.accessors import ColumnKey, LayerKey, resolve_gene_reference, resolve_key, resolve_location
from ..._data.labels import check_annotated, to_list

Colors = ColumnKey | Iterable[ColumnKey] | None


class GeneSource(NamedTuple):
    """The matrix to read a gene from, and the column of `var` that holds the gene symbols."""

    layer: str | None
    use_raw: bool | None
    gene_symbols: str | None


class ColorKey(NamedTuple):
    """A gene, or a column of `obs` if `gene_source` is `None`."""

    name: str
    gene_source: GeneSource | None


def _resolve_gene_source(
    adata: AnnData, layer: LayerKey | None, use_raw: bool | None, gene_symbols: ColumnKey | None
) -> GeneSource:
    symbol_column = (
        None if gene_symbols is None else resolve_key(gene_symbols, "gene_symbols", "var", adata.var.columns)
    )
    if layer is None:
        return GeneSource(None, use_raw, symbol_column)
    layers = getattr(adata, "layers", None) or ()
    layer_key = resolve_key(layer, "layer", "layers", layers)
    if layer_key == "X" and layer_key not in layers:
        return GeneSource(None, bool(use_raw), symbol_column)
    return GeneSource(layer_key, use_raw, symbol_column)


def resolve_color_keys(
    adata: AnnData, color: Colors, *, layer: LayerKey | None, use_raw: bool | None, gene_symbols: ColumnKey | None
) -> list[ColorKey]:
    """Resolve each entry of `color`. A plain name is a column of `obs` if there is one, and otherwise a gene."""
    check_annotated(adata)
    default_source = _resolve_gene_source(adata, layer, use_raw, gene_symbols)
    keys = []
    for value in [] if color is None else to_list(color):
        if reference := resolve_gene_reference(value, adata.obs.columns):
            keys.append(ColorKey(reference.gene, default_source._replace(layer=reference.layer, use_raw=False)))
            continue
        try:
            slot, name = resolve_location(value, "color", ("obs",), adata.obs.columns)
        except TypeError:
            raise TypeError(
                "color must name columns of adata.obs, or genes. Store other values in a column of adata.obs first."
            ) from None
        keys.append(ColorKey(name, None if slot == "obs" or name in adata.obs.columns else default_source))
    return keys
