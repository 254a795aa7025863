#include "primitives/arrays.hpp"
#include "bindings/bind.hpp"
#include "primitives/roles.hpp"
#include "primitives/sort.hpp"
#include "primitives/splits.hpp"

namespace vx {

void bind_arrays(nb::module_& module) {
  VX_BIND(module, fill_bytes);
  VX_BIND(module, fill);
  VX_BIND(module, iota);
  VX_BIND(module, copy_bytes);
  VX_BIND(module, transfer);
  VX_BIND(module, copy_rows);
  VX_BIND(module, copy_strided);
  VX_BIND(module, convert);
  VX_BIND(module, integer_range);
  VX_BIND(module, indices_within);
  VX_BIND(module, positions_of);
  VX_BIND(module, assign_roles);
  VX_BIND(module, replace_role);
  VX_BIND(module, rows_with_roles);
  VX_BIND(module, sort_pairs);
  VX_BIND(module, sort_pairs_portably);
  VX_BIND(module, sort_rows);
  VX_BIND(module, number_clouds);
  VX_BIND(module, mend_splits);
  VX_BIND(module, select_splits);
  VX_BIND(module, random_ranks);
}

}  // namespace vx
