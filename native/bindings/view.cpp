#include "view/view.hpp"

#include "bindings/bind.hpp"

namespace vx {

void bind_view(nb::module_& module) {
  VX_BIND(module, prioritize_points);
  VX_BIND(module, flag_in_outline);
}

}  // namespace vx
