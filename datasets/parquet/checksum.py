"""A CRC-32 of a whole Parquet file, kept in its own footer.

Parquet's page checksums leave out page headers and the footer, and most readers do not check them.
This one covers every byte but its own eight hexadecimal digits, which count as zeros.
"""

import zlib

import pyarrow as pa

KEY = b"tilewright.crc32"
BLANK = b"00000000"
CREATOR = b"tilewright version 1"
_BEFORE_DIGITS = KEY + b"\x18\x08"
"""In Thrift, the next field is then text of eight bytes."""
_TAIL_BYTES = 1 << 20
_READ_BYTES = 1 << 22


def sealed(tail: bytes, crc_so_far: int) -> bytes:
    """The end of a file, with the checksum in place of its blank."""
    start = tail.rindex(_BEFORE_DIGITS + BLANK) + len(_BEFORE_DIGITS)
    return tail[:start] + b"%08x" % zlib.crc32(tail, crc_so_far) + tail[start + len(BLANK) :]


def is_intact(file: pa.NativeFile) -> bool | None:
    """Whether the file matches its checksum. None if it was written without one.

    The key and the creator's name each show that there must be one, so damage to either is found.
    """
    body_bytes = max(0, file.size() - _TAIL_BYTES)
    tail = file.read_at(file.size() - body_bytes, body_bytes)
    before, found, after = tail.rpartition(_BEFORE_DIGITS)
    if not found:
        return False if bytes([len(CREATOR)]) + CREATOR + b"\x19" in tail else None
    crc = 0
    for start in range(0, body_bytes, _READ_BYTES):
        crc = zlib.crc32(file.read_at(min(_READ_BYTES, body_bytes - start), start), crc)
    digits, rest = after[: len(BLANK)], after[len(BLANK) :]
    return bool(digits == b"%08x" % zlib.crc32(before + found + BLANK + rest, crc))
