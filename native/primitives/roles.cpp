#include "primitives/roles.hpp"

#include "primitives/arrays.hpp"
#include "primitives/compact.hpp"
#include "primitives/lane_box.hpp"

namespace vx {
namespace detail {

template <class T>
struct RoleSummary {
  SharedBox<T> box;
  uint32_t present[8];  // a flag for each role
};

template <class T>
struct AssignRoles {
  Points<T> points;
  PointLabels labels;
  const uint8_t* class_roles;
  uint8_t* roles;
  RoleSummary<T>* summary;

  VX_DEVICE int32_t of_finite_point(Index i) const {
    int32_t role = class_roles[labels.classes ? labels.classes[i] : 0];
    if (labels.return_numbers) {
      // Return numbers start at 1, so 0 means that the scanner gave none.
      const uint8_t number = labels.return_numbers[i];
      role &= ~(kCandidateRole * ((number != 0) & (number < labels.return_counts[i])));
    }
    return kFiniteRole | (labels.withheld && labels.withheld[i] ? 0 : role);
  }

  template <class AnyTeam>
  VX_DEVICE void operator()(AnyTeam team, Index, Index begin, Index end) const {
    LaneBox<T> box;
    int32_t present = 0;
    for (Index i = begin + team.lane(); i < end; i += AnyTeam::kSize) {
      const Point<T> p = points[i];
      const int32_t role = p.finite() ? of_finite_point(i) : 0;
      roles[i] = static_cast<uint8_t>(role);
      present |= role;
      if (role & kUsableRole) box.add(p);
    }
    box.merge_into(team, summary->box);
    for (int bit = 0; bit < 8; ++bit) {
      uint32_t* const flag = summary->present + bit;
      if (team.ballot(present >> bit & 1) && team.lane() == 0 && !atomic_load(flag)) {
        atomic_store(flag, 1);
      }
    }
  }
};

template <class T>
int summarise_roles(Executor& exec, PointArray points, PointLabels labels,
                    const uint8_t* class_roles, uint8_t* roles, T* box) {
  const Scratch<RoleSummary<T>> memory(exec, 1);
  RoleSummary<T>* const summary = memory.get();
  fill_bytes(exec, summary, 0, sizeof *summary);
  for_each_tile(exec, Tiling(exec, points.batch.rows),
                AssignRoles<T>{points.as<T>(), labels, class_roles, roles, summary});
  const Scratch<int32_t> present_memory(exec, 1);
  int32_t* const present = present_memory.get();
  for_each(
      exec, 1, VX_KERNEL(Index) {
        for (int axis = 0; axis < 3; ++axis) {
          box[axis] = summary->box.low(axis);
          box[3 + axis] = summary->box.high(axis);
        }
        *present = 0;
        for (int bit = 0; bit < 8; ++bit) *present |= summary->present[bit] << bit;
      });
  return exec.read(present);
}

}  // namespace detail

int assign_roles(Executor& exec, PointArray points, PointLabels labels, const uint8_t* class_roles,
                 uint8_t* roles, void* box) {
  return with_real(points.coordinates.type, [&]<class T>(T) {
    return detail::summarise_roles(exec, points, labels, class_roles, roles, static_cast<T*>(box));
  });
}

void replace_role(Executor& exec, uint8_t* roles, Index count, int role, const uint8_t* mask) {
  for_each(
      exec, count, VX_KERNEL(Index i) {
        const bool has = (mask[i] != 0) & ((roles[i] & kUsableRole) != 0);
        roles[i] = static_cast<uint8_t>((roles[i] & ~role) | (has ? role : 0));
      });
}

Index rows_with_roles(Executor& exec, const uint8_t* roles, Index count, int wanted, int unwanted,
                      Row* rows) {
  return compact(
      exec, count, rows,
      VX_KERNEL(Index i)->bool { return (roles[i] & (wanted | unwanted)) == wanted; });
}

}  // namespace vx
