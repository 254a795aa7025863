// Finding what stands out of the grid, by opening it with ever wider octagons.
//
// An opening of radius r lowers whatever is narrower than 2r + 1 cells. A hill sinks a little at
// each radius, but a thing with walls falls all at once (Pingel, Clarke and McBride's SMRF). Empty
// cells take no part, so no height has to be made up for them.
//
// The work is a list of passes over a few layers. A CPU thread runs the whole list on one block
// that stays in its cache. A GPU runs each pass over the whole grid.
#include <cmath>
#include <vector>

#include "backend/lanes.hpp"
#include "primitives/arrays.hpp"
#include "primitives/loops.hpp"
#include "survey/ground.hpp"

namespace vx {
namespace detail {

inline constexpr int kMostTaps = 5;
inline constexpr int kLayers = 6, kHeightLayer = 0, kSurveyedLayer = 1, kRadiusLayer = 2;
inline constexpr int kSurveyedGap = 5;  // the radius of a gap in the data that counts as surveyed
inline constexpr int kBlockSide = 224;  // cells, so that the layers of a pass fit a core's L2 cache

struct Tap {
  int layer, columns, rows;
};

// Cells around a block, on each side.
struct Halo {
  int columns, rows;
};

struct OpeningPass {
  enum Kind { kLeast, kGreatest, kFall };

  Kind kind;
  int to;
  Halo halo;  // where later passes need the result
  int count;
  Tap taps[kMostTaps];
  float radius, drop;  // of kFall, which marks where the second tap is over `drop` below the first
};

class OpeningPlan {
 public:
  OpeningPlan(int widest, double slope) : halo(widest + greater(widest, 2 * kSurveyedGap)) {
    // An octagon that stood in a lake, or beyond the survey, would hold up any roof it touched.
    Layer surveyed{kSurveyedLayer, widest + 2 * kSurveyedGap};
    octagon(OpeningPass::kGreatest, surveyed, kSurveyedGap, 0);
    octagon(OpeningPass::kLeast, surveyed, kSurveyedGap, 0);

    Layer eroded{kHeightLayer, 2 * widest};
    last_opened = kHeightLayer;
    ++users_[last_opened];
    for (int radius = 1, crosses = 0; radius <= widest; ++radius) {
      // This share of crosses among 3 x 3 squares adds up to a regular octagon.
      const int is_cross = std::lround(radius * (2 - std::sqrt(2.0))) > crosses;
      crosses += is_cross;
      octagon(OpeningPass::kLeast, eroded, 1 - is_cross, is_cross);
      Layer opened{spare(), radius};
      add(OpeningPass::kLeast, opened, {{eroded.number, 0, 0}, {surveyed.number, 0, 0}});
      octagon(OpeningPass::kGreatest, opened, radius - crosses, crosses);
      add(OpeningPass::kFall, {kRadiusLayer, 0}, {{last_opened, 0, 0}, {opened.number, 0, 0}});
      passes.back().radius = float(radius);
      passes.back().drop = float(lesser(slope * radius, 1e30));
      --users_[std::exchange(last_opened, opened.number)];
    }
  }

  std::vector<OpeningPass> passes;
  int halo, last_opened;

 private:
  struct Layer {
    int number;
    Halo halo;

    Layer(int which, int around) : number(which), halo{around, around} {}
  };

  int spare() {
    int number = 0;
    while (users_[number] > 0) ++number;
    ++users_[number];
    return number;
  }

  void add(OpeningPass::Kind kind, Layer to, const std::vector<Tap>& taps) {
    passes.push_back({kind, to.number, to.halo, int(taps.size()), {}, 0, 0});
    std::copy(taps.begin(), taps.end(), passes.back().taps);
  }

