"""The exact engine, for one and two dimensions."""
