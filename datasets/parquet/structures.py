"""The field numbers and enumerations of parquet.thrift that the writer uses."""

from typing import NamedTuple

from tilewright.datasets.parquet.thrift import Int32, Struct

MAGIC = b"PAR1"
BOOLEAN, INT64, BYTE_ARRAY = Int32(0), Int32(2), Int32(6)
PLAIN, RLE, RLE_DICTIONARY, BYTE_STREAM_SPLIT = Int32(0), Int32(3), Int32(8), Int32(9)
ZSTD = Int32(6)
DATA_PAGE, DICTIONARY_PAGE = Int32(0), Int32(2)


class FileMetaData:
    SCHEMA = 2
    NUM_ROWS = 3
    ROW_GROUPS = 4
    KEY_VALUE_METADATA = 5
    CREATED_BY = 6


class KeyValue:
    KEY = 1
    VALUE = 2


class RowGroup:
    COLUMNS = 1
    TOTAL_BYTE_SIZE = 2
    NUM_ROWS = 3
    FILE_OFFSET = 5
    TOTAL_COMPRESSED_SIZE = 6


class ColumnChunk:
    FILE_OFFSET = 2
    META_DATA = 3


class ColumnMetaData:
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
    NULL_COUNT = 3
    MAX_VALUE = 5
    MIN_VALUE = 6


class PageHeader:
    TYPE = 1
    UNCOMPRESSED_PAGE_SIZE = 2
    COMPRESSED_PAGE_SIZE = 3
    CRC = 4
    DATA_PAGE_HEADER = 5
    DICTIONARY_PAGE_HEADER = 7


class ValuesHeader:
    """DataPageHeader. DictionaryPageHeader has the same first two fields."""

    NUM_VALUES = 1
    ENCODING = 2
    DEFINITION_LEVEL_ENCODING = 3
    REPETITION_LEVEL_ENCODING = 4


class Chunk(NamedTuple):
    """The pages of one column in one row group. Offsets in `metadata` count from their start."""

    pages: bytes
    metadata: Struct


def moved(metadata: Struct, distance: int) -> Struct:
    """A ColumnMetaData whose pages lie this many bytes further on."""
    offsets = (ColumnMetaData.DATA_PAGE_OFFSET, ColumnMetaData.DICTIONARY_PAGE_OFFSET)
    return metadata | {field: metadata[field] + distance for field in offsets if field in metadata}
