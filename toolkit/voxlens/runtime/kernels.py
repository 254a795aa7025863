# Made by scripts/kernel_signatures.py from the headers in native/, which document each entry.
# ruff: noqa: E501
# fmt: off
# mypy: disable-error-code="empty-body, assignment"
"""The kernels' signatures, for `Call.run`, and their structs, enums and constants."""

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np


class Memory(Protocol):
    address: int
    dtype: np.dtype


NO_ROW = -1
MOST_READ_BYTES = 256
MOST_NEIGHBORS = 256
HISTOGRAM_LENGTH = 33
COLUMN_PADDING = 8
FINITE_ROLE = 1
USABLE_ROLE = 2
CANDIDATE_ROLE = 4
BARE_CELL = 1
DOUBTFUL_CELL = 2
OBJECT_CELL = 4
PIT_CELL = 8
ROOF_CELL = 16
NOISE_CELL = 32
GRID_MARGIN = 32
ABSENT = -1
SLAB_BYTES = 128
SLAB_ENTRIES = 24
TOO_MANY_PROBES = -1
MOST_MEAN_PROBES = 1000
MAP_LANES = 4
BLOCK_SIDE = 8
BLOCK_VOXELS = 512
MOST_WEIGHT = 255
FARTHEST_LOCAL = 262144
DEPTH_TILE = 8
PLANE_NEIGHBORS = 8
SURFEL_WORDS = 8
LAYER_BYTES = 64
CASE_BYTES = 16
MOST_MASKED_OFFSETS = 31
PRODUCT_COLUMNS = 16


class MemoryKind(IntEnum):
    DEVICE = 0
    SHARED = 1
    HOST = 2


class Listing(IntEnum):
    DISTANCES = 0
    FIRSTS = 1
    SQUARED_DISTANCES = 2
    SQUARED = 3
    BALL = 4


class HashKind(IntEnum):
    DEFAULT = 0
    OPEN3D = 1
    SPATIAL = 2


class Layout(IntEnum):
    LINEAR = 0
    SLAB = 1


class SlotState(IntEnum):
    EMPTY = 0
    OCCUPIED = 1
    TOMBSTONE = 2


class Metric(IntEnum):
    POINT = 0
    PLANE = 1
    GICP = 2


class Reduction(IntEnum):
    ADD = 0
    SUM = 1
    MEAN = 2
    MIN = 3
    MAX = 4
    MEAN_OF_INTEGERS = 5


class Splits(NamedTuple):
    starts: Memory | None
    clouds: int
    rows: int
    longest: int


class PointArray(NamedTuple):
    coordinates: Memory
    batch: Splits
    dims: int


class Forest(NamedTuple):
    memory: Memory | None
    type: np.dtype
    batch: Splits
    flat: bool


class Queries(NamedTuple):
    points: PointArray
    order: Memory | None
    own: bool


class Neighbors(NamedTuple):
    distances: Memory
    indices: Memory
    k: int
    splits: Memory | None
    listing: Listing


class Sampling(NamedTuple):
    samples: Splits
    firsts: Memory | None
    first: int
    pointnet: bool
    indices: Memory


class Descriptions(NamedTuple):
    normals: Memory | None
    eigenvalues: Memory | None
    linearity: Memory | None
    planarity: Memory | None
    sphericity: Memory | None
    anisotropy: Memory | None
    surface_variation: Memory | None
    verticality: Memory | None
    count: Memory | None
    mean_distance: Memory | None
    plane_normal: Memory | None


class Viewpoints(NamedTuple):
    points: Memory | None
    for_each_cloud: bool


class Histograms(NamedTuple):
    radius: float
    normals: Memory
    oriented: bool
    roots: bool
    out: Memory


class Isolation(NamedTuple):
    flags: Memory
    radii: Memory | None
    reaches: Memory | None


class Cylinders(NamedTuple):
    normals: Memory | None
    has_one_normal: bool
    normal_bound: float
    bound: float
    depth: float
    registration_error: float


class Changes(NamedTuple):
    distance: Memory
    uncertainty: Memory
    significant: Memory
    count_before: Memory
    count_after: Memory
    spread_before: Memory
    spread_after: Memory
    normals: Memory


