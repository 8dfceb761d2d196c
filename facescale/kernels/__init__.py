"""The mathematics. NumPy in, NumPy out: no Dask and no files."""
