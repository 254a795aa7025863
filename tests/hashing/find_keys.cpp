#include <voxlens/lookup.hpp>

extern "C" int32_t find(voxlens::TableView view, const int64_t* key) {
  const voxlens::Lookup table(view);
  return view.format.columns == 3 ? table.find(key[0], key[1], key[2]) : table.find(key);
}
