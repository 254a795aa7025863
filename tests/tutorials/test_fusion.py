"""The last part of the tutorial on volumes, which takes frames of the reader's own."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "14-depth-frames-to-a-mesh.ipynb"
SOURCES = ["".join(cell["source"]) for cell in json.loads(NOTEBOOK.read_text())["cells"]]


@pytest.fixture
def names():
    """The tutorial's room, camera and tracker, without its sixty frames."""
    defined = {}
    for function in "cast", "frame_from", "reconstruct":
        (code,) = (source for source in SOURCES if f"def {function}(" in source)
        definitions = re.split(r"(?m)^(?:truth|VOXEL) = ", code)[0]
        exec(re.sub(r"(?m)^%.*", "", definitions), defined)
    return defined


def test_frames_in_files_are_tracked_from_the_first_camera(names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names.update(SHAPE=(480, 640), INTRINSICS=np.array([[585, 0, 320], [0, 585, 240], [0, 0, 1]]))
    truth = np.array([names["pose_at"](angle) for angle in (-0.8, -0.77, -0.74)])
    for number, pose in enumerate(truth):
        files = Path(f"depth/{number}.png"), Path(f"color/{number}.jpg")
        for file, image in zip(files, names["frame_from"](pose), strict=True):
            file.parent.mkdir(exist_ok=True)
            Image.fromarray(image).save(file)

    exec(re.search(r"(?s)```python\n(.*?)```", SOURCES[-1])[1], names)
    np.testing.assert_allclose(names["path"], np.linalg.inv(truth[0]) @ truth, atol=0.005)
    assert names["volume"].mesh().up == "-y"


def test_a_bare_wall_stops_the_tracker(names):
    frames = [(np.full(names["SHAPE"], 2000, np.uint16), None)] * 2
    with pytest.raises(ValueError, match="lost at frame 1"):
        names["reconstruct"](frames, names["INTRINSICS"], np.eye(4), 0.02)
