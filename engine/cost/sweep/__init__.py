"""Runs a model over a space or a table of cases, into a data frame or a dataset.

A source (`sources.py`) yields blocks of input rows. A `Job` costs each block with a vector loop if
it can, and with the scalar loop otherwise. `writing.py` sends the blocks to a folder or a file.
"""
