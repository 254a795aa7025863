// Searches that write their neighbours out.
#include "neighbors/few_results.hpp"
#include "neighbors/list_results.hpp"
#include "neighbors/packets.hpp"

namespace vx {
namespace detail {

template <class T>
struct alignas(4 * sizeof(T)) Four {
  T values[4];
};

template <class T>
struct ListWriter {
  Neighbors out;

  VX_FN Index begin(Index query) const { return out.splits ? out.splits[query] : query * out.k; }
  VX_FN Index length(Index query) const {
    return out.splits ? out.splits[query + 1] - out.splits[query] : out.k;
  }
  VX_FN T* distances() const { return static_cast<T*>(out.distances); }
  VX_FN bool by_index() const {
    return out.listing == Listing::kFirsts || out.listing == Listing::kBall;
  }

  struct Entry {
    T distance;
    Row index;
  };

  VX_FN Entry entry(const Tree<T>& tree, T squared, Row index) const {
    const bool pointnet = out.listing == Listing::kSquared || out.listing == Listing::kBall;
    const bool is_rooted = !pointnet && out.listing != Listing::kSquaredDistances;
    const bool found = index != kLastRow;
    if (!found) return {kInfinity<T>, pointnet ? 0 : kNoRow};
    return {is_rooted ? square_root(squared) : squared, pointnet ? index - tree.first_row : index};
  }

  VX_FN void write(const Tree<T>& tree, Index at, T squared, Row index) const {
    const Entry written = entry(tree, squared, index);
    distances()[at] = written.distance;
    out.indices[at] = written.index;
  }

  // A GPU's lanes write far apart, so each store is a transaction of its own, whatever its width.
  // Returns false for a list that is not full, or not made of aligned fours.
  template <class List>
  VX_FN bool write_in_fours(const Tree<T>& tree, Index begin, const List& list) const {
    const uintptr_t addresses = uintptr_t(distances() + begin) | uintptr_t(out.indices + begin);
    if (list.size < list.capacity || list.size % 4 != 0 || addresses % 16 != 0) return false;
    VX_KEEP_LOOP for (Index i = 0; i < list.size; i += 4) {
      Four<T> lengths;
      Four<Row> rows;
      VX_UNROLL for (int j = 0; j < 4; ++j) {
        const Entry next = entry(tree, list.distances[i + j], list.indices[i + j]);
        lengths.values[j] = next.distance;
        rows.values[j] = next.index;
      }
      *reinterpret_cast<Four<T>*>(distances() + begin + i) = lengths;
      *reinterpret_cast<Four<Row>*>(out.indices + begin + i) = rows;
    }
    return true;
  }
};

template <class T>
struct ListFew {
  static constexpr bool kNarrows = true;
  static constexpr int kRegisters = kFewRegisters<T>;
  ListWriter<T> writer;
  T bound;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    const int k = static_cast<int>(writer.out.k);
    FewResults<T, N> results(k, walk.bounds);
    if (!walk.visit(results)) return false;
    results.for_each_result(k, [&](int lane, int rank, T distance, Row index) {
      const Row query = walk.queries[lane];
      if (query < 0 || rank >= writer.length(query)) return;
      writer.write(walk.tree, writer.begin(query) + rank, distance, index);
    });
    return true;
  }
};

template <class T, class List>
struct ListMany {
  static constexpr bool kNarrows = true;
  static constexpr int kRegisters = List::kRegisters;
  ListWriter<T> writer;
  T bound;

  VX_FN bool asks(Row) const { return true; }

  template <int N, class Crew>
  VX_DEVICE bool answer(const Walk<T, N, Crew>& walk) const {
    ListResults<T, N, List> results;
    results.by_index = writer.by_index();
    for (int lane = 0; lane < N; ++lane) {
      const Row query = walk.queries[lane];
      const Index begin = query < 0 ? 0 : writer.begin(query);
      results.lists[lane].start(query < 0 ? 0 : writer.length(query), writer.distances() + begin,
                                writer.out.indices + begin);
    }
    if (!results.collect(walk, writer.out.k)) return false;
    VX_KEEP_LOOP for (int lane = 0; lane < N; ++lane) {
      const List& list = results.lists[lane];
      if (list.capacity == 0) continue;
      const Index begin = writer.begin(walk.queries[lane]);
      if constexpr (N == 1 && sizeof(T) == 4) {
        if (writer.write_in_fours(walk.tree, begin, list)) continue;
      }
      const bool repeats = writer.out.listing == Listing::kBall && list.size > 0;
      const Row padding = repeats ? list.indices[0] : kLastRow;
      for (Index i = list.size; i < list.capacity; ++i)
        writer.write(walk.tree, begin + i, 0, padding);
      for (Index i = 0; i < list.size; ++i) {
        writer.write(walk.tree, begin + i, list.distances[i], list.indices[i]);
      }
    }
    return true;
  }
};

}  // namespace detail

void search(Executor& exec, Forest forest, Queries queries, double bound, Neighbors out) {
  if (out.k == 0) return;
  with_real(forest.type, [&]<class T>(T) {
    const detail::ListWriter<T> writer{out};
    const auto run = [&](auto job) { for_each_packet<T>(exec, forest, queries, job, out.k); };
    if (out.k <= FewResults<T, 1>::kMost && !writer.by_index()) {
      return run(detail::ListFew<T>{writer, T(bound)});
    }
    with_list<T>(out.k,
                 [&]<class List>(List) { run(detail::ListMany<T, List>{writer, T(bound)}); });
  });
}

}  // namespace vx
