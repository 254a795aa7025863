// The Delaunay triangle around one query, with exact signs: right on lattices, copies and lines.
//
// It takes any triangle around the query. While a point lies in the circumcircle, that point takes
// the place of the one corner that leaves the query inside. This is the simplex method on the
// points lifted to a paraboloid: the height over the query falls with each swap, so it ends.
#pragma once

#include "neighbors/predicates.hpp"
#include "neighbors/traverse.hpp"

namespace vx {

template <class T>
struct Corner {
  Planar<T> at;
  Row index;

  VX_FN static Corner of(const Site<T>& site) { return {{site.x, site.y}, Row(site.index)}; }
};

// A visitor of the traversal for a single query. It has stages, so that a kernel holds one walk.
template <class T>
class ExactTriangle {
 public:
  Corner<T> corners[3];  // anticlockwise

  VX_DEVICE ExactTriangle(Planar<T> query, T bound) : query_(query), bound_(bound) {}

  // Whether there is a triangle. `hints` are places among the tree's sites to begin with, or -1.
  VX_DEVICE bool find(const Tree<T>& tree, const Row* hints) {
    int32_t home = hints[0] / kFanOut;
    Walk<T, 1, Solo> walk{{}, tree, home};
    const T at[3] = {query_.x, query_.y, 0};
    VX_UNROLL for (int axis = 0; axis < 3; ++axis) {
      walk.packet.at[axis] = walk.packet.low[axis] = walk.packet.high[axis] = at[axis];
    }
    for (int walks = 0; walks < kMostWalks; ++walks) {
      if (stage_ == Stage::kEnclosing) {
        VX_KEEP_LOOP for (int i = 0; i < 3; ++i) {
          if (hints[i] >= 0) consider(Corner<T>::of(tree.sites[hints[i]]));
        }
      }
      changed_ = false;
      walk.visit(*this);
      if (stage_ == Stage::kSwapping) {
        if (!changed_) break;
      } else if (stage_ == Stage::kEnclosing || !next_stage()) {
        return false;
      }
    }
    return true;
  }

  VX_DEVICE T reach() const { return stage_ == Stage::kOnALine ? -1 : reach_; }

  VX_DEVICE bool wants(const Packet<T, 1>& packet, const Node<T>& node, int child) const {
    const Planar<T> low = low_of(node, child), high = high_of(node, child);
    if (low == high || packet.best_case(node, child).distance.first() > reach()) return false;
    if (stage_ == Stage::kSwapping) return !circle_.surely_misses(low, high);
    return stage_ != Stage::kEnclosing || !is_within_wedge(low, high);
  }

  // A child that holds only copies of one point stands for the first of them.
  VX_DEVICE void pass(const Packet<T, 1>&, const Node<T>& node, int child) {
    const Planar<T> low = low_of(node, child);
    if (low == high_of(node, child)) consider({low, node.least_index[child]});
  }

  VX_DEVICE void take(const Packet<T, 1>&, const Site<T>* sites) {
    VX_KEEP_LOOP for (int i = 0; i < kFanOut; ++i) {
      const Corner<T> point = Corner<T>::of(sites[i]);
      if (stage_ != Stage::kSwapping || !circle_.surely_misses(point.at)) consider(point);
    }
  }

 private:
  // A guard, for coordinates so unlike in size that the predicates round.
  static constexpr int kMostWalks = 1000;

  // A query that is found to lie on a line through two points is moved by an infinitesimal step
  // towards its nearest other point, and by a far smaller one towards the nearest off that line.
  // It is then on no line, and inside the hull if it was on it. The order of the rows has no say.
  enum class Stage { kEnclosing, kSwapping, kOnALine, kFirstStep, kSecondStep };

  VX_DEVICE static Planar<T> low_of(const Node<T>& node, int child) {
    return {node.low[0][child], node.low[1][child]};
  }
  VX_DEVICE static Planar<T> high_of(const Node<T>& node, int child) {
    return {node.high[0][child], node.high[1][child]};
  }

