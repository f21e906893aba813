"""The floating-point engine, for three or more dimensions."""
