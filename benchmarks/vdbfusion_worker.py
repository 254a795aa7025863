"""VDBFusion, for `volumes`. It runs in a Python of its own, which has no voxlens.

Its arguments are the voxel size, the truncation, and an .npz of each sweep's points and origin in
turn. It answers each line of JSON with a number:

    ["fuse", [sweep, ...]]        makes a new volume; the seconds that `integrate` took
    ["mesh", path, fill_holes]    saves that volume's mesh as an .npz; the seconds that it took
"""

import json
import sys
import time

import numpy as np
from vdbfusion import VDBVolume


def serve(voxel_size: float, truncation: float, path: str) -> None:
    with np.load(path) as file:
        arrays = [array.astype(np.float64) for array in file.values()]  # all that it takes
    sweeps = list(zip(arrays[::2], arrays[1::2], strict=True))
    for line in sys.stdin:
        match json.loads(line):
            case ["fuse", numbers]:
                volume = VDBVolume(voxel_size, truncation, space_carving=False)
                start = time.perf_counter()
                for number in numbers:
                    volume.integrate(*sweeps[number])
            case ["mesh", out, fill_holes]:
                start = time.perf_counter()
                vertices, faces = volume.extract_triangle_mesh(fill_holes)
                np.savez(out, vertices=vertices, faces=faces)
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
