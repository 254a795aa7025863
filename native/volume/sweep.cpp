// Fusing a sweep: which blocks its surfels reach, and what they tell each voxel there.
#include <bit>

#include "primitives/bits.hpp"
#include "primitives/sort.hpp"
#include "volume/block_lists.hpp"
#include "volume/integrator.hpp"
#include "volume/surfel.hpp"

namespace vx {
namespace detail {

// The weighted sums over the surfels, for N voxels in a row.
template <int N>
struct SurfelSums {
  using Real = Lanes<float, N>;
  using Word = Lanes<int32_t, N>;
  Real weight = 0, distance = 0, channels[3] = {0, 0, 0};

  // The offset from the surfel is (x, y, z). A voxel outside the cylinder adds exactly nothing.
  VX_FN void add(const Surfel& surfel, const Real& x, const Real& y, float z, float truncation,
                 bool colored) {
    // y comes last, so that a loop over it need not repeat the rest.
    const Real height = x * surfel.normal.x + z * surfel.normal.z + y * surfel.normal.y;
    const Real height_squared = height * height;
    const Real radius_squared = surfel.radius() * surfel.radius();
    const Real closeness = lane_max(radius_squared - x * x - z * z - y * y + height_squared, 0.f);
    // Near a corner, the nearer of its two surfaces has to prevail.
    const Real root = closeness / (height_squared + 1.f);
    const Real share =
        select(height_squared <= truncation * truncation, root * root * surfel.weight, 0.f);
    weight = weight + share;
    distance = distance + share * height;
    if (!colored) return;
    VX_UNROLL for (int c = 0; c < 3; ++c) {
      channels[c] = channels[c] + share * float(channel_of(surfel.color, c));
    }
  }

  // All that a sweep says of a voxel is one observation.
  VX_FN Observation<N> observation(float truncation, bool colored) const {
    const Word seen = Real(0) < weight;
    const Real total = select(seen, weight, 1.f);
    Word color = 0;
    if (colored) {
      VX_UNROLL for (int c = 0; c < 3; ++c) {
        color = color | converted<int32_t>(channels[c] / total + 0.5f) << kChannelBits * c;
      }
    }
    // A surface that this sweep missed may be nearer than one that it found far off.
    const Real mean = distance / total, near = greater(1.5f, 0.375f * truncation);
    const Word is_vague = (weight < kLeastSureWeight) | (mean + near < 0.f);
    const Word rank = select(is_vague, Word(kVague), select(near < mean, Word(kRough), kDirect));
    return {.seen = seen, .rank = rank, .distance = mean, .color = color};
  }
};

struct SweepFusion {
  Volume volume;
  Update update;
  SurfelsByBlock sweep;
  bool colored;

