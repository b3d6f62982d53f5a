"""Tiles, local and Dask execution, and raster writers."""
