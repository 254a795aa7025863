import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import voxlens as vx
from voxlens.cloud import Meaning, meaning_of
from voxlens.cloud._meanings import NAMES


@pytest.mark.parametrize("dtype", ["u2", "f4"])
@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        (Meaning.PART, "gps_time GpsTime gpstime scalar_Return_Number numberofreturns x_t"),
        (Meaning.PART, "wavepacket_offset return_point_wave_location rot_0 column_12"),
        (Meaning.LABEL, "classification scalar_Label subclass keypoint UserData class_id"),
        (Meaning.IDENTIFIER, "scalar_instance segment ring laser_ring ring_index id ID_2 range_id"),
        (Meaning.IDENTIFIER, "object_id treeID treeIDs treeid stemid PointSourceId pointsourceid"),
        (Meaning.MEASUREMENT, "reflectivity Reflectance echo_amplitude range ambient signal"),
        (Meaning.MEASUREMENT, "extra_intensity near_ir ScanAngleRank"),
    ],
)
def test_a_name_decides_in_any_dtype_and_spelling(meaning, names, dtype):
    found = {name: meaning_of(name, np.empty(0, dtype)) for name in names.split()}
    assert found == dict.fromkeys(found, meaning)


@pytest.mark.parametrize(
    "name",
    [
        "centroid",
        "dist_to_centroid",
        "grid",
        "valid",
        "geoid",
        "width",
        "humidity",
        "bearing",
        "string",
        "orange",
        "filtered",
        "rotation",
        "columns",
        "signal_flags",
        "max_t",
        "höhe",
    ],
)
def test_a_name_that_only_looks_like_one_leaves_it_to_the_dtype(name):
    assert meaning_of(name, np.empty(0, "f4")) is Meaning.MEASUREMENT
    assert meaning_of(name, np.empty(0, "u2")) is Meaning.IDENTIFIER


def test_text_is_a_label_unless_it_is_part_of_a_whole():
    assert meaning_of("intensity", np.array(["high"])) is Meaning.LABEL
    assert meaning_of("column_4", np.array(["high"])) is Meaning.PART


def test_the_manual_prints_the_table():
    page = (Path(__file__).parents[2] / "docs" / "attributes.md").read_text(encoding="utf-8")
    rows = re.findall(r'^\| ([a-z ]+) \| `"(\w+)"` \| (.+) \|$', page, re.MULTILINE)
    printed = [(meaning, how, re.findall("`(.+?)`", names)) for meaning, how, names in rows]
    assert printed == [(m.value, m.reduction, names.split()) for m, names in NAMES.items()]


def test_a_name_is_found_in_either_case():
    cloud = vx.PointCloud([[0, 0, 0]], {"HeightAboveGround": [2], "a": [3], "Ab": [4], "aB": [5]})
    assert cloud["heightaboveground"] == [2] and cloud["A"] == [3] and "A" in cloud
    assert cloud["aB"] == [5] and "ab" not in cloud and 0 not in cloud
    with pytest.raises(KeyError, match="no attribute 'ab'"):
        cloud["ab"]
    del cloud["HEIGHTABOVEGROUND"]
    assert list(cloud.attributes) == ["a", "Ab", "aB"]


def test_a_cloud_pickled_by_a_newer_version_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("voxlens.cloud._cloud._PICKLE_VERSION", 2)
        future = pickle.dumps(vx.PointCloud([[0, 0, 0]]))
    with pytest.raises(ValueError, match=r"version 2; expected 1 or less\. Upgrade voxlens"):
        pickle.loads(future)
