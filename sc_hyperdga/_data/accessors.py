"""Resolution of all anndata accessors and their string forms, such as ``A.obs["g"]`` and ``"obs.g"``.

A string that is an existing key is always that key, even if it could be parsed as an accessor.
"""

from collections.abc import Container
from typing import Literal, NamedTuple

from anndata.acc import A, AdRef, GraphAcc, ItemAcc, LayerAcc, MetaAcc, MultiAcc

Slot = Literal["obs", "var", "obsm", "obsp", "uns", "layers"]

ColumnKey = str | AdRef
EmbeddingKey = str | MultiAcc
SourceKey = str | MultiAcc | LayerAcc
LayerKey = str | LayerAcc
GraphKey = str | GraphAcc | ItemAcc
ResultKey = str | ItemAcc


class Location(NamedTuple):
    """An entry of an AnnData. `slot` is `None` for a plain key, whose slot depends on the argument."""

    slot: Slot | None
    key: str


class GeneReference(NamedTuple):
    """A column of `X`, or of the layer `layer`."""

    gene: str
    layer: str | None


def _parse_accessor(value: object, existing_keys: Container[str]) -> object:
    """Parse the string `value` as an accessor. Return `value` unchanged if it is not one, or is in `existing_keys`."""
    if not isinstance(value, str) or value in existing_keys:
        return value
    if not value.startswith(("X[", *(f"{slot}." for slot in A.ATTRS))):  # `resolve` fails on some other prefixes
        return value
    return A.resolve(value, strict=False) or value


def resolve_location(
    value: object, argument: str, slots: tuple[Slot, ...], existing_keys: Container[str] = ()
) -> Location:
    """Resolve `value`, a plain key or an accessor of one of `slots`. ``A.X`` is the plain key `"X"`.

    Raise `TypeError`, which names `argument`, for any other value. Strings in `existing_keys` are never parsed.
    """
    match _parse_accessor(value, existing_keys):
        case str(key):
            return Location(None, key)
        case LayerAcc(k=None, scope=None) if "layers" in slots:
            return Location(None, "X")
        case LayerAcc(k=str(key), scope=None):
            location = Location("layers", key)
        case AdRef(acc=MetaAcc(dim=dim, scope=None), idx=str(key)):
            location = Location(dim, key)
        case MultiAcc(dim="obs", k=key, scope=None):
            location = Location("obsm", key)
        case GraphAcc(dim="obs", k=key, scope=None):
            location = Location("obsp", key)
        case ItemAcc(path=(key,), scope=None):
            location = Location("uns", key)
        case _:
            location = Location(None, "")
    if location.slot not in slots:
        expected = " or ".join(f"adata.{slot}" for slot in slots)
        received = (
            repr(value) if isinstance(value, str) or type(value).__module__ == A.__module__ else type(value).__name__
        )
        raise TypeError(
            f"{argument} must be a key of {expected}, or an accessor such as A.{slots[0]}['key'] or '{slots[0]}.key', "
            f"not {received}."
        )
    return location


def resolve_key(value: object, argument: str, slot: Slot, existing_keys: Container[str]) -> str:
    """Return the key of `slot` that `value` names, as `resolve_location` does."""
    return resolve_location(value, argument, (slot,), existing_keys).key


def resolve_gene_reference(value: object, existing_keys: Container[str]) -> GeneReference | None:
    """Resolve ``A.X[:, gene]``, ``A.layers[layer][:, gene]`` or their string forms. Otherwise return `None`."""
    match _parse_accessor(value, existing_keys):
        case AdRef(acc=LayerAcc(k=layer, scope=None), idx=(slice(), str(gene))):
            return GeneReference(gene, layer)
    return None
