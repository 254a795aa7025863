// How well two clouds' surfaces agree at a pose. The symbols are explained at AgreementSums.
#include "mapping/pairs.hpp"

namespace vx {
namespace detail {

template <class T>
struct AddAgreement {
  NormalsOf<T> source, target;
  Rigid<T> motion;
  T bound, squared_scale, squared_near, off_plane, cosine, squared_coincident, chance;
  bool both_on_surface;

  VX_FN void operator()(AgreementSums<T>& sums, const Pair<T>& pair) const {
    const Point<T> r = pair.residual;
    const T squared = dot(r, r);  // NaN without a partner, so that every test of it fails
    const bool paired = squared <= bound;
    if (paired) {
      sums.pairs += 1;
      sums.squared_distances += squared;
    }
    const Shape own_shape = source.shape(pair.source);
    if (own_shape == kNoSurface) return;
    const Point<T> m = motion.rotated(source[pair.source]);
    const HeightJacobian<T> own(pair.offset, m);
    const bool is_far = !(squared <= squared_near);
    if (is_far) add_product(sums.far, own, own, 1);
    if (is_far && !paired) return;

    const Shape shape = target.shape(pair.target);
    const Point<T> given = target[pair.target].finite() ? target[pair.target] : Point<T>{};
    const Point<T> n = scaled(given, T(dot(given, m) < 0 ? -1 : 1));
    const HeightJacobian<T> other(pair.offset, n);
    const T height = dot(n, r);
    if (paired && shape != kNoSurface) {
      const T w = robust_weight(height * dot(m, r), squared_scale);
      add_product(sums.crossing, own, other, w);
      if (own_shape == kFlat && shape == kFlat) add_product(sums.flat_crossing, own, other, w);
      add_mass(sums, pair.offset, w);
    }

    if (is_far || (both_on_surface && shape == kNoSurface)) return;
    add_product(sums.near, own, own, 1);
    const bool in_plane = greater(height, -height) <= off_plane;
    if ((in_plane && dot(n, m) >= cosine) || squared < squared_coincident) {
      add_product(sums.agreeing, own, other, 1);
      sums.agreeing_points += 1;
    } else if (in_plane) {
      // In foliage, normals point anywhere. For each such pair, so many others agreed by luck.
      add_product(sums.agreeing, own, own, -chance);
    }
  }

  // Adds the upper triangle of w (a b' + b a') / 2.
  VX_FN static void add_product(T (&sums)[21], const HeightJacobian<T>& a,
                                const HeightJacobian<T>& b, T w) {
    int at = 0;
    VX_UNROLL for (int i = 0; i < 6; ++i) {
      VX_UNROLL for (int j = i; j < 6; ++j) {
        sums[at++] += w / 2 * (a.of[i] * b.of[j] + b.of[i] * a.of[j]);
      }
    }
  }
};

template <class T>
void classify_shapes(Executor& exec, const Point<T>* eigenvalues, Index count, bool planar,
                     T widest, uint8_t* shapes) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> values = eigenvalues[i];
        const bool compact = values.x + values.y <= widest;
        shapes[i] = compact ? shape_of(values.x, values.y, values.z, planar) : kNoSurface;
      });
}

}  // namespace detail

void sum_agreement(Executor& exec, Partners partners, Tolerances tolerances, Index runs,
                   void* sums) {
  with_real(partners.moved.coordinates.type, [&]<class T>(T) {
    const auto squared = [](double length) { return T(length) * T(length); };
    const detail::AddAgreement<T> adder{detail::NormalsOf<T>(partners.normals),
                                        detail::NormalsOf<T>(partners.target_normals),
                                        detail::Rigid<T>::of(partners.motion),
                                        T(tolerances.bound),
                                        squared(tolerances.loss_scale),
                                        squared(tolerances.near),
                                        T(tolerances.off_plane),
                                        T(tolerances.cosine),
                                        squared(tolerances.coincident),
                                        T(tolerances.chance),
                                        tolerances.both_on_surface};
    detail::sum_in_runs<T>(exec, partners, adder, runs, static_cast<AgreementSums<T>*>(sums));
  });
}

void classify_shapes(Executor& exec, Typed eigenvalues, Index count, bool planar, double widest,
                     uint8_t* shapes) {
  with_real(eigenvalues.type, [&]<class T>(T) {
    detail::classify_shapes(exec, static_cast<const Point<T>*>(eigenvalues.data), count, planar,
                            T(widest), shapes);
  });
}

}  // namespace vx