  // The layer moves to a spare one, and its halo shrinks by as far as the taps reach.
  void filter(OpeningPass::Kind kind, Layer& layer, Halo reach, const std::vector<Tap>& taps) {
    --users_[std::exchange(layer.number, spare())];
    layer.halo.columns -= reach.columns;
    layer.halo.rows -= reach.rows;
    add(kind, layer, taps);
  }

  // The extreme within `radius` steps. A pass joins up to five copies of the last one's stretch.
  void line(OpeningPass::Kind kind, Layer& layer, int radius, int columns, int rows) {
    for (int done = 0; done < radius;) {
      const int length = 2 * done + 1, left = radius - done;
      const int reach = done == 0 && radius > 2 && radius < 8 ? 1 : lesser(left, 2 * length);
      const int gaps = int(ceil_div(2 * reach, length));
      std::vector<Tap> taps;
      for (int tap = 0; tap <= gaps; ++tap) {
        const int step = lesser(tap * length - reach, reach);
        taps.push_back({layer.number, step * columns, step * rows});
      }
      filter(kind, layer, {reach * std::abs(columns), reach * rows}, taps);
      done += reach;
    }
  }

  // The extreme over the sum of so many 3 x 3 squares and so many crosses.
  void octagon(OpeningPass::Kind kind, Layer& layer, int squares, int crosses) {
    line(kind, layer, crosses / 2, 1, 1);
    line(kind, layer, crosses / 2, -1, 1);
    if (crosses % 2) {
      const int n = layer.number;
      filter(kind, layer, {1, 1}, {{n, 0, 0}, {n, -1, 0}, {n, 1, 0}, {n, 0, -1}, {n, 0, 1}});
    }
    line(kind, layer, squares, 0, 1);
    line(kind, layer, squares, 1, 0);
  }

  int users_[kLayers] = {1, 1, 1};
};

// A rectangle of the grid, with its layers.
struct OpeningBlock {
  int first_row, first_column, rows, columns, halo;
  float* layers;

  // With room for the last vector of a row to run over.
  VX_FN Index stride() const { return (columns + 2 * halo + 15) / 8 * 8; }
  VX_FN Index layer_size() const { return (rows + 2 * halo) * stride(); }
  VX_FN float* at(int layer, Index row, Index column) const {
    return layers + layer * layer_size() + (row + halo) * stride() + column + halo;
  }
};

struct OpeningEnds {
  GroundGrid grid;
  int among;
  float sign;
  int last_opened;
  uint16_t* radii;
  float* opened;

  VX_FN Index cell(const OpeningBlock& block, Index row, Index column) const {
    return (block.first_row + row) * grid.columns + block.first_column + column;
  }

  // The grid's edges are empty, so they can stand for all that lies beyond.
  VX_FN Index nearest_cell(const OpeningBlock& block, Index row, Index column) const {
    return lesser(greater(block.first_row + row, 0), grid.rows - 1) * grid.columns +
           lesser(greater(block.first_column + column, 0), grid.columns - 1);
  }

  VX_FN void load(const OpeningBlock& block, Index row, Index column, Index from) const {
    const bool takes_part = grid.states[from] & among;
    const float height = sign * grid.heights[from];
    *block.at(kHeightLayer, row, column) = takes_part ? height : kInfinity<float>;
    *block.at(kSurveyedLayer, row, column) = takes_part ? kInfinity<float> : -kInfinity<float>;
    *block.at(kRadiusLayer, row, column) = 0;
  }

  VX_FN void store(const OpeningBlock& block, Index row, Index column) const {
    radii[cell(block, row, column)] = uint16_t(*block.at(kRadiusLayer, row, column));
    if (opened) opened[cell(block, row, column)] = *block.at(last_opened, row, column);
  }
};

// A pass with its taps as addresses, which are those for the block's first cell.
struct PlacedPass {
  OpeningPass::Kind kind;
  float radius, drop;
  float* to;
  const float* from[kMostTaps];

