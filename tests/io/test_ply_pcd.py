import struct

import numpy as np
import pytest

from voxlens.cloud import concatenate
from voxlens.io import declared_count, info, ply, read, read_chunks, read_schema, write

_lines = pytest.importorskip("voxlens.io.text._lines")

POINTS = [[0.5, 1.0, -2.0], [3.0, 4.25, 5.0], [6.0, 7.0, 8.5]]
ENCODINGS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}


def mesh(encoding, faces, faces_first=False, vertex_lists=False):
    def row(layout, *values):
        if encoding == "ascii":
            return " ".join(map(str, values)).encode() + b" \r\n"
        return struct.pack(ENCODINGS[encoding] + layout, *values)

    lists = "property list uchar short seen_by\n" if vertex_lists else ""
    vertices = (
        f"element vertex 3\nproperty double x\n{lists}property double y\nproperty double z\n"
        "property ushort Quality\n",
        b"".join(
            row(f"dB{i}hddH", x, i, *range(i), y, z, i) if vertex_lists else row("dddH", x, y, z, i)
            for i, (x, y, z) in enumerate(POINTS)
        ),
    )
    polygons = (
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nproperty uchar red\n",
        b"".join(row(f"B{n}iB", n, *range(n), 9) for n in faces),
    )
    camera = "element camera 1\nproperty float x\n", row("f", 9.0)
    parts = [polygons, camera, vertices] if faces_first else [vertices, polygons, camera]
    header = f"ply\nformat {encoding} 1.0\ncomment Süd\n{''.join(p[0] for p in parts)}end_header\n"
    return header.encode("latin-1") + b"".join(part[1] for part in parts)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("faces", [[], [3] * 30, [3, 4, 3, 0, 40] * 6])
