"""What users can store with voxlens: making one of each, and telling all that it holds."""

import pickle

import numpy as np

import voxlens as vx
from voxlens.cli import main

CRS = (
    'PROJCS["WGS 84 / UTM zone 12N",GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,'
    '298.257223563]],PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]],'
    'PROJECTION["Transverse_Mercator"],PARAMETER["latitude_of_origin",0],'
    'PARAMETER["central_meridian",-111],PARAMETER["scale_factor",0.9996],'
    'PARAMETER["false_easting",500000],PARAMETER["false_northing",0],UNIT["metre",1],'
    'AUTHORITY["EPSG","32612"]]'
)
# Heights in feet over a map in metres, and longitude and latitude.
FEET_UP, DEGREES = "EPSG:32612+8228", "EPSG:4326"
LAYOUTS = ("linear", "slab")


def survey(start, count=12, crs=CRS):
    """A few points a voxel of 1. Later ones add a voxel, and outvote the earlier labels."""
    i = np.arange(start, start + count)
    x = i % (3 if start == 0 else 4) + i % 7 / 8
    points = np.stack([500_000 + x, 4_900_000 + i % 5 / 8, i * 5 % 16 / 16], axis=1)
    points[5] = np.nan
    attributes = {
        "intensity": (i * 997).astype(np.uint16),
        "return_number": (1 + i // 5 % 3).astype(np.uint8),
        "number_of_returns": (3 + i // 7 % 2).astype(np.uint8),
        "classification": np.where(i < 7, 2, 6).astype(np.uint8),
        "withheld": i % 5 == 1,
        "gps_time": 3.1e8 + i * 100.25,
        "colors": (i[:, None] * [2001, 1303, 707] + 300).astype(np.uint16),
        "normals": np.float32([[0, 0, 1], [0.6, 0, 0.8], [0, 0.6, 0.8]])[i // 2 % 3],
        "reflectivity": (10 + i // 4 * 30).astype(np.uint16),
        "ring": (i // 4).astype(np.float32),
        "height": (i / 4).astype(np.float32),
        "stamp": 2**62 + i * 3,
        "serial": np.uint64(2**64 - 100) + (i // 5).astype(np.uint64),
        "label": np.where(i % 4 == 0, -1, i // 8).astype(np.int32),
        "species": np.where(i < 7, "oak", "Föhre"),
    }
    return vx.PointCloud(points, attributes, crs, metadata={"flown": "2024-05-01", "lines": [1, 2]})


def make(folder):
    def dump(name, thing):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing, protocol=4))

    for name, table in _tables():
        table.save(folder / f"{name}.npz")
        dump(name, table)
    dump("stats", table.stats())
    dump("trace", table.trace(table.items()[0][-1]))
    dump("memory", vx.MemoryStats(in_use=1, cached=20, peak=300))
    dump("device", vx.devices()[-1])

    cloud = survey(0)
    dump("cloud", cloud)
    dump("cloud-flat", vx.PointCloud(np.float32([[1, 2], [3, 4.5]])))
    finite = cloud[np.isfinite(cloud.points).all(axis=1)]
    for suffix in ("las", "laz", "ply", "pcd", "csv", "npz"):
        vx.write(folder / f"written.{suffix}", finite)
    write_parquet(folder / "written.npz", folder / "voxels.parquet")
    dump("cloud-from-las", vx.read(folder / "written.las"))

    chosen = {"stamp": "mean", "intensity": "sum", "height": "max", "species": "first"}
    options = {keep: {"keep": keep} for keep in ("centroid", "first", "lowest", "highest")}
    for name, keywords in (options | {"reduce": {"reduce": chosen, "origin": 0.5}}).items():
        accumulator = vx.VoxelAccumulator(1, **keywords)
        accumulator.add(cloud)
        dump(f"accumulator-{name}", accumulator)
    dump("accumulator-empty", vx.VoxelAccumulator((1, 2, 4), keep="lowest", device="host"))

    in_feet = survey(0, crs=FEET_UP)
    for name, thing in _on_a_cloud(finite):
        dump(name, thing)
    for name, thing in _on_a_cloud(in_feet[np.isfinite(in_feet.points).all(axis=1)]):
        if name in ("index", "grid", "voxel-map"):
            dump(f"{name}-z-in-feet", thing)
    for name, crs, size in ("z-in-feet", FEET_UP, 0.5), ("degrees", DEGREES, (1, 1, 2)):
        accumulator = vx.VoxelAccumulator(size)
        accumulator.add(survey(0, crs=crs))
        dump(f"accumulator-{name}", accumulator)

    for name, volume in volumes():
        volume.save(folder / f"{name}.npz")
        dump(name, volume)
        dump(name.replace("volume", "mesh"), volume.mesh())


def volumes():
    """One from a camera and with colours, one from a survey and without, and an empty one."""
    seen, surveyed, empty = (vx.TSDFVolume(1, 2, device="host") for _ in range(3))
    color = np.arange(48, dtype=np.uint8).reshape(4, 4, 3) * 5
    for depth in 4.2, 4.4:
        seen.add_depth(np.full((4, 4), depth), np.diag([4, 4, 1]), np.eye(4), color=color)
    cloud = survey(0, crs=FEET_UP)
    surveyed.add_points(vx.PointCloud(cloud.points, crs=cloud.crs), (500_000, 4_900_000, 90))
    return [("volume", seen), ("volume-z-in-feet", surveyed), ("volume-empty", empty)]


def _on_a_cloud(cloud):
    yield "index", vx.NeighborIndex(cloud, device="host")
    yield "index-of-two", vx.NeighborIndex(cloud, splits=[0, 4, len(cloud)], device="host")
    yield "grid", vx.voxelize(cloud, 0.5, origin=0.125, layout="slab", device="host")
    yield "grid-of-two", vx.voxelize(cloud, 1, splits=[0, 4, len(cloud)], device="host")
    world = vx.VoxelMap(1, 3, device="host")
    world.add(cloud)
    world.remove_far(cloud.points[0], 1.9)
    yield "voxel-map", world
    yield "voxel-map-empty", vx.VoxelMap(2)
    yield "raster", vx.rasterize(cloud, 0.5)
    yield "raster-of-counts", vx.rasterize(cloud, 1, reduce="count")
    target = np.random.default_rng(0).random((200, 3))
    yield "registration", vx.register(target - 0.01, target, max_distance=0.2)


def write_parquet(source, target):
    command = ["downsample", str(source), "-o", str(target), "--voxel-size", "1", "--overwrite"]
    assert main(command) == 0


def _tables():
    keys = np.arange(-12, 18).reshape(10, 3)
    for layout in LAYOUTS:
        options = {"layout": layout, "device": "host"}
        one = vx.HashMap(4, np.int32, 3, np.float32, 2, **options)
        one.insert(keys, keys[:, :2] / 4)
        two = vx.HashMap(12, np.int16, 3, [np.uint8, np.float64], [1, (2, 2)], **options)
        two.insert(keys, [keys[:, :1] + 100, np.arange(40.0).reshape(10, 2, 2)])
        odd = {"hash": "open3d", "max_load_factor": 0.9, "auto_rehash": False}
        plain = vx.HashSet(10, np.int64, 3, **options, **odd)
        plain.insert(keys << 40)
        for name, table in {"map": one, "map-of-two": two, "set": plain}.items():
            table.erase(table.items()[0][[1, 4, 5]])
            yield f"{name}-{layout}", table


def opened(path, device=None):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    if path.suffix == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_table(path)
    if path.name.startswith("written"):
        return vx.read(path)
    if path.name.startswith("volume"):
        return vx.TSDFVolume.load(path, device)
    return (vx.HashSet if path.name.startswith("set") else vx.HashMap).load(path, device)


def contents(thing):
    """As JSON can hold it. What can be asked or added to is also put to further use."""
    if isinstance(thing, vx.HashMap | vx.HashSet):
        return _table_contents(thing)
    if isinstance(thing, vx.VoxelAccumulator):
        before = _accumulated(thing)
        thing.add(survey(12, 16, thing.result().crs or CRS))
        return {"opened": before, "added to": _accumulated(thing)}
    if isinstance(thing, vx.NeighborIndex | vx.VoxelGrid | vx.VoxelMap):
        return contents(_answers(thing))
    if isinstance(thing, vx.TSDFVolume):
        held = {"voxel_size": thing.voxel_size, "truncation": thing.truncation}
        meshes = {f"mesh of weight {least}": thing.mesh(least) for least in (1, 2)}
        return contents(held | meshes | {"keys": thing.table.items()[0]})
    if isinstance(thing, vx.PointCloud):
        parts = {name: getattr(thing, name) for name in ("points", "attributes", "crs", "metadata")}
        return contents(parts | {"names": list(thing.attributes)})
    if isinstance(thing, vx.Device):
        return {
            "name": thing.name,
            "computes": vx.voxel_keys([[3, 5]], 2, device=thing)[0].tolist(),
        }
    if isinstance(thing, vx.HashStats | vx.MemoryStats | vx.Raster | vx.Registration | vx.Mesh):
        return contents(vars(thing))
    if isinstance(thing, vx.ProbeStep):
        return contents(thing._asdict())
    if isinstance(thing, np.ndarray | np.generic):
        return {"dtype": str(thing.dtype), "values": thing.tolist()}
    if isinstance(thing, dict):
        return {str(key): contents(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [contents(entry) for entry in thing]
    if hasattr(thing, "to_pydict"):
        return contents({"columns": thing.to_pydict(), "about": thing.schema.metadata})
    return thing if isinstance(thing, str | int | float | None) else repr(thing)


def _table_contents(table):
    options = ("layout", "hash", "max_load_factor", "auto_rehash")
    keys, values = table.items()
    held = {name: getattr(table, name) for name in options} | {
        "class": type(table).__name__,
        "capacity": table.capacity(),
        "keys": keys,
        "values": values,
        "rows": table.find(keys)[0],
    }
    add = table.activate if isinstance(table, vx.HashMap) else table.insert
    return contents(held | {"next rows": add(np.arange(100, 112).reshape(4, 3))[0]})


def _answers(thing):
    asked = survey(12).points[:4]
    splits = {"splits": [0, 1, 4]} if _is_a_batch(thing) else {}
    if isinstance(thing, vx.NeighborIndex):
        return {"size": len(thing), "knn": thing.knn(asked, 3, **splits)}
    if isinstance(thing, vx.VoxelGrid):
        names = "voxel_size", "origin", "inverse", "keys", "counts", "splits", "centroids"
        return {name: getattr(thing, name) for name in names} | {
            "layout": thing.table.layout,
            "located": thing.locate(asked, **splits),
            "nearest": thing.select("nearest"),
        }
    held = {name: getattr(thing, name) for name in ("voxel_size", "max_points", "points")}
    held |= {"nearest": thing.nearest(asked), "slots": thing.table.slot_states()}
    thing.add(survey(12, 16).points)
    return held | {"added to": thing.points}


def _is_a_batch(thing):
    return len(thing.splits) > 2 if isinstance(thing, vx.VoxelGrid) else "clouds" in repr(thing)


def _accumulated(accumulator):
    parts = {name: getattr(accumulator, name) for name in ("keys", "counts", "dropped")}
    return contents(parts | {"result": accumulator.result()})
