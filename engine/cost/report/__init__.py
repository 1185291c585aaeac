"""A dataset as one web page. `view` chooses rows, `aggregates` reduces them, `figures` draws."""
