"""The subset of Thrift's compact protocol that Parquet's metadata needs.

A struct is a dict from field number to value, and a value's Python type gives its Thrift type. A
plain `int` is an i64, and each narrower integer has a class of its own.
"""

import functools
import itertools
from typing import Any

Struct = dict[int, Any]


class Int8(int):
    """An integer that Thrift stores as an i8."""


class Int16(int):
    """An integer that Thrift stores as an i16."""


class Int32(int):
    """An integer or an enumeration that Thrift stores as an i32."""


class Double(bytes):
    """A double, kept as its eight bytes because nothing here needs its value."""


class SerializedStruct(bytes):
    """A struct that has already been encoded, and is copied to the output as it is."""


# The protocol's type codes. A boolean field has no payload: its code is its value.
_TRUE = 1
_FALSE = 2
_INT8 = 3
_INT16 = 4
_INT32 = 5
_INT64 = 6
_DOUBLE = 7
_BINARY = 8
_LIST = 9
_STRUCT = 12

_TYPE_CODES: dict[type, int] = {
    bool: _TRUE,
    Int8: _INT8,
    Int16: _INT16,
    Int32: _INT32,
    int: _INT64,
    Double: _DOUBLE,
    bytes: _BINARY,
    list: _LIST,
    dict: _STRUCT,
    SerializedStruct: _STRUCT,
}
_ZIGZAG_TYPES: dict[int, type] = {_INT16: Int16, _INT32: Int32, _INT64: int}
"""The integers that are stored as varints in zigzag order: 0, -1, 1, -2 and so on."""

_END_OF_STRUCT = 0
_LONG_LIST = 15
"""A list of at least this many items has its length after its header byte, not within it."""
_MAX_FIELD_DELTA = 15
"""The largest step from one field number to the next that fits in a field's header byte."""


@functools.lru_cache(maxsize=1024)
def varint(number: int) -> bytes:
    """Encode an unsigned integer in groups of seven bits, lowest first."""
    result = bytearray()
    while number > 0x7F:
        result.append((number & 0x7F) | 0x80)
        number >>= 7
    result.append(number)
    return bytes(result)


def encode(struct: Struct) -> SerializedStruct:
    output = bytearray()
    _write_struct(output, struct)
    return SerializedStruct(output)


def _write_struct(output: bytearray, struct: Struct) -> None:
    previous_number = 0
    for number in sorted(struct):
        value = struct[number]
        code = _FALSE if value is False else _TYPE_CODES[type(value)]
        delta = number - previous_number
        if delta <= _MAX_FIELD_DELTA:
            output.append((delta << 4) | code)
        else:
            output += bytes([code]) + varint(number << 1)

        if code in _ZIGZAG_TYPES:  # Most fields are integers, so this case avoids a call.
            output += varint((value << 1) ^ (value >> 63))
        elif code not in (_TRUE, _FALSE):
            _write_value(output, code, value)
        previous_number = number
    output.append(_END_OF_STRUCT)


def _write_value(output: bytearray, code: int, value: Any) -> None:
    if code in _ZIGZAG_TYPES:
        output += varint((value << 1) ^ (value >> 63))
    elif code == _BINARY:
        output += varint(len(value)) + value
    elif code == _LIST:
        item_code = _TYPE_CODES[type(value[0])] if value else _STRUCT
        output.append((min(len(value), _LONG_LIST) << 4) | item_code)
        if len(value) >= _LONG_LIST:
            output += varint(len(value))
        for item in value:
            _write_value(output, item_code, item)
    elif type(value) is dict:
        _write_struct(output, value)
    elif code == _INT8:
        output.append(value)
    else:  # A `Double` or a `SerializedStruct` is already in its stored form.
        output += value


def decode(data: bytes) -> Struct:
    """Decode the struct at the start of `data`.

    Nothing is validated, so this is only for bytes that pyarrow has just written.
    """
    return _ThriftReader(data).read_struct()


class _ThriftReader:
    """A cursor over Thrift-encoded bytes."""

    def __init__(self, data: bytes) -> None:
        self._bytes = iter(data)

    def read_struct(self) -> Struct:
        fields: Struct = {}
        number = 0
        while (header := next(self._bytes)) != _END_OF_STRUCT:
            delta, code = divmod(header, 16)
            number = number + delta if delta else self._read_value(_INT16)
            if code in (_TRUE, _FALSE):
                fields[number] = code == _TRUE
            else:
                fields[number] = self._read_value(code)
        return fields

    def _read_value(self, code: int) -> Any:
        if code in _ZIGZAG_TYPES:
            zigzag = self._read_varint()
            return _ZIGZAG_TYPES[code]((zigzag >> 1) ^ -(zigzag & 1))
        if code == _BINARY:
            return self._read_bytes(self._read_varint())
        if code == _LIST:
            length, item_code = divmod(next(self._bytes), 16)
            if length == _LONG_LIST:
                length = self._read_varint()
            return [self._read_value(item_code) for _ in range(length)]
        if code == _DOUBLE:
            return Double(self._read_bytes(8))
        if code == _INT8:
            return Int8(next(self._bytes))
        return self.read_struct()

    def _read_bytes(self, count: int) -> bytes:
        return bytes(itertools.islice(self._bytes, count))

    def _read_varint(self) -> int:
        number = 0
        shift = 0
        while True:
            byte = next(self._bytes)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
            shift += 7
