"""Made-up land whose ground is known, for the tests of ground, rasters and tiles."""

import numpy as np

import voxlens as vx
from voxlens.cloud import metres_per_unit

FOOT = 0.3048


def elevation(x, y):
    return 200 + 0.1 * x + 4 * np.sin(x / 25) * np.cos(y / 30)


def village(rng, side=120, density=2):
    """Hills with a house and a wood. `truth` is 1 for the ground, and nothing has a class."""
    x, y = rng.uniform(0, side, (2, int(density * side**2)))
    z = elevation(x, y) + rng.normal(0, 0.03, len(x))
    roof = (abs(x - 40) < 12) & (abs(y - 40) < 8)
    leaves = (np.hypot(x - 85, y - 80) < 25) & (rng.random(len(x)) < 0.8)
    z[roof] = elevation(40, 40) + 7
    z[leaves] += rng.uniform(2, 25, leaves.sum())
    points = np.column_stack([x + 500_000, y + 4_900_000, z]).round(3)
    truth = ~(roof | leaves)
    attributes = {"truth": truth.astype(np.uint8), "serial": np.arange(len(x), dtype=np.int32)}
    return vx.PointCloud(points, attributes)


def lattice(columns, rows, spacing=1.0):
    """x and y of points at the centres of squares."""
    return (np.indices((columns, rows)).reshape(2, -1) + 0.5) * spacing


def classified(x, y, z, classes, **attributes):
    attributes["classification"] = np.broadcast_to(classes, np.shape(x)).astype(np.uint8)
    return vx.PointCloud(np.column_stack(np.broadcast_arrays(x, y, z)), attributes)


def wkt(code):
    import pyproj

    return pyproj.CRS(code).to_wkt()


def write_tiles(cloud, folder, across=3, suffix=".laz"):
    """Returns their paths."""
    low, extent = cloud.points[:, :2].min(axis=0), np.ptp(cloud.points[:, :2], axis=0)
    place = np.minimum((cloud.points[:, :2] - low) / extent * across, across - 1).astype(int)
    return write_parts(cloud, folder, place @ (across, 1), across**2, suffix)


def write_strips(cloud, folder, count, slope=1, suffix=".laz"):
    """Slanting strips, whose boxes overlap."""
    across = cloud["x"] + slope * cloud["y"]
    numbers = np.minimum((across - across.min()) / np.ptp(across) * count, count - 1).astype(int)
    return write_parts(cloud, folder, numbers, count, suffix)


def write_parts(cloud, folder, numbers, count, suffix=".laz"):
    """`numbers` has each point's file."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}{suffix}" for number in range(count)]
    for number, path in enumerate(paths):
        vx.write(path, cloud[numbers == number])
    return paths


def in_order(paths):
    """The tiles as one cloud, by its `serial`."""
    cloud = vx.concatenate(vx.read(path) for path in paths)
    return cloud[np.argsort(cloud["serial"])]


def isprs_samples(folder):
    """Each one's name, points, and the ground as labelled for Sithole and Vosselman."""
    for path in sorted(folder.glob("samp*-utm.pcd")):
        points, ground = (vx.read(p).points for p in (path, path.with_stem(f"{path.stem}-ground")))
        yield path.stem, points, np.isin(points.view("V12"), ground.view("V12"))[:, 0]


def kappa(found, truth):
    """Cohen's, in per cent."""
    chance = found.mean() * truth.mean() + (1 - found.mean()) * (1 - truth.mean())
    return 100 * ((found == truth).mean() - chance) / (1 - chance)


def with_birds_and_echoes(cloud, rng, count):
    """Adds birds 20 m over all that is within 5 m of them, and echoes 15 m under it.

    They are 6 m apart or more, so a small scan gets fewer. Also returns which of them are birds.
    """
    across, up = metres_per_unit(cloud)
    places, z = cloud.points[:, :2] * across, cloud.points[:, 2]
    rows = rng.choice(len(cloud), 2 * count, replace=False)
    rows = rows[vx.thin(places[rows], 6)]
    birds = np.arange(len(rows)) < len(rows) // 2
    planted = cloud[rows]
    for number, row in enumerate(rows):
        distances = np.linalg.norm(places - places[row], axis=1)
        around = z[distances <= max(5, np.partition(distances, 5)[5])]
        planted.points[number, 2] = (
            around.max() + 20 / up if birds[number] else around.min() - 15 / up
        )
    planted["classification"][:] = 1
    return vx.concatenate([cloud, planted]), birds
