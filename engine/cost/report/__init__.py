"""Draws a dataset as one web page.

`view` chooses the rows, `aggregates` reduces them, `figures` plots them, `sections` adds the text,
and `page` writes the HTML.
"""
