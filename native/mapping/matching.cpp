#include "mapping/matching.hpp"

#include "mapping/rigid.hpp"
#include "primitives/arrays.hpp"
#include "primitives/crews.hpp"

namespace vx {
namespace detail {

// Brute force, as trees do not prune in 33 dimensions. A task compares some queries, which stay in
// registers or the first cache, with a slice of the histograms.
struct MatchHistograms {
  static constexpr Index kSlice = 512;
  // A CPU thread needs eight independent sums to keep its adders busy.
  static constexpr int kCpuVectors = 2, kRowsAtOnce = 4;

  const float *queries, *histograms;
  Index count, rows, groups;
  uint64_t* best;

  template <int kLanes, class Crew>
  VX_DEVICE void run(Crew crew, Index task) const {
    constexpr int N = Crew::kSize == 1 ? kLanes * kCpuVectors : kLanes;
    using Floats = Lanes<float, N>;
    using Whole = typename Floats::Mask;
    const Index first = (task % groups * Crew::kSize + crew.lane()) * N;
    const Index begin = task / groups * kSlice, end = lesser(begin + kSlice, rows);
    float own[kHistogramLength][N];
    for (int lane = 0; lane < N; ++lane) {
      const float* const query = queries + lesser(first + lane, count - 1) * kHistogramLength;
      VX_UNROLL for (int bin = 0; bin < kHistogramLength; ++bin) own[bin][lane] = query[bin];
    }

    Floats greatest = 0;
    Whole found = 0;
    for (Index row = begin; row < end; row += kRowsAtOnce) {
      Floats products[kRowsAtOnce];
      const float* others[kRowsAtOnce];
      VX_UNROLL for (int i = 0; i < kRowsAtOnce; ++i) {
        products[i] = 0;
        others[i] = histograms + lesser(row + i, end - 1) * kHistogramLength;
      }
      VX_UNROLL for (int bin = 0; bin < kHistogramLength; ++bin) {
        const Floats value = Floats::load(own[bin]);
        VX_UNROLL for (int i = 0; i < kRowsAtOnce; ++i) {
          products[i] = products[i] + value * Floats(others[i][bin]);
        }
      }
      VX_UNROLL for (int i = 0; i < kRowsAtOnce; ++i) {
        found = select(greatest < products[i], Whole(Row(row + i)), found);
        greatest = lane_max(products[i], greatest);
      }
    }

    float scores[N];
    Row indices[N];
    greatest.store(scores);
    found.store(indices);
    for (int lane = 0; lane < N && first + lane < count; ++lane) {
      const uint64_t score = bits_as<uint32_t>(scores[lane]);
      if (score) atomic_max(best + first + lane, score << 32 | ~uint32_t(indices[lane]));
    }
  }
};

struct MatchColumns {
  const float* coordinates;
  Index count, length;
  float tolerance;

  explicit MatchColumns(const Matches& matches)
      : coordinates(matches.coordinates),
        count(matches.count),
        length(matches.length),
        tolerance(float(matches.tolerance)) {}

  template <class Load>
  VX_FN auto point(int side, Index i, Load load) const {
    const float* const x = coordinates + 3 * side * length + i;
    return Point<decltype(load(x))>{load(x), load(x + length), load(x + 2 * length)};
  }
};

struct Match {
  Point<float> source, target;
};

// A triangle's centre, and three perpendicular axes that turn with it.
struct TriangleFrame {
  Point<float> centre, x, y, z;

  VX_FN static TriangleFrame of(Point<float> a, Point<float> b, Point<float> c) {
    const Point<float> x = unit(minus(b, a)), z = unit(cross(x, minus(c, a)));
    return {scaled(plus(plus(a, b), c), 1.0f / 3), x, cross(z, x), z};
  }
};

// Most matches are wrong, so three at random are seldom all right. But a motion keeps distances,
// and wrong matches seldom do: each corner is drawn again until it fits those before it.
struct ProposeMotions {
  static constexpr int kMostDraws = 256;
  static constexpr float kShortestSide = 2;  // in tolerances; a smaller triangle fixes no rotation

  MatchColumns matches;
  uint32_t seed;

