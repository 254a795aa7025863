"""Standard LAS fields under other programs' names, in files that are not LAS."""

import numpy as np
import pytest

from voxlens.io import read, write
from voxlens.io._names import LAS_FIELDS

laspy = pytest.importorskip("laspy")
pytest.importorskip("pyarrow")

# laspy's name: PDAL's, CloudCompare's, and a value
FIELDS = {
    "intensity": ("Intensity", "Intensity", 900),
    "return_number": ("ReturnNumber", "Return Number", 2),
    "number_of_returns": ("NumberOfReturns", "Number Of Returns", 3),
    "scan_direction_flag": ("ScanDirectionFlag", "Scan Direction Flag", 1),
    "edge_of_flight_line": ("EdgeOfFlightLine", "EdgeOfFlightLine", 1),
    "classification": ("Classification", "Classification", 6),
    "synthetic": ("Synthetic", "Synthetic Flag", 1),
    "key_point": ("KeyPoint", "Keypoint Flag", 1),
    "withheld": ("Withheld", "Withheld Flag", 1),
    "overlap": ("Overlap", "Overlap Flag", 1),
    "scanner_channel": ("ScanChannel", "Scanner Channel", 2),
    "user_data": ("UserData", "User Data", 7),
    "point_source_id": ("PointSourceId", "Point Source ID", 41),
    "gps_time": ("GpsTime", "Gps Time", 245380.782),
    "nir": ("Infrared", "Near Infrared", 5000),
    "scan_angle_rank": ("ScanAngleRank", "Scan Angle", -12.3),
}
PDAL, CLOUDCOMPARE, VALUES = zip(*FIELDS.values(), strict=True)
ROW = "0.5 1.5 2.5 " + " ".join(f"{value:.3f}" for value in VALUES) + "\n"
JOINED = [name.replace(" ", "_") for name in CLOUDCOMPARE]
PROPERTIES = "".join(f"property double {n}\n" for n in [*"xyz", *(f"scalar_{n}" for n in JOINED)])
FILES = {
    "pdal.csv": '"X","Y","Z","' + '","'.join(PDAL) + '"\n' + ROW.replace(" ", ","),
    "commas.csv": "//X,Y,Z," + ",".join(CLOUDCOMPARE) + "\n" + ROW.replace(" ", ","),
    "underscores.txt": "//X Y Z " + " ".join(JOINED) + "\n" + ROW,
    "blanks.txt": "X Y Z " + " ".join(CLOUDCOMPARE) + "\n" + ROW,
    "no-break.txt": "X Y Z " + " ".join(n.replace(" ", "\xa0") for n in CLOUDCOMPARE) + "\n" + ROW,
    "a.ply": f"ply\nformat ascii 1.0\nelement vertex 1\n{PROPERTIES}end_header\n{ROW}",
    "a.pcd": f"FIELDS X Y Z {' '.join(JOINED)}\nSIZE{' 8' * 19}\nTYPE{' F' * 19}\n"
    f"POINTS 1\nDATA ascii\n{ROW}",
}


@pytest.mark.parametrize("name", FILES)
def test_other_programs_columns_reach_their_las_fields(saved, tmp_path, name):
    cloud = read(saved(name, FILES[name]))
    assert list(cloud.attributes) == list(FIELDS)
    write(tmp_path / "a.las", cloud)
    las = laspy.read(tmp_path / "a.las")
    expected = dict(zip(FIELDS, VALUES, strict=True))
    assert las.scan_angle[0] * 0.006 == pytest.approx(expected.pop("scan_angle_rank"))
    assert {field: las[field][0] for field in expected} == expected


def test_every_standard_field_is_known_however_it_is_spaced(tmp_path):
    standard = {name for n in range(11) for name in laspy.PointFormat(n).dimension_names}
    assert standard - {*"XYZ", "red", "green", "blue"} == set(LAS_FIELDS)
    names = [name for name in LAS_FIELDS if name != "scan_angle"]
    for separator in ("", " ", "-"):
        spelled = [name.title().replace("_", separator) for name in names]
        np.save(tmp_path / "a.npy", np.zeros(1, [(name, "f8") for name in [*"xyz", *spelled]]))
        assert list(read(tmp_path / "a.npy").attributes) == names


def test_laspys_own_name_wins_and_nothing_is_dropped(saved):
    cloud = read(saved("a.csv", "x,y,z,GpsTime,gps_time,scan_angle\n0,0,0,1,2,3\n"))
    found = {name: values[0] for name, values in cloud.attributes.items()}
    assert found == {"gpstime": 1, "gps_time": 2, "scan_angle": 3}


def test_pdals_pcd_keeps_its_returns_in_las(scan_path, tmp_path):
    cloud = read(scan_path("autzen_utm.pcd"))
    write(tmp_path / "a.las", cloud)
    las = laspy.read(tmp_path / "a.las")
    assert not list(las.point_format.extra_dimension_names)
    assert np.bincount(las.return_number).tolist() == [0, 925, 114, 21, 5]
    np.testing.assert_array_equal(las.gps_time, cloud["GpsTime"])
