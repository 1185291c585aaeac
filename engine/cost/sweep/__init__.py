"""Running a model over a space or a table, into a data frame or a dataset."""
