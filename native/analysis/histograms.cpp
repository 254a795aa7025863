// Fast point feature histograms (Rusu, Blodow and Beetz, 2009), with the bins and the weights that
// Open3D gives them. One visitor bins the angles between a point and each neighbour, and a second
// blends the neighbours' histograms. Past the offsets, both work in float32.
#include <cmath>
#include <numbers>

#include "analysis/analysis.hpp"
#include "analysis/eigen.hpp"
#include "neighbors/packets.hpp"

namespace vx {
namespace detail {

constexpr int kAngles = 3, kBins = kHistogramLength / kAngles;
constexpr int kTheta = 0, kAlpha = 1, kPhi = 2;  // the paper's names, in a histogram's order

template <class V>
VX_FN V signed_square(const V& x) {
  return x * magnitude(x);
}

template <class Mask, class V>
VX_FN Point<V> select_point(const Mask& mask, const Point<V>& a, const Point<V>& b) {
  return {select(mask, a.x, b.x), select(mask, a.y, b.y), select(mask, a.z, b.z)};
}

// An angle is binned by a number that rises with it and needs no root or arc tangent: for alpha and
// phi, which are cosines, their signed square; for theta, 1 - cos |cos| with the angle's sign.
struct BinEdges {
  float lower[kAngles][kBins];

  BinEdges() {
    for (int bin = 0; bin < kBins; ++bin) {
      const double edge = 2.0 * bin / kBins - 1, cosine = std::cos(edge * std::numbers::pi);
      lower[kTheta][bin] = float(std::copysign(1 - cosine * std::abs(cosine), edge));
      lower[kAlpha][bin] = lower[kPhi][bin] = float(edge * std::abs(edge));
    }
  }
};

// Those numbers, for the normals at both ends of an offset. The Darboux frame (u, v, w) is at the
// end whose normal is nearer to the line between them.
template <class V>
VX_FN void pair_angles(Point<V> own, Point<V> other, Point<V> offset, V (&angles)[kAngles]) {
  // Close points often have the same normal but for rounding, which must not decide.
  constexpr float kTie = 1e-6f;
  const auto swap = magnitude(dot(own, offset)) + V(kTie) < magnitude(dot(other, offset));
  const Point<V> u = select_point(swap, other, own), n = select_point(swap, own, other);
  const Point<V> d = scaled(offset, select(swap, V(-1), V(1))), v = cross(d, u);
  const V vv = dot(v, v), ud = dot(u, d), un = dot(u, n);
  const V wn = dot(d, n) - ud * un;  // w is u x v, so this is too long by the length of v
  const V radius = un * un * vv + wn * wn;
  const V turn = select(V(0) < radius, V(1) - signed_square(un) * vv / radius, V(0));
  const auto has_frame = V(0) < vv;
  angles[kTheta] = select(wn < V(0), V(0) - turn, turn);
  angles[kAlpha] = select(has_frame, signed_square(dot(v, n)) / vv, V(0));
  angles[kPhi] = select(has_frame, signed_square(ud) / dot(d, d), V(0));
}

// A visitor that calls sum.add(index, offset, inside) for each point that is within the bound of
// some query, and not on top of it. Offsets are in radii.
template <class T, int N, class Sum>
struct EachNeighbor {
  using Real = Lanes<T, N>;
  using Floats = Lanes<float, N>;

  Real bound;
  T per_radius;
  Sum& sum;

  VX_DEVICE T reach() const { return bound.max(); }
  VX_DEVICE bool wants(const Packet<T, N>& packet, const Node<T>& node, int child) const {
    return (packet.best_case(node, child).distance <= bound).any();
  }
  VX_DEVICE void pass(const Packet<T, N>&, const Node<T>&, int) const {}

