#include "volume/block_lists.hpp"

namespace vx {

void decode_blocks(Executor& exec, const int64_t* codes, const Row* positions, Index count,
                   std::array<int64_t, 3> anchor, int64_t* keys) {
  using detail::kCodeBits, detail::kCodeOffset;
  const Point<int64_t> lowest{anchor[0] - kCodeOffset, anchor[1] - kCodeOffset,
                              anchor[2] - kCodeOffset};
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const int64_t code = codes[positions[i]], field = (1 << kCodeBits) - 1;
        keys[3 * i] = lowest.x + (code & field);
        keys[3 * i + 1] = lowest.y + (code >> kCodeBits & field);
        keys[3 * i + 2] = lowest.z + (code >> 2 * kCodeBits);
      });
}

}  // namespace vx
