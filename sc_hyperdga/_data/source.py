"""The input representation (`source`) of an embedding: the coordinates that its neighbour graph was computed from."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from anndata import AnnData
from scipy import sparse

from .accessors import SourceKey, resolve_location
from .embeddings import list_key_aliases, read_embedding


class Representation(NamedTuple):
    """Euclidean coordinates of the cells: a key of `obsm`, or `"X"`."""

    key: str
    n_pcs: int | None = None
    layer: str | None = None

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> Self | None:
        """Invert :attr:`params`. Return `None` if `params` has no `"source"`."""
        if "source" not in params:
            return None
        key = params["source"].removeprefix("obsm.")  # 0.2.0's `tl.ingest` stored its argument verbatim
        return cls(key, params.get("n_pcs"), params.get("layer"))

    @classmethod
    def from_argument(cls, adata: AnnData, source: SourceKey) -> Self:
        """Resolve `source`: a key of `obsm`, `"X"`, or an accessor of `obsm`, `X` or a layer."""
        slot, key = resolve_location(source, "source", ("obsm", "layers"), adata.obsm)
        return cls("X", layer=key) if slot == "layers" else cls(key).resolve_key(adata)

    @property
    def params(self) -> dict[str, Any]:
        """The entries that identify the representation in a result's `params`."""
        return {"source": self.key, "n_pcs": self.n_pcs, "layer": self.layer}

    def __str__(self) -> str:
        if self.key == "X":
            return f"adata.layers[{self.layer!r}]" if self.layer else "adata.X"
        return f"adata.obsm[{self.key!r}]" + (f"[:, :{self.n_pcs}]" if self.n_pcs else "")

    def resolve_key(self, adata: AnnData) -> Self:
        """Replace `key` with the alias that `adata.obsm` has, with or without `X_`."""
        aliases = [] if self.key == "X" else list_key_aliases(self.key)
        return self._replace(key=next((key for key in aliases if key in adata.obsm), self.key))

    def get_matrix(self, adata: AnnData) -> Any:
        """Return the matrix, which may be sparse, backed or lazy, or `None` if `adata` lacks it."""
        if self.key == "X":
            layers: Mapping[Any, Any] = adata.layers or {}
            matrix = layers.get(self.layer) if self.layer else adata.X
            return matrix if adata.n_vars else None
        key = self.resolve_key(adata).key
        return read_embedding(adata, key)[:, : self.n_pcs] if key in adata.obsm else None


def read_rows(matrix: Any, cells: np.ndarray) -> Any:
    """Load the rows `cells` of `matrix`, which may be backed or lazy, into memory. Sparse rows stay sparse."""
    if isinstance(matrix, np.ndarray):
        return np.asarray(matrix).take(cells, axis=0)
    sorted_cells, inverse = np.unique(cells, return_inverse=True)  # backed arrays require ascending indices
    rows: Any = AnnData(matrix[sorted_cells]).to_memory().X
    return rows[inverse]


def read_dense_rows(matrix: Any, cells: np.ndarray, dtype: type = float) -> np.ndarray:
    """Read the rows `cells` of `matrix` as a dense array of `dtype`."""
    rows = read_rows(matrix, cells)
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype)


def list_candidate_sources(adata: AnnData, params: Mapping[str, Any]) -> list[Representation]:
    """List the possible input representations of a neighbour graph with `params`, the most likely first.

    Without `use_rep`, scanpy chooses by the number of genes, which may have changed since.
    """
    from scanpy import settings

    use_rep = params.get("use_rep")
    n_pcs = params.get("n_pcs")
    if params.get("layer"):
        return [Representation("X", layer=params["layer"])]
    if isinstance(use_rep, Mapping) or isinstance(n_pcs, Mapping):  # several modalities, weighted for each cell
        return []
    if use_rep == "X" or (use_rep is None and n_pcs == 0):
        return [Representation("X")]
    if use_rep is not None:
        return [Representation(use_rep, n_pcs or None)]
    candidates = [Representation("X_pca", n_pcs), Representation("X")]
    if adata.n_vars <= settings.N_PCS:
        return candidates[::-1]
    return candidates if candidates[0].get_matrix(adata) is None else candidates[:1]
