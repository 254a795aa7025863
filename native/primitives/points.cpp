#include "primitives/points.hpp"

#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"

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
      T low[3] = {kInfinity<T>, kInfinity<T>, kInfinity<T>};
      T high[3] = {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>};
      int32_t finite = 0;
      for (Index i = begin + team.lane(); i < end; i += AnyTeam::kSize) {
        const Point<T> p = points[members[i]];
        if (!p.finite()) continue;
        const T at[3] = {p.x, p.y, p.z};
        VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
          low[axis] = lesser(low[axis], at[axis]);
          high[axis] = greater(high[axis], at[axis]);
        }
        ++finite;
      }
      SharedBox<T>& box = boxes[segment];
      finite = team_sum(team, finite);
      if (team.lane() == 0) atomic_add(&box.finite_points, finite);
      VX_UNROLL for (int face = 0; face < 6; ++face) {
        const auto word = box.encode(team_max(team, face < 3 ? -low[face % 3] : high[face % 3]));
        if (team.lane() == 0 && word > atomic_load(&box.faces[face])) {
          atomic_max(&box.faces[face], word);
        }
      }
    }
  }
};

}  // namespace detail

template <class T>
void bounding_boxes(Executor& exec, Points<T> points, Indices members, Index count,
                    Segments segments, SharedBox<T>* boxes) {
  fill_bytes(exec, boxes, 0, segments.count * sizeof(SharedBox<T>));
  for_each_tile(exec, Tiling(exec, count), detail::WidenBoxes<T>{points, members, segments, boxes});
}

template void bounding_boxes(Executor&, Points<float>, Indices, Index, Segments, SharedBox<float>*);
template void bounding_boxes(Executor&, Points<double>, Indices, Index, Segments,
                             SharedBox<double>*);

}  // namespace vx