  VX_DEVICE void take(const Packet<T, N>& packet, const Site<T>* sites) {
    typename Real::Mask inside[kFanOut], near(0);
    VX_UNROLL for (int i = 0; i < kFanOut; ++i) {
      const Real distance = packet.candidate(sites[i]).distance;
      inside[i] = (distance <= bound) & (Real(0) < distance);
      near = near | (inside[i] & (1 << i));
    }
    VX_KEEP_LOOP for (uint32_t bits = near.all_bits(); bits; bits &= bits - 1) {
      const Site<T> site = sites[lowest_bit(bits)];
      const auto along = [&](int axis, T x) {
        return as_floats((Real(x) - packet.at[axis]) * Real(per_radius));
      };
      const Floats counts = as_floats(select(inside[lowest_bit(bits)], Real(1), Real(0)));
      sum.add(Row(site.index), {along(0, site.x), along(1, site.y), along(2, site.z)},
              Floats(0) < counts);
    }
  }
};

// Counting the angles at or above each edge needs no scatter, so a GPU keeps it all in registers.
template <int N>
struct AngleCounts {
  using Floats = Lanes<float, N>;
  using Whole = typename Floats::Mask;

  const BinEdges& edges;
  const Point<float>* normals;
  bool oriented;
  Point<Floats> own;
  Whole above[kAngles][kBins] = {}, count = 0;
  Floats height = 0;  // the sum of the neighbours' heights above the tangent plane

  VX_DEVICE void add(Row index, const Point<Floats>& offset, const Whole& inside) {
    const Point<float> normal = normals[index];
    if (!normal.finite()) return;
    Point<Floats> other{normal.x, normal.y, normal.z};
    if (!oriented) {
      other = scaled(other, select(dot(own, other) < Floats(0), Floats(-1), Floats(1)));
      height = height + select(inside, dot(own, offset), Floats(0));
    }
    Floats angles[kAngles];
    pair_angles(own, other, offset, angles);
    count = count - inside;
    VX_UNROLL for (int angle = 0; angle < kAngles; ++angle) {
      const Floats value = select(inside, angles[angle], Floats(-kInfinity<float>));
      VX_UNROLL for (int bin = 1; bin < kBins; ++bin) {
        above[angle][bin] = above[angle][bin] - (Floats(edges.lower[angle][bin]) <= value);
      }
    }
  }
};

// The paper's simplified histograms: each angle's bins add up to 100, or to 0 without neighbours.
template <class T>
struct OwnHistograms {
  static constexpr bool kNarrows = false;
  T bound, per_radius;
  const Point<float>* normals;
  bool oriented;
  BinEdges edges;
  float* out;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    using Floats = Lanes<float, N>;
    float own[3][N];
    VX_UNROLL for (int lane = 0; lane < N; ++lane) {
      const Point<float> n = walk.queries[lane] < 0 ? Point<float>{} : normals[walk.queries[lane]];
      own[0][lane] = n.x, own[1][lane] = n.y, own[2][lane] = n.z;
    }
    AngleCounts<N> counts{edges,
                          normals,
                          oriented,
                          {Floats::load(own[0]), Floats::load(own[1]), Floats::load(own[2])}};
    EachNeighbor<T, N, AngleCounts<N>> visitor{Lanes<T, N>::load(walk.bounds), per_radius, counts};
    walk.visit(visitor);

    int32_t above[kAngles][kBins + 1][N] = {};
    float heights[N];
    counts.height.store(heights);
    VX_UNROLL for (int angle = 0; angle < kAngles; ++angle) {
      counts.count.store(above[angle][0]);
      VX_UNROLL for (int bin = 1; bin < kBins; ++bin) {
        counts.above[angle][bin].store(above[angle][bin]);
      }
    }
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      const Row query = walk.queries[lane];
      if (query < 0) continue;
      const bool takes_part = walk.bounds[lane] >= 0 && normals[query].finite();
      const float share = takes_part ? 100.0f / greater(above[0][0][lane], 1) : kNaN<float>;
      VX_UNROLL for (int angle = 0; angle < kAngles; ++angle) {
        // Turning both normals round, to face the neighbours, negates theta and phi.
        const bool mirrored = heights[lane] < 0 && angle != kAlpha;
        float* const bins = out + Index{query} * kHistogramLength + angle * kBins;
        VX_UNROLL for (int bin = 0; bin < kBins; ++bin) {
          bins[mirrored ? kBins - 1 - bin : bin] =
              (above[angle][bin][lane] - above[angle][bin + 1][lane]) * share;
        }
      }
    }
    return true;
  }
};

