"""A CRC-32 of a whole Parquet file, stored in the file's own footer.

Parquet's page checksums leave out the page headers and the footer, and most readers ignore them.
This checksum covers every byte. It is computed with zeros in place of its eight hexadecimal digits.
"""

import zlib

import pyarrow as pa

KEY = b"tilewright.crc32"
PLACEHOLDER = b"00000000"
CREATED_BY = b"tilewright version 1"
"""The writer's name in the footer. Every file that has this name also has a checksum."""

_BEFORE_DIGITS = KEY + b"\x18\x08"
"""The key, followed by Thrift's header for a next field that is a string of eight bytes."""
_ENCODED_CREATED_BY = bytes([len(CREATED_BY)]) + CREATED_BY + b"\x19"
"""The writer's name as Thrift stores it, followed by the header of the footer's next field."""
_TAIL_BYTES = 1 << 20
"""How much of the end of a file is searched for the checksum."""
_READ_BYTES = 1 << 22


def insert_checksum(tail: bytes, body_crc: int) -> bytes:
    """Return the end of a file with its checksum filled in, given the CRC of the bytes before."""
    start = tail.rindex(_BEFORE_DIGITS + PLACEHOLDER) + len(_BEFORE_DIGITS)
    digits = b"%08x" % zlib.crc32(tail, body_crc)
    return tail[:start] + digits + tail[start + len(PLACEHOLDER) :]


def is_intact(file: pa.NativeFile) -> bool | None:
    """Return whether the file matches its checksum, or None if it was written without one.

    The key and the writer's name each show that there must be a checksum, so damage to either one
    of them is found too.
    """
    body_bytes = max(0, file.size() - _TAIL_BYTES)
    tail = file.read_at(file.size() - body_bytes, body_bytes)
    before, key, after = tail.rpartition(_BEFORE_DIGITS)
    if not key:
        return False if _ENCODED_CREATED_BY in tail else None

    crc = 0
    for start in range(0, body_bytes, _READ_BYTES):
        crc = zlib.crc32(file.read_at(min(_READ_BYTES, body_bytes - start), start), crc)
    stored_digits = after[: len(PLACEHOLDER)]
    crc = zlib.crc32(before + key + PLACEHOLDER + after[len(PLACEHOLDER) :], crc)
    return bool(stored_digits == b"%08x" % crc)
