import numpy as np
import pytest

from voxlens.cloud import PointCloud
from voxlens.io import info, read, read_chunks, write

_lines = pytest.importorskip("voxlens.io.text._lines")

HEADER = "x,y,z,intensity\n"
ROWS = (
    "500000.01,4900000.25,-12.5,1200\n500001.5,4900001.75,13.25,45\n500002.25,4900002.5,0.125,7\n"
)
CLEAN = HEADER + ROWS
POINTS = [[float(cell) for cell in row.split(",")[:3]] for row in ROWS.split()]


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces": CLEAN.replace(",", " "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "aligned": each_line(CLEAN, lambda line: "".join(c.rjust(14) for c in line.split(",")) + " "),
    "tabs and spaces": each_line(CLEAN, lambda line: line.replace(",", "\t", 1).replace(",", " ")),
    "bars": CLEAN.replace(",", "|"),
    "space after comma": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "upper case": CLEAN.upper(),
    "quoted": each_line(CLEAN, lambda line: ",".join(f'"{c}"' for c in line.split(","))),
    "quoted decimal commas": each_line(
        CLEAN, lambda line: ",".join(f'"{c.replace(".", ",")}"' for c in line.split(","))
    ),
    "cloudcompare": "//X,Y,Z,Intensity\n3\n" + ROWS,
    "savetxt": "# " + CLEAN.replace(",", " "),
    "header with other delimiter": "# x y z intensity\n" + ROWS,
    "title": "Survey of 12 May 2024, plot 3\nOrigin 10 20 0\nAll of x y z in metres\n\n" + CLEAN,
    "title in Latin-1": "Süd\n".encode("latin-1") + CLEAN.encode(),
    "count": "3\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n  \n"),
    "blank spreadsheet rows": CLEAN.replace("\n", "\n,,,\n"),
    "comments": CLEAN.replace("\n", '\n# the 6" pipe\n'),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": HEADER + ROWS.replace("\n", ",\n"),
    "units in names": "X (m),Y [m],Z (m),intensity\n" + ROWS,
    "units row": HEADER + "m,m,m,-\n" + ROWS,
    "surveyor's names": "Easting,Northing,Elevation,Intensity\n" + ROWS,
    "reordered": each_line(CLEAN, lambda line: ",".join(line.split(",")[::-1])),
    "no-break spaces": CLEAN.replace(",", "\xa0"),
    "ideographic spaces": CLEAN.replace(",", "\u3000"),
    "no-break spaces in the header": HEADER.replace(",", "\xa0") + ROWS.replace(",", " "),
    "one no-break space in the header": "x y z\xa0intensity\n" + ROWS.replace(",", " "),
    "no-break spaces above commas": HEADER.replace(",", "\u202f") + ROWS,
    "aligned with no-break spaces": CLEAN.replace(",", " \xa0 \xa0"),
    "spaces of both kinds": each_line(
        CLEAN, lambda line: line.replace(",", "\xa0", 1).replace(",", " ")
    ),
    "units apart from names": "X (m) Y [m] Z (m) intensity\n" + ROWS.replace(",", " "),
    "quoted intensity": HEADER
    + each_line(ROWS, lambda line: '{},"{}"'.format(*line.rsplit(",", 1))),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("block_bytes", [70, 1 << 20])
@pytest.mark.parametrize("variant", VARIANTS)
def test_text_as_people_save_it(saved, monkeypatch, variant, block_bytes):
    monkeypatch.setattr(_lines, "TEXT_BLOCK_BYTES", block_bytes)
    cloud = read(saved("a.txt", VARIANTS[variant]))
    assert cloud.points.tolist() == POINTS and list(cloud.attributes) == ["intensity"]
    np.testing.assert_array_equal(cloud["intensity"], np.int64([1200, 45, 7]), strict=True)


@pytest.mark.parametrize("above", ["", "\ufeff", "3\n", "My scan\n", "# a b c d\n"])
@pytest.mark.parametrize("delimiter", ",; \t")
def test_no_header(saved, above, delimiter):
    path = saved("a.xyz", above + ROWS.replace(",", delimiter))
    assert read(path).points.tolist() == POINTS
    assert read(path)["column_4"].tolist() == [1200, 45, 7]
    cloud = read(path, columns=["Y", "X", "_", "Z"])
    assert cloud.points[0].tolist() == [4900000.25, 500000.01, 1200] and not cloud.attributes


