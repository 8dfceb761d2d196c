"""One Dask graph for each verb, the same on a laptop and on a cluster."""
