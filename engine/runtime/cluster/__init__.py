"""Running the same chunks of work on a Dask cluster."""