def test_text_columns(saved):
    cloud = read(saved("a.csv", 'name,x,y,z,note\n#1,1,2,3,"oak, old"\nb 2,4,5,6,\n'))
    assert cloud["name"].tolist() == ["#1", "b 2"] and cloud["note"].tolist() == ["oak, old", ""]
    assert read(saved("a.txt", "P1 1 2 3\nP2 4 5 6\n")).points.tolist() == [[1, 2, 3], [4, 5, 6]]
    long = read(saved("a.csv", f"x,y,z,note\n1,2,3,{'a' * 9999}\n" + "1,2,3,b\n" * 999))["note"]
    assert len(long[0]) == 9999 and long.nbytes < 100_000


def test_columns_replace_a_header_that_lacks_coordinates(saved):
    path = saved("a.csv", "Rechts,Hoch,Höhe,Wert\n" + ROWS)
    with pytest.raises(ValueError, match=r"line 1: .*Rechts.*columns="):
        read(path)
    assert read(path, columns=["x", "y", "z", "value"]).points.tolist() == POINTS
    with pytest.raises(ValueError, match="line 2: there are 4 values, but columns has 3"):
        read(path, columns=["x", "y", "z"])


def test_missing_cells_are_nan_and_keep_their_rows(saved):
    cloud = read(saved("a.csv", "x,y,z,a\n,,,1\n1,n/a,3,\nnan,5,6,3\n"))
    assert np.isnan(cloud.points).sum(axis=1).tolist() == [3, 1, 1]
    np.testing.assert_array_equal(cloud["a"], [1, np.nan, 3])


def test_names_that_look_like_comments_are_rows(saved):
    assert len(read(saved("a.csv", "name,x,y,z\n#1,1,2,3\n# a remark\n#2,4,5,6\n"))) == 2


def test_pts_with_several_scans(saved):
    cloud = read(saved("a.pts", "1\n1 2 3 -9 1 2 3\n2\n4 5 6 8 4 5 6\n7 8 9 7 7 8 255\n"))
    assert cloud["intensity"].tolist() == [-9, 8, 7] and cloud["colors"].dtype == np.uint8


def test_types_that_show_late_hold_for_every_chunk(saved, monkeypatch):
    monkeypatch.setattr(_lines, "TEXT_BLOCK_BYTES", 200)
    early = "0;0;0;1;007;1;2;3;4;;\n" * 300
    path = saved("a.csv", f"x;y;z;a;b;r;g;b;id;;\n{early}0,5;0;0;1,5;BM1;1;2;999;{2**64 - 1};5;\n")
    with pytest.raises(ValueError, match="line 302: 'b' is 'BM1'"):
        read(path)
    path.write_text(path.read_text().replace("a;b", "a;code"))
    with pytest.warns(UserWarning, match="line 302: 'code' is 'BM1'"):
        cloud, chunks = read(path), list(read_chunks(path, 100))
    dtypes = {"a": "f8", "code": "U3", "colors": "u2", "id": "u8", "column_10": "f8"}
    for part in [cloud, *chunks]:
        assert {name: values.dtype for name, values in part.attributes.items()} == dtypes
        assert part["code"][0] == ("007" if len(part) > 1 else "BM1")
    last = cloud[-1]
    assert (last.points[0, 0], last["a"][0], last["id"][0]) == (0.5, 1.5, 2**64 - 1)


