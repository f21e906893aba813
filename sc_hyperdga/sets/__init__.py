"""Information-geometric set embedding (IGSE): a family of sets as Gaussians."""

from ._centroids import Gaussian, e_centroid, m_centroid
from ._embed import SetEmbedding, embed
from ._place import place

__all__ = ["Gaussian", "SetEmbedding", "e_centroid", "embed", "m_centroid", "place"]
