#include "primitives/points.hpp"

#include "primitives/arrays.hpp"
#include "primitives/lane_box.hpp"

namespace vx {
namespace detail {

template <class T>
struct WidenBoxes {
  Points<T> points;
  Indices members;
  Segments segments;
  SharedBox<T>* boxes;

  template <class AnyTeam>
  VX_DEVICE void operator()(AnyTeam team, Index, Index begin, Index tile_end) const {
    for (Index end; begin < tile_end; begin = end) {
      const Index segment = segments.of(begin);
      end = segments.of(tile_end - 1) == segment ? tile_end
                                                 : partition_point(begin, tile_end, [&](Index i) {
                                                     return segments.of(i) == segment;
                                                   });
      LaneBox<T> box;
      // One load at a time leaves a GPU's memory idle.
      constexpr int kInFlight = AnyTeam::kSize > 1 ? 4 : 1;
      for (Index i = begin + team.lane(); i < end; i += kInFlight * AnyTeam::kSize) {
        Point<T> next[kInFlight];
        VX_UNROLL for (int j = 0; j < kInFlight; ++j) {
          next[j] = points[members[lesser(i + j * AnyTeam::kSize, end - 1)]];
        }
        VX_UNROLL for (int j = 0; j < kInFlight; ++j) {
          if (i + j * AnyTeam::kSize < end && next[j].finite()) box.add(next[j]);
        }
      }
      box.merge_into(team, boxes[segment]);
    }
  }
};

}  // namespace detail

template <class T>
void bounding_boxes(Executor& exec, Points<T> points, Indices members, Index count,
                    Segments segments, SharedBox<T>* boxes) {
  fill_bytes(exec, boxes, 0, segments.count * sizeof(SharedBox<T>));
  // A GPU's team takes its tile's segments one after another, so short ones need short tiles.
  const Tiling tiling(exec, count, count / greater(segments.count, 1) < 1024 ? 4 : 32);
  for_each_tile(exec, tiling, detail::WidenBoxes<T>{points, members, segments, boxes});
}

template void bounding_boxes(Executor&, Points<float>, Indices, Index, Segments, SharedBox<float>*);
template void bounding_boxes(Executor&, Points<double>, Indices, Index, Segments,
                             SharedBox<double>*);

}  // namespace vx