class Columns(NamedTuple):
    values: Memory
    length: int


class Planes(NamedTuple):
    coefficients: Memory
    count: int
    tolerance: float


class PointLabels(NamedTuple):
    classes: Memory | None
    withheld: Memory | None
    return_numbers: Memory | None
    return_counts: Memory | None


class Pairs(NamedTuple):
    keys: Memory
    values: Memory


class GroundGrid(NamedTuple):
    rows: int
    columns: int
    heights: Memory
    places: Memory
    states: Memory


class GridAxis(NamedTuple):
    origin: float
    start: float
    low: float
    high: float


class GridFrame(NamedTuple):
    x: GridAxis
    y: GridAxis
    cell: float
    cell_height: float


class GroundRules(NamedTuple):
    slope: float
    tolerance: float
    metre: float


class Opening(NamedTuple):
    among: int
    upside_down: bool
    widest: int
    slope: float
    changed: int


class KeyFormat(NamedTuple):
    columns: int
    width: int
    hash: HashKind


class TableView(NamedTuple):
    format: KeyFormat
    layout: Layout
    buckets: Memory
    bucket_count: int
    keys: Memory


class SpareSlabs(NamedTuple):
    numbers: Memory | None
    count: int


class Lattice(NamedTuple):
    size: tuple[float, ...]
    origin: tuple[float, ...]


class KeyArray(NamedTuple):
    data: Memory
    count: int
    columns: int


class NeighborMap(NamedTuple):
    entries: Memory
    rows: int
    offsets: int
    row_stride: int
    offset_stride: int


class StoredMap(NamedTuple):
    table: TableView
    points: Memory
    counts: Memory
    most_points: int
    lattice: Lattice


class Arrivals(NamedTuple):
    points: PointArray
    inverse: Memory
    order: Memory | None
    starts: Memory | None
    rows: Memory
    voxels: int


class MapNormals(NamedTuple):
    vectors: Memory
    shapes: Memory
    known: Memory
    plane_normal: Memory | None


class Matches(NamedTuple):
    coordinates: Memory
    count: int
    length: int
    tolerance: float


class Motion(NamedTuple):
    rotation: tuple[float, ...]
    translation: tuple[float, ...]


class Twist(NamedTuple):
    rotation: tuple[float, ...]
    velocity: tuple[float, ...]


class Normals(NamedTuple):
    vectors: Memory | None
    shapes: Memory | None


class Partners(NamedTuple):
    moved: PointArray
    motion: Motion
    normals: Normals
    indices: Memory | None
    target: Memory
    target_normals: Normals
    indexed: bool
    plane_normal: Memory | None


class Tolerances(NamedTuple):
    bound: float
    loss_scale: float
    near: float
    off_plane: float
    cosine: float
    coincident: float
    chance: float
    both_on_surface: bool


class Source(NamedTuple):
    values: Memory
    count: int
    columns: int
    weights: Memory | None
    fan: int


class Destination(NamedTuple):
    values: Memory
    size: int
    replace: bool
    counts: Memory | None


class Groups(NamedTuple):
    order: Memory
    destinations: Memory | None
    starts: Memory
    count: int


class CellEdges(NamedTuple):
    x: Memory
    y: Memory
    resolution: float
    columns: int
    rows: int


class CellLattice(NamedTuple):
    west: float
    north: float
    resolution: float
    columns: int
    rows: int


class HeightGrid(NamedTuple):
    values: Memory
    columns: int
    rows: int


class Projection(NamedTuple):
    origin: tuple[float, ...]
    matrix: tuple[float, ...]


class Outline(NamedTuple):
    edges: Memory
    starts: Memory
    bands: int
    bottom: float
    top: float


class StoredVolume(NamedTuple):
    table: TableView
    voxels: Memory
    colors: Memory | None
    truncation: float
    anchor: tuple[int, ...]


class Camera(NamedTuple):
    position: tuple[float, ...]
    rotation: tuple[float, ...]
    intrinsics: tuple[float, ...]
    rows: int
    columns: int


class Update(NamedTuple):
    keys: Memory
    rows: Memory
    count: int
    number: int