  VX_FN PlacedPass(const OpeningPass& pass, const OpeningBlock& block)
      : kind(pass.kind), radius(pass.radius), drop(pass.drop), to(block.at(pass.to, 0, 0)) {
    for (int k = 0; k < kMostTaps; ++k) {
      const Tap tap = pass.taps[k < pass.count ? k : 0];
      from[k] = block.at(tap.layer, tap.rows, tap.columns);
    }
  }

  template <class Floats, int kTaps>
  VX_FN void apply(Index i) const {
    Floats result = Floats::load(from[0] + i);
    if (kind == OpeningPass::kFall) {
      const Floats before = Floats::load(to + i), fall = result - Floats::load(from[1] + i);
      result = select(equal(before, Floats(0)) & (Floats(drop) < fall), Floats(radius), before);
    } else if (kind == OpeningPass::kLeast) {
      VX_UNROLL for (int k = 1; k < kTaps; ++k) result =
          lane_min(result, Floats::load(from[k] + i));
    } else {
      VX_UNROLL for (int k = 1; k < kTaps; ++k) result =
          lane_max(result, Floats::load(from[k] + i));
    }
    result.store(to + i);
  }
};

template <int kTaps>
VX_DEVICE void run_on_block(const OpeningPass& pass, const OpeningBlock& block) {
  const PlacedPass placed(pass, block);
  const Index stride = block.stride(), rows = block.rows + pass.halo.rows;
  const Index first = -pass.halo.columns, end = block.columns + pass.halo.columns;
  for (Index row = -pass.halo.rows; row < rows; ++row) {
    for (Index i = row * stride + first; i < row * stride + end; i += kCpuLanes) {
      placed.apply<Lanes<float, kCpuLanes>, kTaps>(i);
    }
  }
}

VX_DEVICE bool block_holds(const OpeningEnds& ends, const OpeningBlock& block, int state) {
  for (Index row = -block.halo; row < block.rows + block.halo; ++row) {
    const Index last = ends.nearest_cell(block, row, block.columns + block.halo - 1);
    uint8_t present = 0;
    for (Index cell = ends.nearest_cell(block, row, -block.halo); cell <= last; ++cell) {
      present |= ends.grid.states[cell];
    }
    if (present & state) return true;
  }
  return false;
}

VX_DEVICE void open_block(const OpeningEnds& ends, const OpeningBlock& block,
                          const OpeningPass* passes, int count) {
  const Index first = -block.halo, end = block.columns + block.halo;
  const Index first_inside = greater(first, -block.first_column);
  const Index end_inside = lesser(end, ends.grid.columns - block.first_column);
  for (Index row = -block.halo; row < block.rows + block.halo; ++row) {
    const Index start = ends.nearest_cell(block, row, 0);
    for (Index i = first; i < first_inside; ++i) ends.load(block, row, i, 0);
    for (Index i = first_inside; i < end_inside; ++i) ends.load(block, row, i, start + i);
    for (Index i = end_inside; i < end; ++i) ends.load(block, row, i, 0);
  }
  for (const OpeningPass* pass = passes; pass < passes + count; ++pass) {
    if (pass->count == 2) {
      run_on_block<2>(*pass, block);
    } else if (pass->count == 3) {
      run_on_block<3>(*pass, block);
    } else {
      run_on_block<kMostTaps>(*pass, block);
    }
  }
  for (Index row = 0; row < block.rows; ++row) {
    for (Index column = 0; column < block.columns; ++column) ends.store(block, row, column);
  }
}

inline void open_by_blocks(Executor& exec, OpeningEnds ends, const OpeningPlan& plan, int changed) {
  const int count = int(plan.passes.size()), halo = plan.halo;
  const Scratch<OpeningPass> pass_memory(exec, count);
  OpeningPass* const passes = pass_memory.get();
  std::copy(plan.passes.begin(), plan.passes.end(), passes);

  const GroundGrid grid = ends.grid;
  const Index side = greater(kBlockSide, 4 * halo);
  const Index across = ceil_div(grid.columns, side), down = ceil_div(grid.rows, side);
  const int rows = int(ceil_div(grid.rows, down)), columns = int(ceil_div(grid.columns, across));
  const Index blocks = across * down, threads = lesser(blocks, exec.threads());
  const Index each = kLayers * OpeningBlock{0, 0, rows, columns, halo, nullptr}.layer_size();
  const Scratch<float> layer_memory(exec, threads * each);
  float* const layers = layer_memory.get();

  // Each task reuses its layers from block to block. It takes few blocks, so that Ctrl-C is noticed
  // soon.
  const Scratch<Index> next_memory(exec, 1);
  Index* const next = next_memory.get();
  *next = 0;
  while (*next < blocks) {
    for_each_task(
        exec, threads, VX_KERNEL(Index thread) {
          for (int turn = 0; turn < 6; ++turn) {
            const Index number = atomic_add(next, 1);
            if (number >= blocks) return;
            const int row = int(number / across) * rows, column = int(number % across) * columns;
            const OpeningBlock block{row,
                                     column,
                                     lesser(rows, int(grid.rows) - row),
                                     lesser(columns, int(grid.columns) - column),
                                     halo,
                                     layers + thread * each};
            if (!changed || block_holds(ends, block, changed))
              open_block(ends, block, passes, count);
          }
        });
  }
}

inline void open_by_passes(Executor& exec, OpeningEnds ends, const OpeningPlan& plan) {
  OpeningBlock block{0, 0, int(ends.grid.rows), int(ends.grid.columns), plan.halo, nullptr};
  const Scratch<float> layers(exec, kLayers * block.layer_size());
  block.layers = layers.get();
  const Index halo = block.halo, stride = block.stride();
  for_each_gpu_cell(
      exec, block.rows + 2 * halo, stride, VX_KERNEL(Index row, Index column) {
        const Index from = ends.nearest_cell(block, row - halo, column - halo);
        ends.load(block, row - halo, column - halo, from);
      });
  for (const OpeningPass& pass : plan.passes) {
    // One run from the first cell to the last. What it writes between the rows is never used.
    const PlacedPass placed(pass, block);
    const Index first = -pass.halo.rows * stride - pass.halo.columns;
    const Index end =
        (block.rows + pass.halo.rows - 1) * stride + block.columns + pass.halo.columns;
    for_each(
        exec, end - first,
        VX_KERNEL(Index i) { placed.apply<Lanes<float, 1>, kMostTaps>(first + i); });
  }
  for_each_gpu_cell(
      exec, block.rows, block.columns,
      VX_KERNEL(Index row, Index column) { ends.store(block, row, column); });
}

}  // namespace detail

void open_grid(Executor& exec, GroundGrid grid, Opening opening, uint16_t* radii, float* opened) {
  // Once an octagon covers the grid from any cell, wider ones change nothing.
  const int widest = int(lesser(grid.rows + grid.columns, opening.widest));
  const detail::OpeningPlan plan(widest, opening.slope);
  const float sign = opening.upside_down ? -1 : 1;
  const detail::OpeningEnds ends{grid, opening.among, sign, plan.last_opened, radii, opened};
  // A block with a wider halo would neither fit the cache nor end soon enough for Ctrl-C.
  if (exec.cpu_schedule() && widest <= 64) {
    detail::open_by_blocks(exec, ends, plan, opening.changed);
  } else {
    detail::open_by_passes(exec, ends, plan);
  }
}

void label_fallen_cells(Executor& exec, GroundGrid grid, const uint16_t* radii, int among,
                        int limit, int narrow, int wide) {
  for_each(
      exec, grid.size(), VX_KERNEL(Index cell) {
        const int radius = radii[cell], state = grid.states[cell];
        const int label = radius == 0 ? kBareCell : radius <= limit ? narrow : wide;
        grid.states[cell] = uint8_t(state & among ? label : state);
      });
}

}  // namespace vx
