"""Readers of label rasters, vector features, point tables and ENVI regions of interest."""
