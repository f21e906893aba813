"""Example data: real experiments, published Poincaré embeddings and a simulation."""

from ._branching import branching
from ._experiments import covid, kang
from ._published import olsson, paul, planaria

__all__ = ["branching", "covid", "kang", "olsson", "paul", "planaria"]
