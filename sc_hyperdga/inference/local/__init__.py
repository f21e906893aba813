"""Diffusion, local scores and Delaunay Component Analysis."""
