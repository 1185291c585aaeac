"""A Parquet writer that exploits the structure of a sweep's columns.

A Parquet file is a series of row groups followed by a footer. A row group has a column chunk for
each column, and a column chunk is a series of pages. Apache's parquet-format repository defines the
format. Integers, booleans, labels and shapes are encoded here, and other columns by pyarrow.

- `writer` gathers rows into row groups, and assembles the file.
- `pages` turns one column into a column chunk, from the pieces that `encodings` produces.
- `arrow_encoder` has pyarrow encode the remaining columns.
- `thrift` serialises the metadata, whose fields `structures` names.
- `checksum` protects the whole file.
"""
