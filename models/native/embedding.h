// A tied embedding, which looks tokens up among the columns of the output weight [H, V], and its
// gradient. The reference implementation is `embed` in models/output.py.
//
// A thread takes a band of LANES rows of the weight, and transposes it one square at a time.
#pragma once

#include <numeric>
#include <vector>

#include "runtime.h"

namespace rnn7 {

class TiedEmbedding {
  static constexpr long SQUARES_AHEAD = 4, LOOKUPS_AHEAD = 16;  // in prefetching

  const long N, H, V;
  const int* ids;  // [N]
  const Pool pool;
  std::vector<long> order;  // the lookups, sorted by their ids

 public:
  TiedEmbedding(const Pool& pool, long N, long H, long V, const int* ids)
      : N(N), H(H), V(V), ids(ids), pool(pool.sized_for(30.0 * N * H)), order(N) {
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [=](long a, long b) { return ids[a] < ids[b]; });
  }

  void forward(const float* weight, float* vectors) const {
    pool.run(ceil_div(H, LANES), [&](long band) {
      const float* rows = weight + band * LANES * V;
      Vec square[LANES] = {}, columns[LANES];
      for (long next = 0; next < N;) {
        long v = ids[order[next]] / LANES;
        for (long i = 0; i < height(band); i++) {
          __builtin_prefetch(rows + i * V + (v + SQUARES_AHEAD) * LANES);
          square[i] = load(rows + i * V, v, V);
        }
        transpose(square, columns, 1, LANES);
        next = each_lookup(next, v, vectors + band * LANES, [&](long n, long column) {
          store(vectors + n * H, band, H, columns[column]);
        });
      }
    });
  }

  void backward(const float* d_vectors, float* d_weight) const {
    pool.run(ceil_div(H, LANES), [&](long band) {
      float* rows = d_weight + band * LANES * V;
      for (long v = 0, next = 0; v * LANES < V; v++) {
        Vec columns[LANES], square[LANES];
        UNROLL for (long i = 0; i < LANES; i++) columns[i] = Vec{};
        next = each_lookup(next, v, d_vectors + band * LANES, [&](long n, long column) {
          columns[column] += load(d_vectors + n * H, band, H);
        });
        transpose(columns, square, 1, LANES);
        for (long i = 0; i < height(band); i++) {
          __builtin_prefetch(rows + i * V + (v + SQUARES_AHEAD) * LANES, 1);
          store(rows + i * V, v, V, square[i]);
        }
      }
    });
  }

 private:
  long height(long band) const { return std::min(LANES, H - band * LANES); }

  // Calls visit(n, column) for each lookup in square v, and prefetches later rows of `vectors`.
  // Those lookups begin at `next` in the order, and it returns where they end.
  template <class Visit>
  INLINE long each_lookup(long next, long v, const float* vectors, Visit visit) const {
    for (; next < N && ids[order[next]] / LANES == v; next++) {
      __builtin_prefetch(vectors + order[std::min(next + LOOKUPS_AHEAD, N - 1)] * H);
      visit(order[next], ids[order[next]] % LANES);
    }
    return next;
  }
};

}  // namespace rnn7
