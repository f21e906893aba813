"""The sample model: linear fits over samples, and the combination of p-values."""
