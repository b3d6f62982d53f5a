"""Readers of cubes, labels and maps, and the named data sets."""
