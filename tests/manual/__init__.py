"""Generates the parts of the manual that restate the source. `make docs` runs this package.

`pages` finds those parts in each page. The other modules turn declarations into Markdown.
"""
