"""Frames on a byte stream: a zero, COBS(content, CRC-32 of the content), a zero. The twin of hde_frame.c."""

import zlib

MAX_CHANNELS = 512  # observations and actions together
MAX_CONTENT_BYTES = 27 + 4 * MAX_CHANNELS  # a sample of that many channels
CRC_BYTES = 4

_MAX_DECODED_BYTES = MAX_CONTENT_BYTES + CRC_BYTES
_LONGEST_RUN = 254
_CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes followed by their own CRC-32
_CODES = [bytes([length + 1]) for length in range(_LONGEST_RUN + 1)]


def frame_size(content_bytes: int) -> int:
    """The most bytes that this much content takes on the line."""
    return content_bytes + CRC_BYTES + (content_bytes + CRC_BYTES) // _LONGEST_RUN + 3


MAX_FRAME_BYTES = frame_size(MAX_CONTENT_BYTES)


def encode_frame(content: bytes) -> bytes:
    runs = (content + zlib.crc32(content).to_bytes(CRC_BYTES, "little")).split(b"\0")
    if len(content) + CRC_BYTES >= _LONGEST_RUN:
        runs = [run[at : at + _LONGEST_RUN] for run in runs for at in range(0, len(run) + 1, _LONGEST_RUN)]
    return b"\0" + b"".join([_CODES[len(run)] + run for run in runs]) + b"\0"


def _decode(encoded: bytes) -> bytearray | None:
    """Turns each code back into the zero that it stands for, in place."""
    content = bytearray(encoded)
    size = len(encoded)
    at = 0
    if size <= _LONGEST_RUN:  # the usual case, and a large part of a tick
        while at < size:
            content[at] = 0
            at += encoded[at]
    else:
        after_full_runs = []
        while at < size:
            code = encoded[at]
            content[at] = 0
            at += code
            if code > _LONGEST_RUN and at < size:
                after_full_runs.append(at)
        for index in reversed(after_full_runs):
            del content[index]
    del content[0]
    if at != size or not CRC_BYTES < len(content) <= _MAX_DECODED_BYTES or zlib.crc32(content) != _CRC_RESIDUE:
        return None
    del content[-CRC_BYTES:]
    return content


class FrameReader:
    """Finds the sound frames in a stream, and counts the rest. It holds at most one frame's bytes."""

    def __init__(self) -> None:
        self.damaged = 0
        self._partial = b""

    def feed(self, data: bytes) -> list[bytearray]:
        finished = (self._partial + data).split(b"\0")
        # A frame that is cut here is too long, and is refused when it ends.
        self._partial = finished.pop()[:MAX_FRAME_BYTES]
        contents = []
        for encoded in filter(None, finished):
            if content := _decode(encoded):
                contents.append(content)
            else:
                self.damaged += 1
        return contents