def test_quoted_line_breaks_across_blocks(saved, monkeypatch):
    monkeypatch.setattr(_lines, "TEXT_BLOCK_BYTES", 50)
    cloud = read(saved("a.csv", "x,y,z,note\n" + '1,2,3,"a\n4,5,6,b"\n' * 20))
    assert cloud["note"].tolist() == ["a\n4,5,6,b"] * 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,2\n", "line 5: '1,2' has 2 values; expected 4"),
        (CLEAN + "1,2,3,4,5\n", "line 5: .* has 5 values"),
        (CLEAN + "1,2", "line 5: .*cut off"),
        (CLEAN + "\n1,two,3,4\n", "line 6: 'y' is 'two'; expected a number"),
        (CLEAN + "1,2,3,high\n", "line 5: 'intensity' is 'high'"),
        (CLEAN + HEADER, "line 5: 'x' is 'x'"),
        (ROWS + CLEAN, "line 4: this header comes after the row on line 1"),
        ("1,2,oops\n4,5,6\n", "line 1: 'z' is 'oops'"),
        ("1 2\n4 5 6\n", "line 1: "),
        ("4\n" + ROWS, "line 1 counts 4 points, but 3 follow"),
        ("2\n" + ROWS, "line 1 counts 2 points, but 3 follow"),
        ("x;y;z\n1,5;2,5;3,5\n1.5;2;3\n", "line 3: 'x' is '1.5'.*decimal mark"),
        ("1,234\t2,345\t3\n", "line 1: .*'1,234' may mark decimals or thousands"),
        ('x,y,z\n"500,000.01",2,3\n', "line 2: '500,000.01' has thousands separators"),
        ("500.000,01;4.900.000,25;3\n", "line 1: '500.000,01' has thousands"),
        ("500 000,01;4 900 000,25;3;4;5\n", "line 1: '500 000,01' has thousands"),
        ("500\xa0000,01 4\xa0900\xa0000,25 3 4 5\n", "line 1: .* has thousands"),
        ("4\xa0500\xa0000,01;4\xa0900\xa0000,25;3\n", "line 1: .* has thousands"),
        ("4 500 000,01;4 900 000,25;3\n", "line 1: .* has thousands"),
        ("# y x z in metres\n" + ROWS, "line 1: .* another order .*columns="),
        ("x,y,z,height\n1,2,3,0.5\n1,2,3,n.a.\n", "line 3: 'height' is 'n.a.'.*empty cell"),
        ("x,y,z,height\n1,2,3,-\n1,2,3,0.5\n", "line 2: 'height' is '-'"),
        ("x,y,z,ReturnNumber\n1,2,3,1\n1,2,3,#REF!\n", "line 3: 'ReturnNumber' is '#REF!'"),
        ("ncols 3\nnrows 1\ncellsize 1\n1.5 2.5 3.5\n", "an Esri ASCII raster"),
        ("x,y,z\n1,5,2,5,3,5\n", "line 2: .* has 6 values; expected 3"),
        ("1 0.5 0.5 0.5\n2 0.5 0.5 0.5\n", "line 1: '1' may be x or a point's number"),
        ('x,y,z,n\n1,2,3,"open\n4,5,6,b\n', "line 2: a quote is never closed"),
        ("n,x,y,z\na,1,2,3\nb,4,5,6\nTotal,5,7,9\n", "line 4: this is the sum"),
        ("x,y,z,n\n1,2,3,Süd\n".encode("latin-1"), "line 2: byte 0xfc is not UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-16.*save the file as UTF-8"),
        ("x,y,z,n\n1,2,3,oak\0\n", "line 2 has a NUL byte"),
        ("1 2\n3 4\n", "no row of three numbers"),
        ("\n \n", "no row of three numbers"),
    ],
)
@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
def test_ambiguity_is_named_with_its_line(saved, monkeypatch, text, message, block_bytes):
    monkeypatch.setattr(_lines, "TEXT_BLOCK_BYTES", block_bytes)
    with pytest.raises(ValueError, match=rf"a\.csv: .*{message}"):
        read(saved("a.csv", text))


@pytest.mark.parametrize("last", ["3.125", "103.125"])
def test_a_cut_within_the_last_value_is_refused(saved, last):
    text = "1.125 2.125 3.125\n" * 30 + f"1.125 2.125 {last}"
    assert read(saved("a.xyz", text))["z"][-1] == float(last)
    with pytest.raises(ValueError, match=r"cut off.*3\.1'.*add a line break"):
        read(saved("a.xyz", text[:-2]))
    assert read(saved("a.xyz", text[:-2] + "\n"))["z"][-1] == float(last[:-2])


@pytest.mark.parametrize("numbers", [(1001, 105), (105, 1001), (7,), (3, 9, 3), (1, 1, 1)])
@pytest.mark.parametrize("end", ["12.5", "12", "12.5,oak"])
@pytest.mark.parametrize("name", ["a.csv", "a.pts"])
def test_point_numbers_in_any_order_are_refused(saved, numbers, end, name):
    path = saved(name, "".join(f"{n},4900000.12,500000.34,{end}\n" for n in numbers))
    for reader in (read, info, lambda path: next(read_chunks(path))):
        with pytest.raises(ValueError, match=r"line 1: .* a point's number.*columns=\['id', 'x'"):
            reader(path)
    cloud = read(path, columns=["id", "y", "x", "z", "code"][: 4 + end.count(",")])
    assert cloud.points[0, :2].tolist() == [500000.34, 4900000.12]


@pytest.mark.parametrize(
    "rows",
    [
        "101 4900000 500000 12\n105 4900010 500020 13\n",
        "101 4900000.12 500000.34 oak\n105 4900010.5 500020.5 ash\n",
        "1 1000 2000 100\n2 1013 2044 101\n3 1008 2051 99\n",
        "CP1 10.5 20.5 1.5\n101 11.25 21.5 1.5\n105 13.5 22.5 1.5\n",
        "1.01e+02 1.5 2.5 3.5\n1.05e+02 1.75 2.25 3.5\n1.09e+02 4.5 2.5 3.5\n",
        "".join(f"{i // 4} {i**2 / 7:.2f} 2.5 3.5\n" for i in range(1, 12)),
    ],
    ids=["whole metres", "no heights", "counting", "a named one", "savetxt", "numbers of lines"],
)
def test_point_numbers_in_other_forms_are_refused(saved, rows):
    with pytest.raises(ValueError, match=r"a point's number.*columns="):
        read(saved("a.txt", rows))


