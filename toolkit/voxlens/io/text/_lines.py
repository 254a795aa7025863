"""Text as blocks of whole lines. Line numbers are only counted when a message needs one."""

from collections.abc import Iterator

import numpy as np

from voxlens.io._source import Source

TEXT_BLOCK_BYTES = 1 << 20


def line_blocks(source: Source, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Each block with its offset. No line, and no quoted cell, is split between two."""
    while start < end:
        data = source.read_at(start, min(TEXT_BLOCK_BYTES, end - start), "the rows")
        if start + len(data) < end:
            cut = _last_break(data, len(data))
            if cut == 0:
                raise ValueError(
                    f"line {line_number(source, start)} is over {TEXT_BLOCK_BYTES:,} bytes long"
                )
            data = data[: _outside_quotes(data, cut)]
        yield start, data
        start += len(data)


def line_number(source: Source, offset: int) -> int:
    return 1 + sum(len(data.splitlines()) for _, data in line_blocks(source, 0, offset))


def skip_rows(source: Source, start: int, rows: int, what: str) -> int:
    """The offset after `rows` lines that are not blank."""
    if rows == 0:
        return start
    for offset, data in line_blocks(source, start, source.size):
        codes = np.frombuffer(data + b"\n", np.uint8)
        ends = np.flatnonzero((codes == ord("\n")) | (codes == ord("\r")))
        filled = np.maximum.reduceat(codes, np.r_[0, ends[:-1] + 1]) > ord(" ")
        ends = ends[filled]
        if len(ends) >= rows:
            return offset + min(int(ends[rows - 1]) + 1, len(data))
        rows -= len(ends)
    raise ValueError(f"the file is cut off or its header is wrong: {rows:,} {what!r} rows are lost")


def check_ending(source: Source, start: int, delimiter: str) -> None:
    """Text that is cut within its last value still parses, so refuse one that looks short."""
    length = min(source.size - start, 1 << 13)
    tail = source.read_at(source.size - length, length, "the last lines")
    if tail.endswith((b"\n", b"\r")):
        return
    separator = None if delimiter == " " else delimiter.encode()
    values = [line.split(separator)[-1].strip() for line in tail.splitlines()[1:] if line.strip()]
    decimals = [value.partition(b".")[2] for value in values]
    if len(values) > 20 and any(len(v[-1]) < min(map(len, v[:-1])) for v in (values, decimals)):
        raise ValueError(
            "the file seems to be cut off: it ends without a line break, in the unusually short "
            f"value {values[-1][:40].decode(errors='replace')!r}. If it is whole, add a line break"
        )


def squeeze(data: bytes) -> bytes:
    """Turn columns aligned with blanks into columns one space apart."""
    codes = np.frombuffer(data.replace(b"\t", b" ").replace(b"\r", b"\n") + b"\n", np.uint8)
    keep = codes != ord(" ")
    keep[1:] |= codes[:-1] > ord(" ")
    return codes[keep].tobytes().replace(b" \n", b"\n")


def _last_break(data: bytes, end: int) -> int:
    # A carriage return at the very end may be half of a CRLF.
    return (data.rfind(b"\n", 0, end) + 1) or (data.rfind(b"\r", 0, max(end - 1, 0)) + 1)


def _outside_quotes(data: bytes, cut: int) -> int:
    """The last line break up to `cut` that is outside quotes, or `cut` after a stray quote."""
    if b'"' not in data:
        return cut
    at, quotes = cut, data.count(b'"', 0, cut)
    for _ in range(1000):
        if quotes % 2 == 0:
            return at or cut
        earlier = _last_break(data, at - 1)
        at, quotes = earlier, quotes - data.count(b'"', earlier, at)
    return cut
