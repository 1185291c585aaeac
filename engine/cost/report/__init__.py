"""Draws a dataset as one web page.

`page`, with its script and its style sheet, is the shell, and knows nothing of datasets. The rest
fills it in:

- `view` chooses the columns, `groups` lists the problems and their best rows, `aggregates` reduces
  rows to points, and `measurements` pairs rows with measured times.
- `figures` and `tables` format the results.
- `sections` lays out the page, with `slice_sections` and `measured_sections` for its parts.
"""
