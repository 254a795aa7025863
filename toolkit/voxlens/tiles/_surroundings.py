"""A tile that borrows from its survey only the points that one job needs."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from voxlens.cloud import Bounds, PointCloud, Role, is_finite, z_scale
from voxlens.jobs import Job, Reach
from voxlens.neighbors import NeighborIndex, knn
from voxlens.tiles._boxes import OUTWARD, boxes_around, contains, gaps, meeting, union
from voxlens.tiles._footprint import Footprint
from voxlens.tiles._parts import Part, among
from voxlens.tiles._roles import has_role
from voxlens.tiles._survey import Survey

# On even ground this is seven times the distance to the k-th neighbour, which leaves room for
# vegetation and for sparser patches.
_SIDES_IN_A_NEIGHBORHOOD = 4
_ROUNDING = 1 + 1e-6  # a search in float32 may take a point this much further off for as near


class BufferedTile:
    """The `Surroundings` that a job gets on a tile. That protocol describes the methods.

    Args:
        whole: the tile as it was read. `own` is the same rows, as the survey selects them.
        is_buffer_fixed: the user chose the buffer, so `borrow` takes exactly that.
        revise: applies the earlier passes' decisions to each part that is borrowed.

    Attributes:
        looked_beyond_buffer: whether a tile anywhere in the survey could change the result.
    """

    def __init__(
        self,
        survey: Survey,
        number: int,
        whole: PointCloud,
        own: Part,
        job: Job,
        *,
        buffer: float,
        is_buffer_fixed: bool,
        revise: Callable[[Part], Part],
        device: str | None,
    ) -> None:
        self._survey, self._number, self._whole, self._own = survey, number, whole, own
        self._job, self._revise, self._device = job, revise, device
        self.buffer, self._is_buffer_fixed = buffer, is_buffer_fixed
        self.looked_beyond_buffer = False
        self._borrowed = own.take(slice(0))
        self._all, self.own = among(own, number, self._borrowed)
        self._cloud: PointCloud | None = None
        self._footprints: dict[float, Footprint] = {}

    def cloud(self) -> PointCloud:
        if self._cloud is None:
            attributes = {name: self._all.cloud[name] for name in self._job.reads}
            scans = self._whole.attributes.get("scan")
            if scans is not None and scans.dtype.kind in "iu" and scans.ndim == 1:
                # Borrowed points are of no scan, since their files' numbers mean other scanners.
                attributes["scan"] = np.full(len(self._all.ids), -1)
                attributes["scan"][self.own] = scans
            points, crs = self._points_taking_part(), self._whole.crs
            self._cloud = PointCloud(points, attributes, crs, metadata=self._whole.metadata)
        return self._cloud

    def has(self, role: Role) -> np.ndarray:
        return has_role(self._all.cloud, role)

    def neighborhood_size(self, k: int) -> float:
        if not (points := has_role(self._own.cloud, self._job.takes).sum()):
            return 0.0
        area = Bounds(*self._survey.boxes[self._number]).area
        return _SIDES_IN_A_NEIGHBORHOOD * math.sqrt(k * area / points)

    def borrow(self, reach: Reach) -> None:
        if self._is_buffer_fixed:
            return self.borrow_buffer(self.buffer)
        if reach.distance:
            self.borrow_buffer(reach.distance)
        if reach.neighbors:
            self.borrow_neighborhoods(reach.neighbors)

    def borrow_buffer(self, distance: float, role: Role | None = None) -> None:
        # A job on a grid reaches the corners of a square around each point.
        footprint = self._footprint(math.sqrt(2) * distance)
        parts = self._survey.points_around(self._number, distance, footprint)
        self._add(
            [
                footprint.near(part) if footprint.is_worth_testing(len(part.ids)) else part
                for part in self._new_points(parts, role)
            ]
        )

    def points_of(self, other: Survey) -> Iterator[Part]:
        """Another survey's points within the buffer that take part. Some may come twice."""
        footprint = self._footprint(self.buffer)
        for box in self._survey.boxes_around(self._number, self.buffer):
            for part in other.points_in(box, footprint=footprint):
                takes_part = has_role(part.cloud, self._job.takes)
                if takes_part.any():
                    yield footprint.near(part if takes_part.all() else part.take(takes_part))

    def borrow_neighborhoods(self, k: int) -> None:
        """A narrow buffer holds nearly all of them. The rest are searched for one by one."""
        if len(self._survey.tiles) == 1:
            self.looked_beyond_buffer = True  # which spares finding out
            return
        distance = min(self.neighborhood_size(k), self.buffer)
        self.borrow_buffer(distance)
        index = NeighborIndex(self._searched(self.cloud().points, 3), device=self._device)
        points = self.cloud().points[self.own]
        is_far = (index.count(points, distance, limit=k) < k) & is_finite(points)
        if is_far.any():
            self._borrow_nearest(index, points[is_far], k)

    def borrow_nearest(self, queries: np.ndarray, k: int) -> np.ndarray:
        searched = self._searched(self.cloud().points, queries.shape[1])
        return self._borrow_nearest(NeighborIndex(searched, device=self._device), queries, k)

    def borrow_within(self, places: np.ndarray, radii: np.ndarray) -> None:
        survey, circles, parts = self._survey, boxes_around(places, radii), []
        self._note_search(circles)
        for other in [None, *meeting(survey.boxes, union(circles)).tolist()]:
            asking, candidates = self._candidates(other, places, radii)
            for part in candidates:
                radius = float(radii[asking].max())
                nearest = knn(
                    places[asking], part.cloud.points[:, :2], 1, radius=radius, device=self._device
                )[1]
                parts.append(part.take(nearest[:, 0] >= 0))
        self._add(parts)

    def _borrow_nearest(self, index: NeighborIndex, queries: np.ndarray, k: int) -> np.ndarray:
        """Goes through the other tiles, nearest first, while they may hold a nearer point."""
        distances, rows = index.knn(queries, k)
        ids, parts = _ids_of(self._all, rows), []
        tile_gaps = gaps(union(boxes_around(queries, 0)), self._survey.boxes)
        for other in [None, *np.argsort(tile_gaps).tolist()]:
            if other is not None and not tile_gaps[other] <= distances[:, -1].max() * _ROUNDING:
                break
            asking, candidates = self._candidates(other, queries, distances[:, -1])
            for part in candidates:
                searched = self._searched(part.cloud.points, queries.shape[1])
                found, rows = knn(searched, queries[asking], k, device=self._device)
                both = np.hstack([distances[asking], found])
                both_ids = np.hstack([ids[asking], _ids_of(part, rows)])
                best = np.lexsort((both_ids, both))[:, :k]  # ties go to the earlier point
                distances[asking] = np.take_along_axis(both, best, axis=1)
                ids[asking] = np.take_along_axis(both_ids, best, axis=1)
                # All that tie are kept, since the job's own search breaks ties more finely.
                is_near = (rows >= 0) & (found <= distances[asking, -1:])
                parts.append(part.take(np.unique(rows[is_near])))
        self._note_search(boxes_around(queries, distances[:, -1]))
        self._add(parts)
        return np.where(ids >= 0, np.searchsorted(self._all.ids, ids), -1)

    def _candidates(
        self, other: int | None, places: np.ndarray, radii: np.ndarray
    ) -> tuple[np.ndarray, Iterable[Part]]:
        """The places whose radius reaches another tile, and its new points around them.

        None stands for the strays of all tiles.
        """
        survey, radii = self._survey, radii.astype(np.float64) * _ROUNDING
        if other is None:
            strays = survey.strays.take(survey.strays.tiles != self._number)
            box = union(boxes_around(places, radii))
            near = strays.take(box.holds(strays.cloud.points))
            return np.ones(len(places), bool), self._new_points([near])

        # A bird's sphere is wide, but only a small circle of it reaches down to the tile.
        rises = np.zeros(len(places))
        if places.shape[1] == 3:
            z = places[:, 2].astype(np.float64)
            rises = abs(z - z.clip(*survey.z_ranges[other]))
            rises *= z_scale(self._whole)
        asking = np.hypot(gaps(boxes_around(places, 0), survey.boxes[other]), rises) <= radii
        if other == self._number or not asking.any():
            return asking, []
        circles = boxes_around(places[asking], np.sqrt(radii[asking] ** 2 - rises[asking] ** 2))
        return asking, self._new_points(survey.tile_points_in(other, union(circles)))

    def _new_points(self, parts: Iterable[Part], role: Role | None = None) -> Iterator[Part]:
        """Their points that take part in the job, or have `role`, and are not yet borrowed."""
        for part in parts:
            if len(part.ids):
                part = self._revise(part)
                wanted = has_role(part.cloud, role or self._job.takes)
                wanted &= ~_is_in(part.ids, self._borrowed.ids)
                if wanted.any():
                    yield part if wanted.all() else part.take(wanted)

    def _footprint(self, distance: float) -> Footprint:
        if distance not in self._footprints:
            self._footprints[distance] = Footprint(self._own.cloud.points, distance, self._device)
        return self._footprints[distance]

    def _add(self, parts: list[Part]) -> None:
        if any(len(part.ids) for part in parts):
            self._borrowed = Part.joined([self._borrowed, *parts]).in_order()
            self._all, self.own = among(self._own, self._number, self._borrowed)
            self._cloud = None

    def _note_search(self, searched: np.ndarray) -> None:
        buffered = self._survey.boxes[self._number] + self.buffer * OUTWARD
        if not contains(buffered, searched).all():
            self.looked_beyond_buffer = True

    def _points_taking_part(self) -> np.ndarray:
        points, takes_part = self._all.cloud.points, self.has(self._job.takes)
        return points if takes_part.all() else np.where(takes_part[:, None], points, np.nan)

    def _searched(self, points: np.ndarray, dims: int) -> PointCloud:
        """With the CRS, so that a search converts the unit of z."""
        return PointCloud(points[:, :dims], crs=self._whole.crs)


def _ids_of(part: Part, rows: np.ndarray) -> np.ndarray:
    """Keeps the -1 that pads a search's results."""
    return np.where(rows >= 0, part.ids[rows], -1)


def _is_in(ids: np.ndarray, sorted_ids: np.ndarray) -> np.ndarray:
    if not len(sorted_ids):
        return np.zeros(len(ids), bool)
    return sorted_ids.take(np.searchsorted(sorted_ids, ids), mode="clip") == ids
