"""A dataset as one web page. `view` chooses the rows, `aggregates` reduces them, `figures` draws."""
