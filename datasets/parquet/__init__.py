"""Writing Parquet. Integers, booleans, labels and shapes are encoded here, and the rest by pyarrow.

`thrift` is the encoding of Parquet's metadata, and `structures` names its fields. `pages` encodes
one column, `borrowed` takes columns from pyarrow, `writer` assembles a file, and `checksum` guards
the whole of it. The format is defined by Apache Parquet's parquet-format repository.
"""
