"""Splits, metrics, significance tests and area estimates."""
