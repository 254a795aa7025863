// How well two clouds' surfaces agree at a pose. The symbols are explained at AgreementSums.
#include "mapping/pairs.hpp"
#include "mapping/surfaces.hpp"

namespace vx {
namespace detail {

template <class T>
struct AddAgreement {
  NormalsOf<T> source, target;
  Rigid<T> motion;
  T bound, squared_scale, squared_near, off_plane, cosine, squared_coincident;
  bool both_on_surface;

  VX_FN void operator()(AgreementSums<T>& sums, const Pair<T>& pair) const {
    const Point<T> r = pair.residual;
    const T squared = dot(r, r);
    const bool paired = squared <= bound;
    if (paired) {
      sums.pairs += 1;
      sums.squared_distances += squared;
    }
    if (!source.on_surface(pair.source) || !is_finite(squared)) return;

    const Point<T> m = motion.rotated(source[pair.source]);
    const Point<T> given = target[pair.target].finite() ? target[pair.target] : Point<T>{};
    const Point<T> n = scaled(given, T(dot(given, m) < 0 ? -1 : 1));
    const T height = dot(n, r);
    const bool in_plane = dot(n, m) >= cosine && greater(height, -height) <= off_plane;
    const bool partner_on_surface = target.on_surface(pair.target);
    const bool near = squared <= squared_near && (partner_on_surface || !both_on_surface);
    const bool agrees = near && (in_plane || squared <= squared_coincident);
    const bool crosses = paired && partner_on_surface;
    const T w = crosses ? robust_weight(height * dot(m, r), squared_scale) : 0;

    const HeightJacobian<T> own(pair.offset, m), other(pair.offset, n);
    const T if_near = near ? 1 : 0, if_agrees = agrees ? 1 : 0;
    int at = 0;
    VX_UNROLL for (int i = 0; i < 6; ++i) {
      VX_UNROLL for (int j = i; j < 6; ++j, ++at) {
        const T both = (own.of[i] * other.of[j] + other.of[i] * own.of[j]) / 2;
        sums.crossing[at] += w * both;
        sums.agreeing[at] += if_agrees * both;
        sums.near[at] += if_near * own.of[i] * own.of[j];
      }
    }
    sums.near_points += if_near;
    sums.agreeing_points += if_agrees;
    add_mass(sums, pair.offset, w);
  }
};

template <class T>
void flag_surfaces(Executor& exec, const Point<T>* eigenvalues, Index count, bool planar, T widest,
                   uint8_t* flags) {
  for_each_scalar(
      exec, count, VX_KERNEL(Index i) {
        const Point<T> values = eigenvalues[i];
        flags[i] = samples_a_surface(values.x, values.y, values.z, planar) &&
                   values.x + values.y <= widest;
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
                                        tolerances.both_on_surface};
    detail::sum_in_runs<T>(exec, partners, adder, runs, static_cast<AgreementSums<T>*>(sums));
  });
}

void flag_surfaces(Executor& exec, Typed eigenvalues, Index count, bool planar, double widest,
                   uint8_t* flags) {
  with_real(eigenvalues.type, [&]<class T>(T) {
    detail::flag_surfaces(exec, static_cast<const Point<T>*>(eigenvalues.data), count, planar,
                          T(widest), flags);
  });
}

}  // namespace vx
