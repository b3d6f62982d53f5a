"""Cubes, labels and named data sets: everything that reads a user's file."""
