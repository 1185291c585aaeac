"""Reading and writing files: users' tables, NumPy arrays, and Parquet datasets of results.

A dataset is a folder of Parquet files, called parts, that together hold the rows of one sweep.
This package also defines the errors that tilewright raises. It knows nothing of models or formulas.
"""
