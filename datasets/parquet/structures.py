"""The field numbers and enumerations of `parquet.thrift` that the writer uses.

Each class that holds field numbers has the name of its Thrift struct.
"""

from typing import NamedTuple

from tilewright.datasets.parquet.thrift import Int32, Struct

MAGIC = b"PAR1"
"""The first and the last four bytes of a Parquet file."""

# Physical types.
BOOLEAN = Int32(0)
INT64 = Int32(2)
BYTE_ARRAY = Int32(6)

# Encodings.
PLAIN = Int32(0)
RLE = Int32(3)
RLE_DICTIONARY = Int32(8)
BYTE_STREAM_SPLIT = Int32(9)

# Compression codecs.
ZSTD = Int32(6)

# Page types.
DATA_PAGE = Int32(0)
DICTIONARY_PAGE = Int32(2)


class FileMetaData:
    """The fields of the footer."""

    SCHEMA = 2
    NUM_ROWS = 3
    ROW_GROUPS = 4
    KEY_VALUE_METADATA = 5
    CREATED_BY = 6


class KeyValue:
    """The fields of one entry of application metadata."""

    KEY = 1
    VALUE = 2


class RowGroup:
    """The fields that describe a row group in the footer."""

    COLUMNS = 1
    TOTAL_BYTE_SIZE = 2
    NUM_ROWS = 3
    FILE_OFFSET = 5
    TOTAL_COMPRESSED_SIZE = 6


class ColumnChunk:
    """The fields of one column's entry in a row group."""

    FILE_OFFSET = 2
    META_DATA = 3


class ColumnMetaData:
    """The fields that say where a column chunk lies and how it is encoded."""

    TYPE = 1
    ENCODINGS = 2
    PATH_IN_SCHEMA = 3
    CODEC = 4
    NUM_VALUES = 5
    TOTAL_UNCOMPRESSED_SIZE = 6
    TOTAL_COMPRESSED_SIZE = 7
    DATA_PAGE_OFFSET = 9
    DICTIONARY_PAGE_OFFSET = 11
    STATISTICS = 12


class Statistics:
    """The fields by which a reader can skip a column chunk."""

    NULL_COUNT = 3
    MAX_VALUE = 5
    MIN_VALUE = 6


class PageHeader:
    """The fields that precede every page."""

    TYPE = 1
    UNCOMPRESSED_PAGE_SIZE = 2
    COMPRESSED_PAGE_SIZE = 3
    CRC = 4
    DATA_PAGE_HEADER = 5
    DICTIONARY_PAGE_HEADER = 7


class DataPageHeader:
    """The further header fields of a data page."""

    NUM_VALUES = 1
    ENCODING = 2
    DEFINITION_LEVEL_ENCODING = 3
    REPETITION_LEVEL_ENCODING = 4


class DictionaryPageHeader:
    """The further header fields of a dictionary page."""

    NUM_VALUES = 1
    ENCODING = 2


class EncodedChunk(NamedTuple):
    """A column chunk that is ready to be written at any position in a file."""

    pages: bytes
    metadata: Struct
    """Its `ColumnMetaData`, whose offsets count from the start of `pages`."""


def shift_offsets(metadata: Struct, distance: int) -> Struct:
    """Return a copy of a `ColumnMetaData` for pages that lie `distance` bytes further on."""
    offsets = (ColumnMetaData.DATA_PAGE_OFFSET, ColumnMetaData.DICTIONARY_PAGE_OFFSET)
    return metadata | {field: metadata[field] + distance for field in offsets if field in metadata}
