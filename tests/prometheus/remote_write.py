"""Just enough protobuf and snappy to load history through Prometheus' remote-write receiver."""

import struct
from collections.abc import Iterable, Mapping

STALE = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))[0]
"""The NaN with which Prometheus marks the end of a series when a scrape fails."""


def encode_samples(samples: Iterable[tuple[float, float]]) -> bytes:
    """Takes (Unix time, value) pairs in time order. Many series can share the result."""
    return b"".join(
        _field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(round(at * 1000))) for at, value in samples
    )


def encode_request(series: Iterable[tuple[Mapping[str, str], bytes]]) -> bytes:
    message = b"".join(_field(1, _labels(labels) + samples) for labels, samples in series)
    # A snappy block may be one literal: the length, a tag for "four length bytes follow", and the bytes.
    return _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message


def _labels(labels: Mapping[str, str]) -> bytes:
    return b"".join(_field(1, _field(1, name.encode()) + _field(2, labels[name].encode())) for name in sorted(labels))


def _field(number: int, payload: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(payload)) + payload


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
