"""Readers of spectral libraries."""
