"""Runs a job's work items on a Dask cluster.

`client` submits the tasks and collects their replies, and `worker` holds the code that they run.
"""