  VX_FN Match drawn(uint32_t& state) const {
    const Index i = uint64_t{mixed_bits(state += 0x9e3779b9)} * uint64_t(matches.count) >> 32;
    const auto load = [](const float* at) { return *at; };
    return {matches.point(0, i, load), matches.point(1, i, load)};
  }

  VX_FN bool fit(const Match& a, const Match& b) const {
    const Point<float> p = minus(a.source, b.source), q = minus(a.target, b.target);
    const float length = square_root(dot(p, p)), change = length - square_root(dot(q, q));
    return (greater(change, -change) <= matches.tolerance / 2) &
           (length > kShortestSide * matches.tolerance);
  }

  VX_FN Rigid<float> operator()(Index number) const {
    uint32_t state = mixed_bits(mixed_bits(seed) + uint32_t(number));
    const Match a = drawn(state);
    Match b = a;
    bool has_side = false;
    for (int draw = 0; draw < kMostDraws; ++draw) {
      const Match c = drawn(state);
      if (!fit(a, c)) continue;
      if (has_side && fit(b, c)) return motion_between(a, b, c);
      if (!has_side) b = c;
      has_side = true;
    }
    const Point<float> none{kNaN<float>, kNaN<float>, kNaN<float>};
    return {{none, none, none}, none};
  }

  VX_FN static Rigid<float> motion_between(const Match& a, const Match& b, const Match& c) {
    const TriangleFrame from = TriangleFrame::of(a.source, b.source, c.source);
    const TriangleFrame to = TriangleFrame::of(a.target, b.target, c.target);
    const auto row = [&](float x, float y, float z) {
      return plus(plus(scaled(from.x, x), scaled(from.y, y)), scaled(from.z, z));
    };
    Rigid<float> motion{
        {row(to.x.x, to.y.x, to.z.x), row(to.x.y, to.y.y, to.z.y), row(to.x.z, to.y.z, to.z.z)},
        {}};
    motion.translation = minus(to.centre, motion.rotated(from.centre));
    return motion;
  }
};

struct CountVotes {
  MatchColumns matches;
  const Rigid<float>* motions;
  Row* votes;

  template <int N, class Crew>
  VX_DEVICE void run(Crew crew, Index number) const {
    using Floats = Lanes<float, N>;
    const auto spread = [](Point<float> p) { return Point<Floats>{p.x, p.y, p.z}; };
    const auto load = [](const float* at) { return Floats::load(at); };
    const Rigid<float> given = motions[number];
    const Rigid<Floats> motion{
        {spread(given.rows[0]), spread(given.rows[1]), spread(given.rows[2])},
        spread(given.translation)};
    const Index end = given.translation.finite() ? matches.length : 0;
    typename Floats::Mask count = 0;
    for (Index i = crew.lane() * N; i < end; i += N * Crew::kSize) {
      const auto miss = minus(motion.moved(matches.point(0, i, load)), matches.point(1, i, load));
      count = count - (dot(miss, miss) <= Floats(matches.tolerance * matches.tolerance));
    }
    const Row total = crew_sum(crew, count);
    if (crew.lane() == 0) votes[number] = total;
  }
};

}  // namespace detail

void match_histograms(Executor& exec, const float* queries, Index count, const float* histograms,
                      Index rows, uint64_t* best) {
  using Job = detail::MatchHistograms;
  fill_bytes(exec, best, 0, count * sizeof(uint64_t));
  const Index groups =
      ceil_div(count, exec.cpu_schedule() ? kCpuLanes * Job::kCpuVectors : Team::kSize);
  for_each_crew(exec, groups * ceil_div(rows, Job::kSlice), 1,
                Job{queries, histograms, count, rows, groups, best});
}

void propose_motions(Executor& exec, Matches matches, Index seed, Index count, float* motions) {
  const detail::ProposeMotions propose{detail::MatchColumns(matches), uint32_t(seed)};
  auto* const out = reinterpret_cast<detail::Rigid<float>*>(motions);
  for_each_heavy<float>(exec, count, VX_KERNEL(Index i) { out[i] = propose(i); });
}

void count_votes(Executor& exec, Matches matches, const float* motions, Index count, Row* votes) {
  const auto* const given = reinterpret_cast<const detail::Rigid<float>*>(motions);
  for_each_crew(exec, count, 16, detail::CountVotes{detail::MatchColumns(matches), given, votes});
}

}  // namespace vx