  // False if a step was sought and there is none, as when all the points lie on one line.
  VX_DEVICE bool next_stage() {
    if (stage_ != Stage::kOnALine && !changed_) return false;
    if (is_moved_) return false;
    is_moved_ = stage_ == Stage::kSecondStep;
    stage_ = is_moved_                   ? Stage::kEnclosing
             : stage_ == Stage::kOnALine ? Stage::kFirstStep
                                         : Stage::kSecondStep;
    reach_ = bound_;
    has_wedge_ = false;
    return true;
  }

  VX_RARE void consider(Corner<T> point) {
    const T distance = (point.at - query_).squared();
    if (!(distance <= reach())) return;
    if (stage_ == Stage::kEnclosing) return widen_wedge(point);
    if (stage_ == Stage::kSwapping) return swap_in(point);
    const bool first = stage_ == Stage::kFirstStep;
    Planar<T>& towards = towards_[first ? 0 : 1];
    if (changed_ && distance == reach_ && !point.at.before(towards)) return;
    if (first ? point.at == query_ : orientation(query_, towards_[0], point.at) == 0) return;
    towards = point.at;
    reach_ = distance;
    changed_ = true;
  }

  // The orientation of two different points and the query.
  VX_RARE int turn(Planar<T> a, Planar<T> b) {
    int sign = orientation(a, b, query_);
    VX_KEEP_LOOP for (int i = 0; i < 2 && sign == 0 && is_moved_; ++i) {
      sign = orientation(a, b, towards_[i]);
    }
    if (sign == 0) stage_ = Stage::kOnALine;
    return sign;
  }

  // Seen from the query, the points so far lie anticlockwise from corner 0 up to corner 1. A point
  // that is opposite that wedge closes a triangle.
  VX_DEVICE void widen_wedge(Corner<T> point) {
    if (!has_wedge_) corners[0] = corners[1] = point;
    has_wedge_ = true;
    if (point.at == corners[0].at || point.at == corners[1].at) return;
    const int from_first = turn(corners[0].at, point.at), to_last = turn(point.at, corners[1].at);
    if (from_first < 0 && to_last < 0) {
      stage_ = Stage::kSwapping;
      set_corner(2, point);
    } else if (from_first < 0) {
      corners[0] = point;
    } else if (to_last < 0) {
      corners[1] = point;
    }
  }

  VX_DEVICE bool is_within_wedge(Planar<T> low, Planar<T> high) const {
    const Planar<T> from = low - query_, to = high - query_;
    const auto is_left_of = [&](Planar<T> ray) {
      const Cross<T> least(ray, {ray.y > 0 ? to.x : from.x, ray.x > 0 ? from.y : to.y});
      return least.value > least.error();
    };
    return has_wedge_ && is_left_of(corners[0].at - query_) && is_left_of(query_ - corners[1].at);
  }

  VX_DEVICE void swap_in(Corner<T> point) {
    for (Corner<T>& corner : corners) {
      if (corner.at == point.at) return void(corner.index = lesser(corner.index, point.index));
    }
    if (!circle_.surely_holds(point.at) &&
        (circle_.surely_misses(point.at) ||
         !exactly_in_circle(corners[0].at, corners[1].at, corners[2].at, point.at))) {
      return;
    }
    int turns[3];
    VX_KEEP_LOOP for (int i = 0; i < 3; ++i) turns[i] = turn(point.at, corners[i].at);
    if (stage_ == Stage::kOnALine) return;
    for (int i = 0; i < 3; ++i) {
      if (turns[(i + 1) % 3] > 0 && turns[(i + 2) % 3] < 0) return set_corner(i, point);
    }
  }

  VX_DEVICE void set_corner(int number, Corner<T> point) {
    corners[number] = point;
    circle_ = {corners[0].at, corners[1].at, corners[2].at};
    reach_ = lesser(bound_, circle_.squared_width());
    changed_ = true;
  }

  Planar<T> query_, towards_[2] = {};
  T bound_, reach_ = bound_;
  Circumcircle<T> circle_ = {};
  Stage stage_ = Stage::kEnclosing;
  bool has_wedge_ = false, is_moved_ = false, changed_ = false;
};

}  // namespace vx
