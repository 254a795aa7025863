"""Global registration, odometry and planes: their speed and errors, beside the specialists."""

import functools
from collections.abc import Sequence

import kiss_matcher
import numpy as np
import open3d as o3d
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP
from scipy.spatial.transform import Rotation

import voxlens as vx
from benchmarks.harness import DATA, Peer, compare, report
from benchmarks.scans import kitchen_workload, street, street_workload
from tests import lidar
from tests.lidar import errors, moved, rigid
from tests.posed_scans import KITCHEN_PAIRS, kitchen_frame, kitchen_pair

Sweeps = Sequence[tuple[np.ndarray, np.ndarray | None]]
_STEPS = np.arange(60)
PATHS = {
    "sudden turns": (1.0, np.where(_STEPS // 15 % 2, 4.0, 0)),
    "bends": (1 + 0.4 * np.sin(_STEPS / 7), 3 * np.sin(_STEPS / 8)),
    "from rest": (np.minimum(_STEPS * 0.08, 1.2), np.clip(_STEPS - 20, 0, 8) * 0.6 * (_STEPS < 45)),
}


def open3d_cloud(points: np.ndarray) -> o3d.geometry.PointCloud:
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(float)))


def with_open3d(
    source: o3d.geometry.PointCloud, target: o3d.geometry.PointCloud, size: float
) -> np.ndarray:
    """The recipe and the settings of its tutorial, but with the ICP on the thinned clouds too."""
    pipelines, around = o3d.pipelines.registration, o3d.geometry.KDTreeSearchParamHybrid
    clouds, features = [each.voxel_down_sample(size) for each in (source, target)], []
    for cloud in clouds:
        cloud.estimate_normals(around(2 * size, 30))
        features.append(pipelines.compute_fpfh_feature(cloud, around(5 * size, 100)))
    rough = pipelines.registration_ransac_based_on_feature_matching(
        *clouds,
        *features,
        mutual_filter=True,
        max_correspondence_distance=1.5 * size,
        checkers=[
            pipelines.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            pipelines.CorrespondenceCheckerBasedOnDistance(1.5 * size),
        ],
        criteria=pipelines.RANSACConvergenceCriteria(100_000, 0.999),
    )
    to_plane = pipelines.TransformationEstimationPointToPlane()
    return pipelines.registration_icp(*clouds, size, rough.transformation, to_plane).transformation


def with_kiss_matcher(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    solution = kiss_matcher.KISSMatcher(0.3).estimate(source, target)
    return rigid(Rotation.from_matrix(solution.rotation).as_rotvec(), solution.translation)


def with_kiss_icp(sweeps: Sweeps, max_range: float = 100) -> np.ndarray:
    config = load_config(None)
    config.data.max_range, config.mapping.voxel_size = max_range, max_range / 100
    pipeline, poses = KissICP(config), []
    for points, times in sweeps:
        pipeline.register_frame(points, np.empty(0) if times is None else times)
        poses.append(pipeline.last_pose)
    return np.array(poses)


def with_odometry(sweeps: Sweeps, device: str | None, max_range: float = 100) -> np.ndarray:
    odometry = vx.Odometry(max_range, device=device)
    for points, times in sweeps:
        odometry.add(points, times)
    return odometry.poses


def is_within(found: np.ndarray, truth: np.ndarray, shift: float = 0.15, angle: float = 5) -> bool:
    return bool(np.less(errors(found, truth), (shift, angle)).all())


def same_pose(ours: vx.Registration, theirs: np.ndarray) -> bool:
    return ours.converged and is_within(ours.transform, theirs, angle=1)


def drift(poses: np.ndarray, truth: np.ndarray) -> float:
    """The greatest distance between two paths that start together."""
    return np.linalg.norm((poses - np.linalg.inv(truth[0]) @ truth)[:, :3, 3], axis=1).max()


def time_the_jobs(device: str | None) -> None:
    frames = kitchen_workload()
    clouds = [open3d_cloud(frame) for frame in frames]
    compare(
        "a kitchen pair without a guess",
        lambda: vx.register_global(*frames, voxel_size=0.05, device=device),
        {"Open3D": Peer(lambda: with_open3d(*clouds, 0.05), same_pose)},
    )
    turned = street_workload()
    compare(
        "two street sweeps without a guess",
        lambda: vx.register_global(*turned, voxel_size=0.3, device=device),
        {"KISS-Matcher": Peer(lambda: with_kiss_matcher(*turned), same_pose)},
        rounds=5,
    )
    sweeps = [(sweep, None) for sweep in street()]
    widened = [(sweep.astype(float), None) for sweep in street()]  # which KISS-ICP needs
    compare(
        "odometry over six sweeps",
        lambda: with_odometry(sweeps, device),
        {"KISS-ICP": Peer(lambda: with_kiss_icp(widened), lambda *both: drift(*both) < 0.08)},
        rounds=15,
    )

    road = functools.partial(open3d_cloud(street()[0]).segment_plane, 0.1, 3, 1000)
    counts = sorted(len(road()[1]) for _ in range(21))  # it gives another plane each time

    def as_many_points(ours: tuple, _: tuple) -> bool:
        count = np.count_nonzero(ours[1] == 0)
        report(
            "points on the road",
            f"{count} | Open3D {counts[0]} to {counts[-1]}, median {counts[10]}",
        )
        return count >= 0.99 * counts[10]

    compare(
        "the road of a sweep",
        lambda: vx.planes(street()[0], 0.1, device=device),
        {"Open3D": Peer(road, as_many_points)},
        rounds=15,
    )


def count_right_poses(device: str | None) -> None:
    rng, right = np.random.default_rng(0), []
    for pair in KITCHEN_PAIRS:
        source, target, truth = kitchen_pair(DATA.joinpath, *pair)
        turn = rigid(Rotation.from_quat(rng.normal(size=4)).as_rotvec())
        source = moved(source, turn)
        poses = [
            *(
                vx.register_global(source, target, voxel_size=size, device=device).transform
                for size in (0.05, None)
            ),
            with_open3d(open3d_cloud(source), open3d_cloud(target), 0.05),
        ]
        right.append([is_within(pose @ turn, truth) for pose in poses])
    sized, unsized, theirs = np.sum(right, axis=0)
    report(
        f"right of {len(right)} kitchen pairs",
        f"{sized}, or {unsized} by default | Open3D {theirs}",
    )


def measure_drift(device: str | None) -> None:
    def both(work: str, sweeps: Sweeps, truth: np.ndarray, max_range: float = 100) -> None:
        ours, theirs = with_odometry(sweeps, device, max_range), with_kiss_icp(sweeps, max_range)
        report(
            f"worst error, {work}",
            f"{drift(ours, truth):.3f} m | KISS-ICP {drift(theirs, truth):.3f} m",
        )

    for name, path in PATHS.items():
        rng, poses = np.random.default_rng(0), lidar.drive(*path)
        scene, ends = lidar.town(rng, poses), poses[1:]
        both(name, [(lidar.scan(rng, scene, end)[0], None) for end in ends], ends)
        skewed = [lidar.scan(rng, scene, b, start=a) for a, b in zip(poses, ends, strict=False)]
        both(f"{name}, skewed", skewed, ends)
    frames, truth = zip(*(kitchen_frame(DATA.joinpath, n) for n in range(0, 400, 10)), strict=True)
    both("the kitchen", [(frame, None) for frame in frames], np.array(truth), max_range=5)


def run(device: str | None) -> None:
    o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
    time_the_jobs(device)
    count_right_poses(device)
    measure_drift(device)
