"""Tools: functions that read an AnnData and write their result to it."""

from ._dca import dca
from ._hyper_baselines import hyper_baselines
from ._hyperdga import hyperdga
from ._hyperdga_test import hyperdga_test
from ._igse import igse
from ._ingest import ingest
from ._local_alignment import local_alignment
from ._poincare import poincare

__all__ = ["dca", "hyper_baselines", "hyperdga", "hyperdga_test", "igse", "ingest", "local_alignment", "poincare"]