@pytest.mark.parametrize("faces_first", [False, True])
def test_a_mesh_gives_its_vertices(saved, monkeypatch, encoding, faces, faces_first):
    monkeypatch.setattr(ply, "BLOCK_BYTES", 100)
    monkeypatch.setattr(_lines, "TEXT_BLOCK_BYTES", 150)
    data = mesh(encoding, faces, faces_first)
    cloud = read(saved("a.ply", data))
    assert cloud.points.tolist() == POINTS and list(cloud.attributes) == ["quality"]
    np.testing.assert_array_equal(cloud["quality"], np.uint16([0, 1, 2]), strict=True)
    with pytest.raises(ValueError, match="cut off"):
        read(saved("a.ply", data[:-8]))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_lists_on_vertices_are_skipped_with_a_warning(saved, encoding):
    with pytest.warns(UserWarning, match="seen_by"):
        cloud = read(saved("a.ply", mesh(encoding, [3], vertex_lists=True)))
    assert cloud.points.tolist() == POINTS and cloud["quality"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("count", [b"2", b"4", b"4000000000"])
def test_a_wrong_vertex_count_is_refused(saved, encoding, count):
    with pytest.raises(ValueError, match=r"a\.ply"):
        read(saved("a.ply", mesh(encoding, [3] * 5).replace(b"vertex 3", b"vertex " + count)))


def test_ply_with_carriage_returns_alone(saved):
    data = mesh("ascii", [3]).replace(b"\r\n", b"\n").replace(b"\n", b"\r")
    assert read(saved("a.ply", data)).points.tolist() == POINTS


def pcd(encoding, columns, types=None):
    """`columns` is a list of (field name, array)."""
    arrays = [np.asarray(values).reshape(3, -1) for _, values in columns]
    header = (
        f"VERSION .7\nFIELDS {' '.join(name for name, _ in columns)}\n"
        f"SIZE {' '.join(str(a.itemsize) for a in arrays)}\n"
        f"TYPE {types or ' '.join(a.dtype.kind.upper() for a in arrays)}\n"
        f"COUNT {' '.join(str(a.shape[1]) for a in arrays)}\n"
        f"WIDTH 3\nHEIGHT 1\nPOINTS 3\nDATA {encoding}\n"
    )
    if encoding == "ascii":
        rows = (" ".join(str(value) for a in arrays for value in a[i]) for i in range(3))
        return (header + "\n".join(rows) + "\n").encode()
    if encoding == "binary":
        return header.encode() + b"".join(a[i].tobytes() for i in range(3) for a in arrays)
    raw = b"".join(a.tobytes() for a, (name, _) in zip(arrays, columns, strict=True) if name != "_")
    literals = b"".join(bytes([0, byte]) for byte in raw)  # valid LZF, if not short
    return header.encode() + struct.pack("<II", len(literals), len(raw)) + literals


XYZ = list(zip("xyz", np.float32(POINTS).T, strict=True))
PCD_ENCODINGS = ["ascii", "binary", "binary_compressed"]


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
def test_pcd_padding_is_not_an_attribute(saved, encoding):
    padding = ("_", np.full((3, 4), 7, np.uint8))
    cloud = read(saved("a.pcd", pcd(encoding, [*XYZ, padding, ("intensity", [1, 2, 3]), padding])))
    assert cloud.points.tolist() == POINTS and cloud.points.dtype == np.float32
    assert {name: a.tolist() for name, a in cloud.attributes.items()} == {"intensity": [1, 2, 3]}


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
def test_pcd_in_any_case(saved, encoding):
    data = pcd(encoding, [(name.upper(), values) for name, values in XYZ], types="f f f")
    assert read(saved("a.pcd", data)).points.tolist() == POINTS


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
@pytest.mark.parametrize("declared", ["f4", "u4"])
def test_pcd_packed_colors_and_repeated_fields(saved, encoding, declared):
    rgb = np.uint32([0x010203, 0xFF0000, 0x4A0080FF]).view(declared)
    histogram = np.arange(15, dtype=np.int16).reshape(3, 5)
    cloud = read(saved("a.pcd", pcd(encoding, [("rgb", rgb), *XYZ, ("fpfh", histogram)])))
    expected = np.uint8([[1, 2, 3], [255, 0, 0], [0, 128, 255]])
    np.testing.assert_array_equal(cloud["colors"], expected, strict=True)
    np.testing.assert_array_equal(cloud["fpfh"], histogram, strict=True)


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
@pytest.mark.parametrize("count", [b"2", b"4", b"4000000000"])
def test_a_wrong_pcd_count_is_refused(saved, encoding, count):
    data = pcd(encoding, XYZ).replace(b"WIDTH 3", b"WIDTH " + count)
    with pytest.raises(ValueError, match=r"a\.pcd"):
        read(saved("a.pcd", data.replace(b"POINTS 3", b"POINTS " + count)))


def test_a_value_beyond_its_declared_type_is_refused(saved):
    data = pcd("ascii", [*XYZ, ("label", np.uint8([1, 2, 77]))]).replace(b"77", b"300")
    with pytest.raises(ValueError, match="line 12: 'label' is '300'; expected uint8"):
        read(saved("a.pcd", data))


def test_pcd_keeps_its_viewpoint_alpha_and_pcl_padding(saved, tmp_path, assert_same):
    data = pcd("binary", [*XYZ, ("rgba", np.uint32([1, 2, 0xFF000003]))])
    data = data.replace(b"POINTS", b"VIEWPOINT 1 2 3 0 1 0 0\nPOINTS") + bytes(3000)
    cloud = read(saved("a.pcd", data))
    assert cloud["alpha"].tolist() == [0, 0, 255]
    write(tmp_path / "b.pcd", cloud)
    assert_same(read(tmp_path / "b.pcd"), cloud)
    assert read(tmp_path / "b.pcd").metadata == {"viewpoint": [1, 2, 3, 0, 1, 0, 0]}


def test_damaged_lzf_is_refused_or_has_every_point(scan_path, saved):
    data = scan_path("room_scan1.pcd").read_bytes()
    start = data.index(b"binary_compressed\n") + len(b"binary_compressed\n") + 8
    end = start + struct.unpack_from("<I", data, start - 8)[0]
    random, refused = np.random.default_rng(4), 0
    for place in [start, end - 2, *random.integers(start, end, 20)]:
        try:
            cloud = read(saved("a.pcd", data[:place] + b"\xff" * 3 + data[place + 3 :]))
        except ValueError as error:
            assert "a.pcd: " in str(error) and "compressed data" in str(error)
            refused += 1
        else:
            assert len(cloud) == 112_586
    assert refused > 5


@pytest.mark.parametrize("encoding", PCD_ENCODINGS)
def test_a_pcd_field_with_count_0_takes_no_room(saved, encoding):
    data = pcd(encoding, [*XYZ, ("_", np.empty((3, 0), np.uint8)), ("range", [7, 8, 9])])
    assert b"COUNT 1 1 1 0 1" in data
    cloud = read(saved("a.pcd", data))
    assert cloud.points.tolist() == POINTS and cloud["range"].tolist() == [7, 8, 9]


def ply_of(encoding, count, last=""):
    axes = "".join(f"property float {axis}\n" for axis in "xyz")
    return f"ply\nformat {encoding} 1.0\nelement vertex {count}\n{axes}{last}end_header\n".encode()


@pytest.mark.parametrize(
    ("encoding", "row"),
    [("ascii", b"1 2 3 1\n"), ("binary_big_endian", struct.pack(">3f?", 1, 2, 3, True))],
)
def test_a_ply_bool_is_a_byte(saved, encoding, row):
    assert read(saved("a.ply", ply_of(encoding, 1, "property bool seen\n") + row))["seen"] == [1]


@pytest.fixture(params=["ply", "pcd"])
def declared_float32(request, saved):
    def save(rows):
        count = rows.count("\n")
        header = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS {count}\nDATA ascii\n".encode()
        header = ply_of("ascii", count) if request.param == "ply" else header
        return saved(f"a.{request.param}", header + rows.encode())

    return save


def printed(points, digits):
    return "".join(" ".join(digits % v for v in row) + "\n" for row in points.tolist())


@pytest.mark.parametrize(
    "rows",
    [
        "0 4900000.01 0\n0 4900000.21 0\n",
        "0.1 0 0\n" * 5000 + "0 4900000.21 0\n" * 5000,
        "0.1 0 0\n" * 9500 + "0 4900000.21 0\n" + "nan 0.3 0\n" * 300,
        "0.1 0 0\n" * 9500 + "0 0.123456789012 0\n" + "0 0.3 0\n" * 300,
        "0.1 0 0\n" * 9500 + "0 1e50 0\n" + "0 0.3 0\n" * 300,
        "-122.1234567 45.1234567 0\n-122.1234667 45.1234667 0\n",
        "0 1100000.10 0\n",
        "0 16777217 0\n",
    ],
    ids=["metres", "late", "one row", "long", "huge", "degrees", "last zero", "whole"],
)
def test_digits_that_float32_would_lose_are_kept(declared_float32, monkeypatch, rows):
    monkeypatch.setattr(_lines, "TEXT_BLOCK_BYTES", 20_000)
    path, expected = declared_float32(rows), np.array(rows.split(), float).reshape(-1, 3)
    np.testing.assert_array_equal(read(path).points, expected, strict=True)
    chunks = [chunk.points for chunk in read_chunks(path, 1000)]
    assert {points.dtype for points in [*chunks, read_schema(path).points]} == {expected.dtype}
    np.testing.assert_array_equal(np.concatenate(chunks), expected)
    x, y, _ = expected[0]
    np.testing.assert_array_equal(
        read(path, bounds=(x, y, x, y)).points[0], expected[0], strict=True
    )
    assert info(path).bounds.ymax == expected[np.isfinite(expected[:, 0]), 1].max()


@pytest.mark.parametrize("digits", ["%.2f", "%.6f", "%.18e", *(f"%.{n}g" for n in range(6, 18))])
def test_printed_float32_stays_float32(declared_float32, survey, digits):
    random = np.random.default_rng(8)
    any_size = random.normal(size=(3000, 3)) * 10.0 ** random.integers(-12, 12, (3000, 3))
    points = np.r_[survey.points, any_size, [[np.nan, np.inf, 0]]].astype(np.float32)
    path = declared_float32(rows := printed(points, digits))
    for cloud in (read(path), *read_chunks(path)):
        assert cloud.points.dtype == np.float32
        np.testing.assert_array_equal(cloud.points.ravel(), np.array(rows.split(), np.float32))


def test_a_tile_at_map_coordinates_joins_a_float32_one(declared_float32):
    near, far = (read(declared_float32(rows)) for rows in ("0.5 1 2\n", "0.5 4900000.21 2\n"))
    assert near.points.dtype == np.float32
    assert concatenate([near, far])["y"].tolist() == [1, 4900000.21]


def test_each_array_is_widened_alone_and_a_packed_colour_never(saved):
    header = "FIELDS x y z rgb gps_time nx ny nz pair range\nCOUNT 1 1 1 1 1 1 1 1 2 1\n"
    header += f"SIZE{' 4' * 10}\nTYPE{' F' * 10}\nPOINTS 1\nDATA ascii\n"
    row = "1.1 2 3 4210800.01 245380.782 0.1 0 0.123456789012 0.1 16777217 0.1\n"
    cloud = read(saved("a.pcd", header + row))
    assert (cloud.points.dtype, cloud["range"].dtype) == (np.float32, np.float32)
    assert cloud["colors"].tolist() == [[128, 128, 224]]
    assert cloud["gps_time"].tolist() == [245380.782]
    assert cloud["normals"].tolist() == [[0.1, 0, 0.123456789012]]
    assert cloud["pair"].tolist() == [[0.1, 16777217]]


def test_digits_after_a_list_are_kept(saved):
    header = ply_of("ascii", 1, "property list uchar int seen\nproperty float time\n")
    with pytest.warns(UserWarning, match="'seen'"):
        cloud = read(saved("a.ply", header + b"1 2 3 2 7 8 245380.782\n"))
    assert cloud["time"].tolist() == [245380.782]


def test_the_declared_count_needs_no_rows(declared_float32):
    assert declared_count(declared_float32("1 2 3\n4 five 6\n")) == 2


def test_no_break_spaces_in_a_header_and_its_rows(declared_float32):
    path = declared_float32("1 2 3.5\n")
    path.write_bytes(path.read_bytes().replace(b" ", "\xa0".encode()))
    assert read(path).points.tolist() == [[1, 2, 3.5]]