  // f(surfel), in order, with its centre as an offset from the centre of the block's first voxel.
  template <class F>
  VX_DEVICE void for_each_surfel(Index block, F f) const {
    const Vector first = plus(volume.corner_of(update.keys + 3 * block), Vector{0.5f, 0.5f, 0.5f});
    const Row end = sweep.starts[block + 1];
    VX_KEEP_LOOP for (Row i = sweep.starts[block]; i < end; ++i) {
      Surfel surfel = static_cast<const Surfel*>(sweep.surfels)[i];
      surfel.centre = minus(surfel.centre, first);
      f(surfel);
    }
  }
};

// Each voxel goes through all the surfels of its block.
inline void fuse_by_voxel(Executor& exec, SweepFusion fusion) {
  const Integrator<1> integrator(fusion.volume, fusion.update, fusion.colored, kOfLidar);
  for_each_on_gpu(
      exec, fusion.update.count * kBlockVoxels, VX_KERNEL(Index i) {
        const Index block = i / kBlockVoxels;
        const int voxel = int(i % kBlockVoxels);
        SurfelSums<1> sums;
        fusion.for_each_surfel(block, [&](const Surfel& surfel) {
          const Vector offset = minus(coordinates_of(voxel), surfel.centre);
          // A sub-group's voxels have one z, so all of it can skip a surfel.
          const float truncation = fusion.volume.truncation;
          if (magnitude(offset.z) >
              truncation * magnitude(surfel.normal.z) + kSurfelRadius + kRounding)
            return;
          sums.add(surfel, offset.x, offset.y, offset.z, truncation, fusion.colored);
        });
        if (sums.weight.first() == 0) return;
        integrator.add(Index{fusion.update.rows[block]} * kBlockVoxels + voxel,
                       sums.observation(fusion.volume.truncation, fusion.colored));
      });
}

// Each surfel adds to the rows of voxels in its box. The sums are the same, to the bit.
template <bool kColored>
void fuse_by_surfel(Executor& exec, SweepFusion fusion) {
  using Sums = SurfelSums<kBlockSide>;
  const Integrator<kBlockSide> integrator(fusion.volume, fusion.update, fusion.colored, kOfLidar);
  for_each_chunk(
      exec, fusion.update.count, 32, VX_KERNEL(Index begin, Index end) {
        const float truncation = fusion.volume.truncation;
        Sums rows[kBlockRows];
        BlockObservations observations;
        for (Index block = begin; block < end; ++block) {
          const Index start = Index{fusion.update.rows[block]} * kBlockVoxels;
          for (int i = 0; i < kBlockVoxels; i += 16) integrator.prefetch_row(start + i);
          uint64_t used = 0;  // a bit for each row
          fusion.for_each_surfel(block, [&](const Surfel& surfel) {
            const Vector half = surfel.half_sides(truncation), centre = surfel.centre;
            const auto first = [](float low) { return greater(floor_to_int(low) + 1, 0); };
            const auto last = [](float high) { return lesser(floor_to_int(high), kBlockSide - 1); };
            const int first_y = first(centre.y - half.y), last_y = last(centre.y + half.y);
            const int first_z = first(centre.z - half.z), last_z = last(centre.z + half.z);
            if (first_y > last_y) return;
            const auto x = Sums::Real::counting() - centre.x;
            float ys[kBlockSide];
            (Sums::Real::counting() - centre.y).store(ys);
            VX_KEEP_LOOP for (int z = first_z; z <= last_z; ++z) {
              VX_KEEP_LOOP for (int y = first_y; y <= last_y; ++y) {
                rows[z * kBlockSide + y].add(surfel, x, ys[y], float(z) - centre.z, truncation,
                                             kColored);
              }
              used |= uint64_t((2 << last_y) - (1 << first_y)) << z * kBlockSide;
            }
          });
          for_each_bit(used, [&](int row) {
            observations.offer(row, rows[row].observation(truncation, kColored));
            rows[row] = {};
          });
          observations.add_to(integrator, start);
        }
      });
}

// `pairs` has a block and a surfel for each entry.
inline void gather_by_block(Executor& exec, const Surfel* surfels, PairSorter& pairs, Index entries,
                            Index blocks, SurfelsByBlock by_block) {
  pairs.sort(std::bit_width(uint64_t(blocks)));
  const Row *const numbers = reinterpret_cast<Row*>(pairs.keys()), *const owners = pairs.values();
  for_each_scalar(
      exec, entries, VX_KERNEL(Index i) {
        const Row block = numbers[i];
        static_cast<Surfel*>(by_block.surfels)[i] = surfels[owners[i]];
        if (i == 0) by_block.starts[0] = 0;
        if (i + 1 == entries || numbers[i + 1] != block) by_block.starts[block + 1] = Row(i + 1);
      });
}

}  // namespace detail

Index count_surfel_blocks(Executor& exec, const void* surfels, Index count, double truncation,
                          Index* starts) {
  const auto* const all = static_cast<const detail::Surfel*>(surfels);
  const float reach = float(truncation);
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const detail::Surfel surfel = all[i];
        const detail::LocalBox box = surfel.box(reach);
        if (!box.in_range()) return void(starts[i] = detail::kOutOfRange);
        int blocks = 0;
        surfel.for_each_group(
            box, reach, [&](detail::Triple, uint32_t reached) { blocks += popcount(reached); });
        starts[i] = blocks;
      });
  return detail::total_of_counts(exec, starts, count);
}

Index list_surfel_blocks(Executor& exec, const void* surfels, Index count, double truncation,
                         BlockList list, SurfelsByBlock by_block) {
  using namespace detail;
  const auto* const all = static_cast<const Surfel*>(surfels);
  const float reach = float(truncation);
  const Scratch<int64_t> codes(exec, list.length);
  PairSorter pairs(exec, list.length);  // of each entry's block and surfel
  const Entries entries{codes.get(), reinterpret_cast<Row*>(pairs.keys())};
  Row* const owners = pairs.values();
  const Index* const starts = list.starts;
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Surfel surfel = all[i];
        Index at = starts[i];
        surfel.for_each_group(surfel.box(reach), reach, [&](Triple first, uint32_t reached) {
          for_each_bit(reached, [&](int c) {
            entries.codes[at] = code_of(plus(first, Triple{c & 1, c >> 1 & 1, c >> 2}));
            entries.numbers[at] = kNoRow;
            owners[at++] = Row(i);
          });
        });
      });
  const Index blocks = find_distinct_blocks(exec, entries, list);
  gather_by_block(exec, all, pairs, list.length, blocks, by_block);
  return blocks;
}

void fuse_surfels(Executor& exec, StoredVolume volume, Update update, SurfelsByBlock sweep,
                  bool colored) {
  const detail::SweepFusion fusion{detail::Volume(volume), update, sweep, colored};
  if (!exec.cpu_schedule()) return detail::fuse_by_voxel(exec, fusion);
  colored ? detail::fuse_by_surfel<true>(exec, fusion)
          : detail::fuse_by_surfel<false>(exec, fusion);
}

}  // namespace vx