class BlockList(NamedTuple):
    starts: Memory
    length: int
    anchor: tuple[int, ...]
    keys: Memory


class DepthImage(NamedTuple):
    values: Memory
    rows: int
    columns: int
    farthest: float
    scale: float


class Placement(NamedTuple):
    anchor: tuple[float, ...]
    scales: tuple[float, ...]


class PlaneScale(NamedTuple):
    cells: Memory
    points: Memory
    planes: Memory


class PooledSweep(NamedTuple):
    centroids: Memory
    counts: Memory
    colors: Memory | None
    count: int
    fine: PlaneScale
    middle: PlaneScale
    coarse: PlaneScale


class SurfelsByBlock(NamedTuple):
    surfels: Memory
    starts: Memory


class Rendering(NamedTuple):
    depths: Memory
    normals: Memory
    colors: Memory | None


class SurfaceBlocks(NamedTuple):
    rows: Memory
    count: int
    neighbors: Memory
    layers: Memory
    starts: Memory
    cases: Memory
    min_weight: int


class MeshArrays(NamedTuple):
    vertices: Memory
    faces: Memory
    normals: Memory
    colors: Memory | None


class Sites(NamedTuple):
    data: Memory
    count: int
    dims: int


class Window(NamedTuple):
    size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]


class Coverage(NamedTuple):
    slots: tuple[int, ...]
    output_shape: tuple[int, ...]
    outputs: Memory
    numbers: Memory
    firsts: Memory


class PairLists(NamedTuple):
    length: int
    counts: Memory
    inputs: Memory
    outputs: Memory | None
    places: Memory | None


class FloatRows(NamedTuple):
    data: Memory
    rows: int
    columns: int


PLANE_SUMS_LENGTH = 10


class PlaneSums(NamedTuple):
    points: float
    moments: np.ndarray

    @classmethod
    def from_row(cls, row: np.ndarray) -> "PlaneSums":
        return cls(float(row[0]), row[1:10])


PAIR_SUMS_LENGTH = 37


class PairSums(NamedTuple):
    hessian: np.ndarray
    negative_gradient: np.ndarray
    weight: float
    moments: np.ndarray

    @classmethod
    def from_row(cls, row: np.ndarray) -> "PairSums":
        return cls(row[0:21], row[21:27], float(row[27]), row[28:37])


AGREEMENT_SUMS_LENGTH = 118


class AgreementSums(NamedTuple):
    crossing: np.ndarray
    flat_crossing: np.ndarray
    weight: float
    moments: np.ndarray
    near: np.ndarray
    agreeing: np.ndarray
    far: np.ndarray
    agreeing_points: float
    pairs: float
    squared_distances: float

    @classmethod
    def from_row(cls, row: np.ndarray) -> "AgreementSums":
        return cls(row[0:21], row[21:42], float(row[42]), row[43:52], row[52:73], row[73:94], row[94:115], float(row[115]), float(row[116]), float(row[117]))