template <int N>
struct HistogramBlend {
  using Floats = Lanes<float, N>;
  static constexpr float kNearest = 1e-20f;  // squared, so that no weight overflows

  const float* histograms;
  Floats sums[kHistogramLength] = {}, weight = 0;

  VX_DEVICE void add(Row index, const Point<Floats>& offset, const typename Floats::Mask& inside) {
    const float* const bins = histograms + Index{index} * kHistogramLength;
    if (!is_finite(bins[0])) return;
    const Floats w = select(inside, Floats(1) / lane_max(dot(offset, offset), kNearest), Floats(0));
    weight = weight + w;
    VX_UNROLL for (int bin = 0; bin < kHistogramLength; ++bin) {
      sums[bin] = sums[bin] + w * Floats(bins[bin]);
    }
  }
};

// A point's own histogram, plus the mean of its neighbours' by inverse squared distance.
template <class T>
struct BlendedHistograms {
  static constexpr bool kNarrows = false;
  T bound, per_radius;
  const float* histograms;
  bool roots;
  T* out;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    HistogramBlend<N> blend{histograms};
    EachNeighbor<T, N, HistogramBlend<N>> visitor{Lanes<T, N>::load(walk.bounds), per_radius,
                                                  blend};
    walk.visit(visitor);
    float means[kHistogramLength][N];
    const auto share = select(0 < blend.weight, 1 / blend.weight, Lanes<float, N>(0));
    VX_UNROLL for (int bin = 0; bin < kHistogramLength; ++bin) {
      (blend.sums[bin] * share).store(means[bin]);
    }
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      if (walk.queries[lane] < 0) continue;
      const Index first = Index{walk.queries[lane]} * kHistogramLength;
      VX_UNROLL for (int bin = 0; bin < kHistogramLength; ++bin) {
        const float value = histograms[first + bin] + means[bin][lane];
        out[first + bin] = roots ? square_root(value) : value;
      }
    }
    return true;
  }
};

template <class T>
void feature_histograms(Executor& exec, Forest forest, PointArray points, T bound, T per_radius,
                        Histograms job) {
  const Index count = points.batch.rows;
  const Scratch<Point<float>> unit_normals(exec, count);
  const Scratch<float> own(exec, count * kHistogramLength);
  Point<float>* const normals = unit_normals.get();
  const Points<T> given{static_cast<const T*>(job.normals), 3};
  for_each_scalar(exec, count, VX_KERNEL(Index i) { normals[i] = cast_to<float>(unit(given[i])); });
  // A neighbourhood may be the whole cloud, and Ctrl-C has to be heard even then.
  const Index size = greater(forest.batch.longest / 256, 128);
  const Queries queries{points, nullptr, true};
  const OwnHistograms<T> first{bound, per_radius, normals, job.oriented, {}, own.get()};
  for_each_packet<T>(exec, forest, queries, first, size);
  const BlendedHistograms<T> second{bound, per_radius, own.get(), job.roots,
                                    static_cast<T*>(job.out)};
  for_each_packet<T>(exec, forest, queries, second, size);
}

}  // namespace detail

void feature_histograms(Executor& exec, Forest forest, PointArray points, double bound,
                        Histograms job) {
  with_real(forest.type, [&]<class T>(T) {
    detail::feature_histograms(exec, forest, points, T(bound), T(1 / job.radius), job);
  });
}

}  // namespace vx
