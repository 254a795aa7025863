#include "bindings/bind.hpp"

namespace vx {

void bind_survey([[maybe_unused]] nb::module_& module) {}

}  // namespace vx
