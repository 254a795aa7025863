"""Real scans whose poses are known: Kinect frames of a kitchen, and sweeps of a street."""

import numpy as np
from PIL import Image

# The frames n and n + 30, and n and n + 60.
KITCHEN_PAIRS = [(n, n + gap) for n in range(0, 321, 20) for gap in (30, 60)]
_NO_READING = 0, 65535


def kitchen_image(find, number):
    """A frame's depths in millimetres, its intrinsics and its pose. `find` gives a file's path."""
    camera = np.loadtxt(find("kitchen/camera-intrinsics.txt"))
    depth = np.array(Image.open(find(f"kitchen/frame-{number:06}.depth.png")), np.uint16)
    return depth, camera, np.loadtxt(find(f"kitchen/frame-{number:06}.pose.txt"))


def kitchen_frame(find, number):
    """A frame's points, and its pose from the camera to the world."""
    depth, camera, pose = kitchen_image(find, number)
    rows, columns = np.nonzero(~np.isin(depth, _NO_READING))
    rays = np.column_stack([columns, rows, np.ones(len(rows))]) @ np.linalg.inv(camera).T
    return rays * depth[rows, columns, None] / 1000, pose


def kitchen_pair(find, first, second):
    """A source, a target, and the true transform."""
    (source, start), (target, end) = kitchen_frame(find, first), kitchen_frame(find, second)
    return source, target, np.linalg.inv(end) @ start


def kitti_sweep(find, number):
    return np.fromfile(find(f"kitti/{number:06}.bin"), np.float32).reshape(-1, 4)[:, :3].copy()