@pytest.mark.parametrize(
    "rows",
    [
        "1 2 3 0.5\n4 5 6 0.5\n",
        "0 0.5 1.5 7\n" * 3,
        "".join(f"{i // 6} {i % 6 / 3:.3f} {i**2 / 7:.2f} 0.5\n" for i in range(30)),
        "".join(f"{i} 0 0 0.5\n" for i in range(9)),
        "".join(f"{500000 + i}.00 4900000.50 {i**2 / 7:.2f} 7\n" for i in range(9)),
    ],
)
def test_a_grid_has_no_point_numbers(saved, rows):
    assert read(saved("a.xyz", rows))["column_4"][0] == float(rows.split()[3])


@pytest.mark.parametrize("name", ["topography.laz", "autzen_trim.laz", "sweep_source.ply"])
@pytest.mark.parametrize("digits", ["%.2f", "%.10g"])
def test_real_coordinates_are_no_point_numbers(scan_path, tmp_path, name, digits):
    pytest.importorskip("laspy")
    scan = read(scan_path(name))
    table = np.c_[scan.points, scan["intensity"]]
    for first in range(0, len(table) - 40, len(table) // 15):
        np.savetxt(tmp_path / "a.xyz", rows := table[first : first + 40], digits)
        np.testing.assert_allclose(read(tmp_path / "a.xyz").points, rows[:, :3], 0, 0.006)


def test_a_no_break_space_may_hold_a_name_together(saved):
    cloud = read(saved("a.txt", "x y z tree\xa0name\n1 2 3 old\xa0oak\n"))
    assert cloud["tree\xa0name"].tolist() == ["old\xa0oak"]


@pytest.mark.parametrize("codes", [["007", "012"], ["1.10", "A3"], ["", "NA"], ["1,5", "2\n3"]])
def test_text_that_looks_like_numbers_comes_back_as_text(tmp_path, codes):
    write(tmp_path / "a.csv", PointCloud(np.ones((2, 3)), {"code": codes, "count": [1, 2]}))
    cloud = read(tmp_path / "a.csv")
    assert cloud["code"].tolist() == codes and cloud["count"].tolist() == [1, 2]


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "#NV", "########"])
@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize("above", ["", "x,y,z\n", "x,y,z\n1,2,3\n", "1,2,3\n" * 50])
def test_a_spreadsheets_error_is_no_comment(saved, error, delimiter, above):
    path = saved("a.csv", f"{above}{error},5,6\n7,8,9\n".replace(",", delimiter))
    with pytest.raises(ValueError, match=f"line {len(above.split()) + 1}: 'x' is '#"):
        read(path)


@pytest.mark.parametrize("comment", ["########", "### 2 scans", "#NOTE! 3 lost", "#1,2,3"])
def test_comments_that_resemble_errors_are_skipped(saved, comment):
    assert len(read(saved("a.csv", f"x,y,z\n1,2,3\n{comment}\n4,5,6\n"))) == 2


@pytest.mark.parametrize("last", ["0.6 -0.8 0", "0 0 -1", "0.6 0.8 0"])
@pytest.mark.parametrize("intensity", ["", " 9"])
def test_normals_in_pts_are_not_colors(saved, last, intensity):
    path = saved("a.pts", f"1.5 2 3{intensity} 0 0 1\n" * 60 + f"1.5 2 3{intensity} {last}\n")
    for cloud in (read(path), *read_chunks(path, 50)):
        assert list(cloud.attributes) == [f"column_{i}" for i in range(4, 7 + bool(intensity))]
    assert read(saved("a.pts", "1.5 2 3 0.5 0.25 1\n"))["colors"].tolist() == [[0.5, 0.25, 1]]


@pytest.mark.parametrize("above", ["", "x,y\n", "Plan\n\nEast,North\n"])
@pytest.mark.parametrize("delimiter", ",; ")
def test_two_columns_are_read_when_named(saved, above, delimiter):
    path = saved("a.txt", f"{above}1.5,2\n3,4.5\n".replace(",", delimiter))
    with pytest.raises(ValueError, match=r"columns=\['x', 'y'\]"):
        read(path)
    for cloud in (read(path, columns=["x", "y"]), *read_chunks(path, columns=["x", "y"])):
        assert cloud.points.tolist() == [[1.5, 2], [3, 4.5]]
