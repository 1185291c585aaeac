"""Thrift's compact protocol, as far as Parquet's metadata needs it.

A struct is a dict by field number. A Python `int` is an i64, and a narrower integer has its class.
"""

import functools
import itertools
from typing import Any

Struct = dict[int, Any]


class Int8(int):
    pass


class Int16(int):
    pass


class Int32(int):
    pass


class Double(bytes):
    """Its eight bytes. Nothing here needs the value."""


class Encoded(bytes):
    """A struct that is already in its bytes."""


_TRUE, _FALSE, _INT8, _INT16, _INT32, _INT64, _DOUBLE, _BINARY, _LIST = range(1, 10)
_STRUCT = 12
_CODES: dict[type, int] = {Int8: _INT8, Int16: _INT16, Int32: _INT32, int: _INT64, Double: _DOUBLE}
_CODES |= {bool: _TRUE, Encoded: _STRUCT, bytes: _BINARY, list: _LIST, dict: _STRUCT}
_VARINTS: dict[int, type] = {_INT16: Int16, _INT32: Int32, _INT64: int}
_LONG = 15
"""A list of this many items has its length after its header."""
_LONGEST_STEP = 15
"""A field whose number is further than this from the last one's has it in full."""


@functools.lru_cache(maxsize=1024)
def varint(number: int) -> bytes:
    result = bytearray()
    while number > 0x7F:
        result.append(number & 0x7F | 0x80)
        number >>= 7
    result.append(number)
    return bytes(result)


def encode(struct: Struct) -> Encoded:
    _write_struct(output := bytearray(), struct)
    return Encoded(output)


def _write_struct(output: bytearray, struct: Struct) -> None:
    previous = 0
    for number in sorted(struct):
        value = struct[number]
        code = _FALSE if value is False else _CODES[type(value)]
        if number - previous <= _LONGEST_STEP:
            output.append((number - previous) << 4 | code)
        else:
            output += bytes([code]) + varint(number << 1)
        if code in _VARINTS:  # Most fields are integers, and a call for each would be slow.
            output += varint(value << 1 ^ value >> 63)
        elif code > _FALSE:
            _write_value(output, code, value)
        previous = number
    output.append(0)


def _write_value(output: bytearray, code: int, value: Any) -> None:
    if code in _VARINTS:
        output += varint(value << 1 ^ value >> 63)
    elif code == _BINARY:
        output += varint(len(value)) + value
    elif code == _LIST:
        item = _CODES[type(value[0])] if value else _STRUCT
        output.append(min(len(value), _LONG) << 4 | item)
        if len(value) >= _LONG:
            output += varint(len(value))
        for each in value:
            _write_value(output, item, each)
    elif type(value) is dict:
        _write_struct(output, value)
    else:
        output += bytes([value]) if code == _INT8 else value


def decode(data: bytes) -> Struct:
    """The struct at the start of the data, which pyarrow has just written. Nothing is checked."""
    return _Decoder(data).struct()


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self._bytes = iter(data)

    def struct(self) -> Struct:
        fields: Struct = {}
        number = 0
        while head := next(self._bytes):
            step, code = divmod(head, 16)
            number = number + step if step else self._value(_INT16)
            fields[number] = code == _TRUE if code in (_TRUE, _FALSE) else self._value(code)
        return fields

    def _value(self, code: int) -> Any:
        if code in _VARINTS:
            zigzag = self._varint()
            return _VARINTS[code](zigzag >> 1 ^ -(zigzag & 1))
        if code == _BINARY:
            return self._take(self._varint())
        if code == _LIST:
            length, item = divmod(next(self._bytes), 16)
            return [self._value(item) for _ in range(self._varint() if length == _LONG else length)]
        if code == _DOUBLE:
            return Double(self._take(8))
        return Int8(next(self._bytes)) if code == _INT8 else self.struct()

    def _take(self, count: int) -> bytes:
        return bytes(itertools.islice(self._bytes, count))

    def _varint(self) -> int:
        number = shift = 0
        while (byte := next(self._bytes)) & 0x80:
            number |= (byte & 0x7F) << shift
            shift += 7
        return number | byte << shift
