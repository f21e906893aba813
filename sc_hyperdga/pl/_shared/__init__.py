"""Utilities shared by the plots: colours, labels, view limits, output and the scanpy adapter."""
