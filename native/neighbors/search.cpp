#include "neighbors/count_results.hpp"
#include "neighbors/list_results.hpp"
#include "primitives/arrays.hpp"
#include "primitives/scan.hpp"

namespace vx {

void search(Executor& exec, Forest forest, Queries queries, double bound, Neighbors out) {
  if (out.k == 0) return;
  with_real(forest.type, [&]<class T>(T) {
    const ListJob<T> job{static_cast<T>(bound), out};
    if (out.k > SortedList<T>::kMost) {
      for_each_packet<ManyResults, T>(exec, forest, queries, job, out.k);
    } else if (out.k > 3 || out.listing == Listing::kByIndex) {
      for_each_packet<SeveralResults, T>(exec, forest, queries, job, out.k);
    } else {
      for_each_packet<FewResults, T>(exec, forest, queries, job, out.k);
    }
  });
}

std::pair<Index, Index> count_neighbors(Executor& exec, Forest forest, Queries queries,
                                        double bound, Index most, Index most_in_all,
                                        Index* splits) {
  const Index count = queries.points.total();
  const Scratch<CountTally> tally(exec, 1);
  fill_bytes(exec, tally.get(), 0, sizeof(CountTally));
  with_real(forest.type, [&]<class T>(T) {
    const CountJob<T> job{static_cast<T>(bound), most, most_in_all, splits, tally.get()};
    for_each_packet<CountResults, T>(exec, forest, queries, job, most);
  });
  exclusive_scan(exec, splits, count + 1);
  return {exec.read(splits + count), exec.read(tally.get()).longest};
}

}  // namespace vx
