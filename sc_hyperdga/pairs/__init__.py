"""Pairs of point sets, and the scheduling of computations on them."""

from ._pairs import REST, Pairs
from ._records import concatenate_records, update_record
from ._schedule import PooledSets, map_pair_batches, map_pooled_sets

__all__ = ["REST", "Pairs", "PooledSets", "concatenate_records", "map_pair_batches", "map_pooled_sets", "update_record"]
