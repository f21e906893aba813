"""The two-sample test with cells as the units."""
