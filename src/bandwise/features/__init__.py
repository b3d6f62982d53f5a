"""Projections and spatial filters: arrays in, arrays out."""
