"""The Python and the C framing, against each other and against damage."""

import ctypes

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdedge.firmware_bridge.codegen.c_source import KERNEL_FOLDER
from hdedge.firmware_bridge.codegen.toolchain import FIRMWARE, compile_for_host
from hdedge.firmware_bridge.wire.frames import MAX_CONTENT_BYTES, MAX_FRAME_BYTES, FrameReader, encode_frame, frame_size

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
runs = st.builds(lambda byte, count: bytes([byte]) * count, st.integers(0, 255), st.integers(240, 520))
contents = st.lists(st.binary(min_size=1, max_size=20) | runs, min_size=1, max_size=3).map(b"".join)


class Reader(ctypes.Structure):
    _fields_ = (("buffer", ctypes.c_void_p), ("capacity", ctypes.c_uint16), ("rest", ctypes.c_uint8 * 8))


class Writer(ctypes.Structure):
    _fields_ = (("buffer", ctypes.c_void_p), ("size", ctypes.c_uint16), ("rest", ctypes.c_uint8 * 8))


class CFraming:
    def __init__(self, folder):
        sources = [FIRMWARE / "link" / "hde_frame.c", *KERNEL_FOLDER.glob("*.c")]
        compile_for_host(["-shared", "-fPIC", "-O0", "-Werror", f"-I{KERNEL_FOLDER}", *sources], folder / "frame.so")
        self.library = ctypes.CDLL(str(folder / "frame.so"))
        self.library.hde_frame_read.restype = ctypes.c_int16

    def encode(self, content):
        buffer = ctypes.create_string_buffer(2 * MAX_FRAME_BYTES)
        writer = Writer(ctypes.addressof(buffer))
        self.library.hde_frame_begin(ctypes.byref(writer))
        self.library.hde_frame_add(ctypes.byref(writer), content, len(content))
        self.library.hde_frame_end(ctypes.byref(writer))
        return buffer.raw[: writer.size]

    def decode(self, stream):
        buffer = ctypes.create_string_buffer(MAX_CONTENT_BYTES + 4)
        reader = ctypes.byref(Reader(ctypes.addressof(buffer), len(buffer)))
        return [buffer.raw[:size] for byte in stream if (size := self.library.hde_frame_read(reader, byte)) > 0]


@pytest.fixture(scope="module")
def in_c(tmp_path_factory):
    return CFraming(tmp_path_factory.mktemp("framing"))


def test_the_example_in_the_specification():
    assert encode_frame(bytes.fromhex("01 0100 78563412")).hex(" ") == "00 03 01 01 09 78 56 34 12 a1 5f 6e 7e 00"


def test_every_length_around_a_full_run(in_c):
    for size in (*range(245, 260), *range(500, 512), MAX_CONTENT_BYTES):
        for content in (b"\1" * size, b"\1" * (size - 1) + b"\0", bytes(size)):
            frame = encode_frame(content)
            assert frame == in_c.encode(content) and len(frame) <= frame_size(size)
            assert FrameReader().feed(frame) == in_c.decode(frame) == [content]


@seeded
@given(contents, st.integers(1, 50))
def test_both_sides_agree_however_the_bytes_are_split(in_c, content, piece):
    frame, reader = encode_frame(content), FrameReader()
    assert frame == in_c.encode(content) and 0 not in frame[1:-1]
    assert [found for at in range(0, len(frame), piece) for found in reader.feed(frame[at : at + piece])] == [content]
    assert in_c.decode(frame) == [content]


@seeded
@given(contents, contents, st.binary(max_size=300), st.data())
def test_damage_costs_only_its_own_frame(in_c, victim, follower, noise, data):
    frame = bytearray(encode_frame(victim))
    at = data.draw(st.integers(1, len(frame) - 2))
    frame[at : at + 1] = data.draw(st.binary(max_size=1).filter(lambda new: new != frame[at : at + 1]))
    stream = noise + bytes(frame) + encode_frame(follower)
    found = FrameReader().feed(stream)
    assert found == in_c.decode(stream)
    assert found in ([follower], [victim, follower])  # a lost empty run at the end leaves the content whole


def test_no_flipped_bit_goes_unnoticed(in_c):
    frame = encode_frame(bytes(range(40)))
    for bit in range(8, 8 * len(frame) - 8):
        damaged = (int.from_bytes(frame) ^ 1 << bit).to_bytes(len(frame))
        assert FrameReader().feed(damaged) == in_c.decode(damaged) == []


def test_a_frame_over_the_limit_is_refused_and_the_next_is_read(in_c):
    stream, reader = encode_frame(b"\1" * (MAX_CONTENT_BYTES + 1)) + encode_frame(b"next"), FrameReader()
    assert reader.feed(stream) == in_c.decode(stream) == [b"next"]
    for _ in range(100):
        assert reader.feed(b"text with no end " * 1000) == []
    assert reader.feed(encode_frame(b"again")) == [b"again"] and reader.damaged == 2