def describe_nearest(forest: Forest, points: PointArray, bound: float, k: int, toward: Viewpoints, out: Descriptions, /) -> None: ...
def describe_within(forest: Forest, points: PointArray, bound: float, toward: Viewpoints, out: Descriptions, /) -> None: ...
def measure_change(before: Forest, after: Forest, core: Queries, cylinders: Cylinders, out: Changes, /) -> None: ...
def usable_points(points: PointArray, roles: Memory, dims: int, out: Memory, /) -> None: ...
def group_finite(values: Memory, batch: Splits, clouds: Memory, /) -> None: ...
def flag_outliers(values: Memory, count: int, clouds: Memory, means: Memory, spreads: Memory, sizes: Memory, sigmas: float, flags: Memory, /) -> None: ...
def nth_neighbors(forest: Forest, points: PointArray, n: int, distances: Memory, rows: Memory, /) -> None: ...
def flag_isolated(forest: Forest, points: PointArray, radius: float, count: int, spacings: Memory, neighbors: Memory, out: Isolation, /) -> None: ...
def cluster(forest: Forest, points: PointArray, bound: float, min_points: int, labels: Memory, /) -> None: ...
def thin(forest: Forest, points: PointArray, bound: float, kept: Memory, /) -> int: ...
def feature_histograms(forest: Forest, points: PointArray, bound: float, job: Histograms, /) -> None: ...
def points_to_columns(points: PointArray, rows: Memory, count: int, origin: Memory, out: Columns, /) -> None: ...
def count_near_planes(points: Columns, planes: Planes, runs: int, counts: Memory, /) -> None: ...
def sum_near_planes(points: Columns, planes: Planes, runs: int, sums: Memory, /) -> None: ...
def flag_near_plane(points: Columns, count: int, planes: Planes, flags: Memory, /) -> None: ...
def fill_bytes(to: Memory, byte: int, bytes: int, /) -> None: ...
def fill(to: Memory, bits: int, count: int, /) -> None: ...
def iota(to: Memory, count: int, /) -> None: ...
def copy_bytes(to: Memory, source: Memory, bytes: int, /) -> None: ...
def transfer(to: Memory, source: Memory, bytes: int, /) -> None: ...
def copy_rows(to: Memory, to_rows: Memory | None, source: Memory | None, from_rows: Memory | None, count: int, row_bytes: int, fallback: Memory | None, /) -> None: ...
def copy_strided(to: Memory, to_strides: tuple[int, ...], source: Memory, from_strides: tuple[int, ...], shape: tuple[int, ...], item_bytes: int, /) -> None: ...
def convert(to: Memory, source: Memory, count: int, /) -> None: ...
def integer_range(values: Memory, count: int, /) -> tuple[int, int]: ...
def indices_within(indices: Memory | None, count: int, size: int, out: Memory, /) -> None: ...
def positions_of(mask: Memory, count: int, wanted: bool, positions: Memory, /) -> int: ...
def assign_roles(points: PointArray, labels: PointLabels, class_roles: Memory, roles: Memory, box: Memory, /) -> int: ...
def replace_role(roles: Memory, count: int, role: int, mask: Memory, /) -> None: ...
def rows_with_roles(roles: Memory, count: int, wanted: int, unwanted: int, rows: Memory, /) -> int: ...
def sort_pairs(count: int, bits: int, pairs: Pairs, spare: Pairs, /) -> bool: ...
def sort_pairs_portably(count: int, bits: int, pairs: Pairs, spare: Pairs, /) -> bool: ...
def sort_rows(rows: Memory, count: int, bound: int, /) -> None: ...
def number_clouds(batch: Splits, clouds: Memory, /) -> None: ...
def mend_splits(batch: Splits, starts: Memory, /) -> None: ...
def select_splits(batch: Splits, rows: Memory, count: int, starts: Memory, /) -> None: ...
def random_ranks(batch: Splits, seed: int, ranks: Memory, /) -> None: ...
def crop_candidates(points: PointArray, roles: Memory, rows: Memory | None, count: int, axis: int, low: float, high: float, kept: Memory, box: Memory, /) -> int: ...
def find_lowest_points(points: PointArray, roles: Memory, rows: Memory | None, count: int, frame: GridFrame, grid: GroundGrid, located: Memory, /) -> None: ...
def mark_low_noise(grid: GroundGrid, rules: GroundRules, /) -> None: ...
def open_grid(grid: GroundGrid, opening: Opening, radii: Memory, opened: Memory | None, /) -> None: ...
def label_fallen_cells(grid: GroundGrid, radii: Memory, among: int, limit: int, narrow: int, wide: int, /) -> None: ...
def count_cells(grid: GroundGrid, among: int, /) -> int: ...
def mark_halls(grid: GroundGrid, opened: Memory, rules: GroundRules, span: int, /) -> None: ...
def grow_ground(grid: GroundGrid, rules: GroundRules, /) -> None: ...
def remove_spikes(grid: GroundGrid, rules: GroundRules, /) -> None: ...
def judge_points(grid: GroundGrid, rules: GroundRules, located: Memory, rows: Memory | None, count: int, mask: Memory, /) -> None: ...
def find(table: TableView, size: int, keys: Memory, count: int, rows: Memory, found: Memory, /) -> None: ...
def claim(table: TableView, next_row: int, keys: Memory, count: int, rows: Memory, claimed: Memory | None, firsts: Memory, /) -> int: ...
def withdraw_claims(table: TableView, next_row: int, /) -> None: ...
def commit(table: TableView, next_row: int, free_rows: Memory, free_count: int, firsts: Memory, new_count: int, claimed: Memory | None, rows: Memory, count: int, inserted: Memory | None, /) -> None: ...
def number_distinct(format: KeyFormat, keys: Memory, count: int, most_distinct: int, numbers: Memory, firsts: Memory, /) -> int: ...
def place_in_slots(table: TableView, rows: Memory | None, count: int, new_keys: bool, /) -> int: ...
def place_in_slabs(table: TableView, spare: SpareSlabs, rows: Memory | None, count: int, new_keys: bool, /) -> int: ...
def remove_rows(table: TableView, spare: SpareSlabs, rows: Memory, count: int, /) -> int: ...
def keep_one_mention(rows: Memory | None, count: int, bound: int, last: bool, mask: Memory, /) -> None: ...
def hash_keys(format: KeyFormat, keys: Memory, count: int, mask: int, hashes: Memory, /) -> None: ...
def probe_lengths(table: TableView, keys: Memory, count: int, lengths: Memory, /) -> None: ...
def trace(table: TableView, key: Memory, steps: Memory, /) -> None: ...
def miss_lengths(table: TableView, lengths: Memory, /) -> None: ...
def slot_states(table: TableView, slots: int, states: Memory, /) -> None: ...
def join_voxels(map: StoredMap, arrivals: Arrivals, bound: float, new_counts: Memory, /) -> None: ...
def flag_far_voxels(map: StoredMap, rows: Memory, count: int, origin: tuple[float, ...], least: float, flags: Memory, /) -> None: ...
def count_map_points(map: StoredMap, rows: Memory, count: int, starts: Memory, /) -> int: ...
def list_map_points(map: StoredMap, rows: Memory, count: int, starts: Memory, points: Memory, /) -> None: ...
def nearest_in_map(map: StoredMap, queries: PointArray, bound: float, rings: int, points: Memory, ids: Memory, distances: Memory | None, /) -> None: ...
def normals_in_map(map: StoredMap, points: PointArray, ids: Memory, out: MapNormals, /) -> None: ...
def move_points(points: PointArray, motion: Motion, moved: Memory, /) -> None: ...
def flag_voxel_entries(points: PointArray, range: float, lattice: Lattice, flags: Memory, /) -> None: ...
def deskew_points(points: PointArray, twist: Twist, times: Memory, moved: Memory, /) -> None: ...
def classify_shapes(eigenvalues: Memory, count: int, planar: bool, widest: float, shapes: Memory, /) -> None: ...
def sum_pairs(partners: Partners, metric: Metric, scale: float, runs: int, sums: Memory, /) -> None: ...
def sum_agreement(partners: Partners, tolerances: Tolerances, runs: int, sums: Memory, /) -> None: ...
def match_histograms(queries: Memory, count: int, histograms: Memory, rows: int, best: Memory, /) -> None: ...
def propose_motions(matches: Matches, seed: int, count: int, motions: Memory, /) -> None: ...
def count_votes(matches: Matches, motions: Memory, count: int, votes: Memory, /) -> None: ...
def forest_bytes(forest: Forest, /) -> int: ...
def build_forest(forest: Forest, points: PointArray, /) -> None: ...
def forest_points(forest: Forest, points: Memory, /) -> None: ...
def forest_order(forest: Forest, order: Memory, /) -> None: ...
def spatial_order(points: PointArray, crowd: int, order: Memory, /) -> None: ...
def search(forest: Forest, queries: Queries, bound: float, out: Neighbors, /) -> None: ...
def count_neighbors(forest: Forest, queries: Queries, bound: float, most: int, counts: Memory, /) -> None: ...
def measure_lists(forest: Forest, queries: Queries, bound: float, most: int, most_in_all: int, splits: Memory, /) -> tuple[int, int]: ...
def triangles(forest: Forest, queries: Queries, bound: float, weights: Memory, indices: Memory, /) -> None: ...
def interpolation_weights(distances: Memory, indices: Memory, count: int, k: int, exponent: float, weights: Memory, /) -> None: ...
def blend_rows(values: Memory, columns: int, indices: Memory, weights: Memory, count: int, k: int, out: Memory, /) -> None: ...
def blend_channels(features: Memory, batches: int, channels: int, length: int, indices: Memory | None, weights: Memory, count: int, out: Memory, /) -> None: ...
def flatten_indices(indices: Memory | None, batches: int, per_batch: int, length: int, out: Memory, /) -> None: ...
def furthest_points(points: PointArray, job: Sampling, /) -> None: ...
def reduce_by_ranges(reduction: Reduction, out: Destination, index: Memory | None, low: int, high: int, source: Source, in_order: bool, /) -> None: ...
def group_by_index(index: Memory | None, count: int, size: int, pairs: Pairs, spare: Pairs, starts: Memory, /) -> tuple[int, bool]: ...
def group_by_counting(index: Memory | None, count: int, size: int, order: Memory, starts: Memory, /) -> bool: ...
def reduce_groups(reduction: Reduction, out: Destination, groups: Groups, source: Source, /) -> None: ...
def group_sizes(groups: Groups, size: int, counts: Memory, /) -> None: ...
def add_atomically(out: Destination, index: Memory | None, source: Source, /) -> bool: ...
def reduce_to_extremes(greatest: bool, out: Memory, size: int, index: Memory | None, source: Source, fill: int, /) -> None: ...
def reduce_to_mode(out: Destination, index: Memory | None, source: Source, /) -> None: ...
def add_few(out: Destination, index: Memory | None, source: Source, /) -> bool: ...
def add_few_floats(out: int, size: int, index: int, wide_index: bool, source: int, count: int, columns: int, /) -> bool: ...
def reduce_to_quantile(out: Destination, index: Memory | None, source: Source, share: int, whole: int, /) -> None: ...
def best_positions(index: Memory | None, source: Source, best: Memory, positions: Memory, /) -> None: ...
def deviations(index: Memory | None, source: Source, means: Memory, pairs: Memory, /) -> None: ...
def spreads(pairs: Memory, count: int, counts: Memory, columns: int, out: Memory, /) -> None: ...
def order_by_place(points: PointArray, by_height: bool, rows: Memory, count: int, /) -> None: ...
def split_places(points: PointArray, rows: Memory, count: int, origin_x: float, origin_y: float, places: Memory, z: Memory | None, /) -> None: ...
def subtract_levels(points: PointArray, rows: Memory | None, count: int, levels: Memory, upward: int, heights: Memory, /) -> None: ...
def missing_values(values: Memory, count: int, wanted: Memory | None, positions: Memory, /) -> int: ...
def number_cells(points: PointArray, edges: CellEdges, roles: Memory | None, values: Memory | None, value_type: np.dtype, numbers: Memory, /) -> None: ...
def mark_cells(numbers: Memory, count: int, marks: Memory, /) -> None: ...
def cell_centres(lattice: CellLattice, first: int, count: int, places: Memory, /) -> None: ...
def sample_cells(lattice: CellLattice, values: Memory, points: PointArray, slack: float, out: Memory, /) -> None: ...
def close_grid(grid: HeightGrid, side: int, out: Memory, /) -> None: ...
def close_pits(grid: HeightGrid, ceilings: Memory, reach: int, depth: float, out: Memory, /) -> None: ...
def list_holes(grid: HeightGrid, rims: bool, cells: Memory, /) -> int: ...
def scatter_cells(cells: Memory, count: int, columns: int, west: int, north: int, places: Memory, /) -> None: ...
def fill_notches(grid: HeightGrid, out: Memory, /) -> None: ...
def raise_heights(values: Memory, count: int, sign: int, least: float, /) -> None: ...
def prioritize_points(points: PointArray, projection: Projection, priorities: Memory, /) -> None: ...
def flag_in_outline(points: PointArray, projection: Projection, outline: Outline, flags: Memory, /) -> None: ...
def pixels_with_readings(depth: DepthImage, pixels: Memory, /) -> int: ...
def unproject_pixels(depth: DepthImage, camera: Camera, pixels: Memory, count: int, points: Memory, /) -> None: ...
def count_frame_blocks(depth: DepthImage, camera: Camera, truncation: float, inverse: Memory, starts: Memory, /) -> int: ...
def list_frame_blocks(inverse: Memory, camera: Camera, truncation: float, list: BlockList, /) -> int: ...
def fit_pixel_planes(inverse: Memory, camera: Camera, truncation: float, colors: Memory | None, planes: Memory, /) -> None: ...
def fuse_frame(volume: StoredVolume, update: Update, camera: Camera, planes: Memory, colored: bool, /) -> None: ...
def localize_sweep(points: PointArray, placement: Placement, sensor: tuple[float, ...], local: Memory, /) -> None: ...
def number_local_cells(local: Memory, count: int, side: float, cells: Memory, firsts: Memory, /) -> int: ...
def fit_cell_planes(points: Memory, count: int, neighbors: Memory, planes: Memory, /) -> None: ...
def make_surfels(sweep: PooledSweep, sensor: tuple[float, ...], surfels: Memory, /) -> None: ...
def count_surfel_blocks(surfels: Memory, count: int, truncation: float, starts: Memory, /) -> int: ...
def list_surfel_blocks(surfels: Memory, count: int, truncation: float, list: BlockList, by_block: SurfelsByBlock, /) -> int: ...
def fuse_surfels(volume: StoredVolume, update: Update, sweep: SurfelsByBlock, colored: bool, /) -> None: ...
def sample_distances(volume: StoredVolume, points: PointArray, scales: tuple[float, ...], anchors: Memory | None, voxel_size: float, distances: Memory, /) -> None: ...
def render_volume(volume: StoredVolume, blocks: int, camera: Camera, voxel_size: float, out: Rendering, /) -> None: ...
def find_surface_blocks(volume: StoredVolume, blocks: int, min_weight: int, rows: Memory, /) -> int: ...
def count_mesh(volume: StoredVolume, blocks: int, surface: SurfaceBlocks, /) -> tuple[int, int]: ...
def write_mesh(volume: StoredVolume, surface: SurfaceBlocks, voxel_sides: tuple[float, ...], out: MeshArrays, /) -> None: ...
def number_voxels(points: PointArray, lattice: Lattice, inverse: Memory, firsts: Memory, /) -> tuple[int, int]: ...
def check_key_range(points: PointArray, lattice: Lattice, /) -> None: ...
def voxel_keys(points: PointArray, rows: Memory | None, count: int, lattice: Lattice, keys: Memory, valid: Memory | None, /) -> None: ...
def voxel_centers(keys: Memory, lattice: Lattice, centers: PointArray, /) -> None: ...
def locate(table: TableView, points: PointArray, lattice: Lattice, voxels: Memory, /) -> None: ...
def adjacent_voxels(keys: KeyArray, offsets: KeyArray, dims: int, reach: int, found: NeighborMap, /) -> bool: ...
def centroid_distances(points: PointArray, inverse: Memory, centroids: Memory, distances: Memory, /) -> None: ...
def first_site_outside(sites: Sites, bounds: tuple[int, ...], /) -> int: ...
def number_sites(sites: Sites, numbers: Memory, firsts: Memory, /) -> int: ...
def submanifold_map(sites: Sites, window: Window, map: NeighborMap, /) -> bool: ...
def number_windows(sites: Sites, window: Window, coverage: Coverage, /) -> int: ...
def link_windows(sites: Sites, window: Window, coverage: Coverage, map: NeighborMap, reverse: NeighborMap, /) -> bool: ...
def reverse_map(map: NeighborMap, reverse: NeighborMap, /) -> bool: ...
def list_pairs(map: NeighborMap, inputs: int, lists: PairLists, /) -> None: ...
def sort_by_gaps(map: NeighborMap, sorted: NeighborMap, order: Memory, masks: Memory, /) -> None: ...
def convolve_rows(features: FloatRows, weight: Memory, bias: Memory | None, map: NeighborMap, out: FloatRows, /) -> None: ...
def sum_outer_products(features: FloatRows, grad: FloatRows, lists: PairLists, list_count: int, sums: Memory, /) -> None: ...
