"""Finds the best tilings of each problem, and lists all of a problem's tilings.

`request` reads what is to be searched, and `plan` turns that into a `grid` of numbered candidates.
`finding` searches the grid on a device, which is `cpu` or `gpu`, and `results` builds the table.
"""
