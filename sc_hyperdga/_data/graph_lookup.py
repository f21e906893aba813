"""All lookups of a neighbour graph's entry in `uns` and of its matrices in `obsp`."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from anndata import AnnData
from scipy import sparse

from .accessors import GraphKey, resolve_location
from .entries import get_params, load_value, unwrap_scalar

DEFAULT_GRAPH = "neighbors"

MatrixKind = Literal["distances", "connectivities"]
_MATRIX_KINDS: tuple[MatrixKind, ...] = ("distances", "connectivities")


class GraphEntry(NamedTuple):
    """The metadata that `sc.pp.neighbors` stores in ``uns[key]``."""

    key: str
    matrix_keys: dict[MatrixKind, str]
    """The keys of `obsp`, which may no longer exist."""
    params: dict[str, Any]

    def read_matrix(self, adata: AnnData, kind: MatrixKind) -> sparse.csr_array:
        """Read the graph's distances or connectivities. Raise `KeyError` if `obsp` lacks them."""
        matrix_key = self.matrix_keys[kind]
        if matrix_key not in adata.obsp:
            raise KeyError(
                f"The {kind} of the neighbour graph {self.key!r} are missing: there is no adata.obsp[{matrix_key!r}]. "
                f"Run `del adata.uns[{self.key!r}]`, and then sc.pp.neighbors."
            )
        return sparse.csr_array(load_value(adata.obsp[matrix_key]))


def is_graph(key: str, entry: object) -> bool:
    """Return whether `entry`, which is ``uns[key]``, describes a neighbour graph. Old files lack matrix keys."""
    return isinstance(entry, Mapping) and (
        key == DEFAULT_GRAPH or any(f"{kind}_key" in entry for kind in _MATRIX_KINDS)
    )


def get_graph(adata: AnnData, key: str | None) -> GraphEntry | None:
    """Return the graph ``uns[key]``, if it exists."""
    entry = adata.uns.get(key) if key else None
    if key is None or not isinstance(entry, Mapping):
        return None
    matrix_keys = {kind: unwrap_scalar(entry.get(f"{kind}_key", kind)) for kind in _MATRIX_KINDS}
    return GraphEntry(key, matrix_keys, get_params(entry))


def find_graph(adata: AnnData, value: GraphKey | None, argument: str) -> GraphEntry:
    """Find the graph that `value` names by its key of `uns` or by either matrix. Raise `KeyError` if there is none."""
    existing_keys = {*adata.uns, *adata.obsp}
    slot, key = resolve_location(DEFAULT_GRAPH if value is None else value, argument, ("obsp", "uns"), existing_keys)
    if slot != "obsp" and (graph := get_graph(adata, key)):
        return graph
    graphs = [get_graph(adata, name) for name, entry in adata.uns.items() if is_graph(name, entry)]
    for graph in filter(None, graphs):
        if slot != "uns" and key in graph.matrix_keys.values():
            return graph
    hint = "Run sc.pp.neighbors first"
    if key in adata.obsp:
        hint = f"If adata.obsp[{key!r}] contains distances, pass it to sc.pp.neighbors as distances="
    available_keys = [f"obsp.{graph.matrix_keys['connectivities']}" for graph in filter(None, graphs)]
    alternative = f", or pass one of {available_keys} as {argument}=" if available_keys else ""
    raise KeyError(f"adata has no neighbour graph {key!r}. {hint}{alternative}.")
