"""The two-sample test with samples as the units."""
