"""LAZ's compressed chunks.

lazrs allocates whatever a file's counts ask for, and a failed allocation in Rust ends the process.
So each count is checked here first, and lazrs gets whole chunks whose sizes are known.
"""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import lazrs
import numpy as np

from voxlens.io._source import Source, forked, row_slices
from voxlens.io.las._header import LASZIP, Header, identity

POINTWISE_CHUNKED, LAYERED_CHUNKED = 2, 3
# Layers in each kind of item of point formats 6 to 10. Extra bytes have one layer each.
LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}
POINTS_PER_CORE = 200_000

# The LASzip record has fixed fields, of which the last is the number of items, and then the items.
ITEM_COUNT_AT, ITEMS_AT = 32, 34
ITEM = struct.Struct("<HH2x")  # its kind and size, and a version
# The points are preceded by the offset of the chunk table.
TABLE_OFFSET = struct.Struct("<q")
TABLE_HEADER = struct.Struct("<4xI")  # a version, and the number of chunks

Chunk = tuple[int, int]  # points, bytes


class Decompressor:
    def __init__(self, source: Source, header: Header) -> None:
        self.source = source
        self.parsed = header.parsed
        self.dtype = self.parsed.point_format.dtype()
        self.settings = next((r["data"] for r in header.vlrs if identity(r) == LASZIP), b"")
        self.layers = self._check_settings()
        self.start = self.parsed.offset_to_point_data + TABLE_OFFSET.size
        self.chunks = self._read_chunk_table()
        # A forked child's serial decoder reads on into the table, which would blur this check.
        if not self.layers and not forked():
            self._check_last_chunk()

    def records(self, unwanted: set[int]) -> tuple[int, Iterator[np.ndarray]]:
        """The number of points, and blocks of their records, without the chunks at `unwanted`."""
        # Enough chunks at a time for every core, but not so many that memory follows the file.
        most = POINTS_PER_CORE * min(os.cpu_count() or 1, 16)
        batches: dict[int, list[Chunk]] = {}
        at, count, room = self.start, 0, 0
        for points, size in self.chunks:
            if at in unwanted:
                room = 0
            else:
                if room <= 0:
                    batch, room = batches.setdefault(at, []), most
                batch.append((points, size))
                count, room = count + points, room - points
            at += size
        decoded = (self._decompress(*each) for each in batches.items())
        return count, (r[rows] for r in decoded for rows in row_slices(len(r), self.dtype.itemsize))

    def _check_settings(self) -> int:
        """The number of layers in a chunk, or 0 where points are compressed whole."""
        if len(self.settings) < ITEMS_AT:
            raise ValueError("the points are marked as compressed, but the LASzip record is absent")
        layout = self.parsed.point_format
        expected = lazrs.LazVlr.new_for_compression(layout.id, layout.num_extra_bytes).record_data()
        compressor = int.from_bytes(self.settings[:2], "little")
        if compressor != (LAYERED_CHUNKED if layout.id > 5 else POINTWISE_CHUNKED):
            raise ValueError(
                f"LASzip compressor {compressor} is not read for point format {layout.id}; "
                "expected points in chunks"
            )
        item_count = slice(ITEM_COUNT_AT, ITEMS_AT)
        if self.settings[item_count] != expected[item_count] or _items(self.settings) != _items(
            expected
        ):
            raise ValueError(f"the LASzip record does not describe point format {layout.id}")
        return sum(LAYERS.get(kind, size) for kind, size in _items(expected) if layout.id > 5)

    def _read_chunk_table(self) -> list[Chunk]:
        source, count = self.source, self.parsed.point_count
        if count == 0 and source.size <= self.start:
            return []
        at = source.unpack(
            TABLE_OFFSET, self.start - TABLE_OFFSET.size, "the chunk table's offset"
        )[0]
        if at == -1:  # a writer that cannot seek puts the offset last
            at = source.unpack(TABLE_OFFSET, source.size - TABLE_OFFSET.size, "the offset")[0]
        if at < self.start:
            raise ValueError("the file was never finished: it has no chunk table")
        (length,) = source.unpack(TABLE_HEADER, at, "the compressed points")
        # Every chunk starts with one uncompressed point, though a last one may be empty.
        if length > (at - self.start) // self.dtype.itemsize + 1:
            raise ValueError(f"the chunk table is damaged: it claims {length:,} chunks")
        with _decoding("the chunk table"):
            settings = lazrs.LazVlr(self.settings)
            source.stream.seek(at)
            chunks = lazrs.read_chunk_table_only(source.stream, settings)
        if sum(size for _, size in chunks) != at - self.start:
            raise ValueError("the chunk table is damaged: its sizes do not add up to the file's")
        while chunks and chunks[-1][1] < self.dtype.itemsize:
            chunks.pop()
        if chunks and not settings.uses_variable_size_chunks():
            full = settings.chunk_size()
            last = min(max(count - full * (len(chunks) - 1), 1), full)
            chunks = [(full, size) for _, size in chunks[:-1]] + [(last, chunks[-1][1])]
        if sum(points for points, _ in chunks) != count:
            raise ValueError(
                f"the header claims {count:,} points, which is not what the file's "
                f"{len(chunks):,} compressed chunks hold"
            )
        return chunks

    def _check_last_chunk(self) -> None:
        """Refuses a header whose number of points is slightly wrong.

        Formats 0 to 5 do not store how many points the last chunk has. The counts by return are a
        second opinion, but often stale. They are believed if decoding that many points takes
        exactly the chunk's bytes.
        """
        by_return = sum(self.parsed.number_of_points_by_return.tolist())
        if not self.chunks or by_return == self.parsed.point_count:
            return
        points, size = self.chunks[-1]
        points += by_return - self.parsed.point_count
        at = self.start + sum(size for _, size in self.chunks[:-1])

        def decodes(size: int) -> bool:
            try:
                self._decompress(at, [(points, size)])
            except ValueError:
                return False
            return True

        plausible = 0 < points <= min(lazrs.LazVlr(self.settings).chunk_size(), POINTS_PER_CORE)
        if plausible and decodes(size) and not decodes(size - 1):
            raise ValueError(
                f"the header claims {self.parsed.point_count:,} points, "
                f"but the file holds {by_return:,}"
            )

    def _decompress(self, at: int, chunks: list[Chunk]) -> np.ndarray:
        data = self.source.read_at(at, sum(size for _, size in chunks), "the compressed points")
        if self.layers:
            self._check_layers(data, chunks)
        records = np.empty(sum(points for points, _ in chunks), self.dtype)
        with _decoding("the compressed data"):
            if forked():
                self._decompress_serially(data, chunks, records.view(np.uint8))
            else:
                lazrs.decompress_points_with_chunk_table(
                    data, self.settings, records.view(np.uint8), chunks
                )
        return records

    def _decompress_serially(self, data: bytes, chunks: list[Chunk], out: np.ndarray) -> None:
        """lazrs's serial decoder wants a stream of its own: table offset, chunks, table."""
        stream = io.BytesIO()
        stream.write(TABLE_OFFSET.pack(TABLE_OFFSET.size + len(data)) + data)
        lazrs.write_chunk_table(stream, chunks, lazrs.LazVlr(self.settings))
        lazrs.decompress_points(stream.getvalue(), self.settings, out, False)

    def _check_layers(self, data: bytes, chunks: list[Chunk]) -> None:
        """After its first point, a layered chunk gives its length and the size of each layer."""
        prefix = struct.Struct(f"<{self.dtype.itemsize}x{1 + self.layers}I")
        at = 0
        for points, size in chunks:
            if points:
                if size < prefix.size:
                    raise ValueError(f"a compressed chunk is damaged: it has only {size} bytes")
                stored, *layers = prefix.unpack_from(data, at)
                if prefix.size + sum(layers) > size:
                    raise ValueError("a compressed chunk is damaged: its layers outgrow it")
                if stored != points:
                    raise ValueError(
                        f"the header implies {points:,} points in a chunk that holds {stored:,}"
                    )
            at += size


def _items(settings: bytes) -> list[tuple[int, ...]]:
    """The kind and size of each part of a point."""
    starts = range(ITEMS_AT, len(settings) - ITEM.size + 1, ITEM.size)
    return [ITEM.unpack_from(settings, at) for at in starts]


@contextmanager
def _decoding(what: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A Rust panic arrives as a BaseException whose class cannot be imported.
        if isinstance(error, lazrs.LazrsError) or type(error).__name__ == "PanicException":
            raise ValueError(f"{what} is cut off or damaged: {error}") from None
        raise
