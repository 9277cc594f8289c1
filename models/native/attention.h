// Dot-product attention of packed queries, and its gradient. No padding is read on either side.
// The reference implementation is `attend_packed` in models/attention.py.
#pragma once

#include <numeric>
#include <vector>

#include "matmul.h"

namespace rnn7 {

struct AttentionInputs {
  long N, S, B, H;
  const float *queries, *memory;  // [N, H], [S, B, H]
  const int *positions, *mask;    // [N]: t * B + b, or -1 at padding; [S, B]
};

class Attention : AttentionInputs {
  using Indices = std::vector<long>;

  const Pool pool;
  std::vector<Indices> query_rows{size_t(B)}, memory_rows{size_t(B)};  // of each sequence

 public:
  Attention(const Pool& pool, const AttentionInputs& inputs)
      : AttentionInputs(inputs), pool(pool.sized_for(4.0 * N * S * H)) {
    for (long n = 0; n < N; n++) {
      if (positions[n] >= 0) query_rows[positions[n] % B].push_back(n);
    }
    for (long p = 0; p < S * B; p++) {
      if (mask[p]) memory_rows[p % B].push_back(p);
    }
  }

  void forward(float* attended) const {
    clear_padding(attended);
    pool.run(B, [&](long b) {
      Dense keys = gather(memory, memory_rows[b]);
      Dense weights = softmax(multiplied(gather(queries, query_rows[b]), false, keys, true));
      scatter(multiplied(weights, false, keys, false), attended, query_rows[b]);
    });
  }

  // The memory serves as both the keys and the values. The weights are computed again.
  void backward(const float* d_attended, float* d_queries, float* d_memory) const {
    clear_padding(d_queries);
    for (long p = 0; p < S * B; p++) {
      if (!mask[p]) std::fill_n(d_memory + p * H, H, 0.f);
    }
    pool.run(B, [&](long b) {
      Dense keys = gather(memory, memory_rows[b]);
      Dense sequence_queries = gather(queries, query_rows[b]);
      Dense d_out = gather(d_attended, query_rows[b]);
      Dense weights = softmax(multiplied(sequence_queries, false, keys, true));
      Dense d_scores = softmax_gradient(weights, multiplied(d_out, false, keys, true));
      scatter(multiplied(d_scores, false, keys, false), d_queries, query_rows[b]);
      Dense d_keys = multiplied(d_scores, true, sequence_queries, false);
      Dense d_values = multiplied(weights, true, d_out, false);
      for (long v = 0; v * LANES < d_keys.rows * H; v++) d_keys.data[v] += d_values.data[v];
      scatter(d_keys, d_memory, memory_rows[b]);
    });
  }

 private:
  // A row-major matrix of one sequence, which stays in the cache.
  struct Dense {
    long rows, columns;
    Scratch data{ceil_div(rows * columns, LANES)};

    float* row(long i) const { return (float*)&data[0] + i * columns; }
  };

  static Dense multiplied(const Dense& a, bool a_transposed, const Dense& b, bool b_transposed) {
    Dense result{a_transposed ? a.columns : a.rows, b_transposed ? b.rows : b.columns};
    if (result.rows && result.columns) {
      matmul(Pool{1, nullptr}, {a.row(0), a.columns}, a_transposed, {b.row(0), b.columns},
             b_transposed, result.rows, a_transposed ? a.rows : a.columns, result.columns,
             result.row(0));
    }
    return result;
  }

  static Dense softmax(Dense scores) {
    for (long i = 0, size = scores.columns; size && i < scores.rows; i++) {
      float *row = scores.row(i), greatest = *std::max_element(row, row + size);
      for (long v = 0; v * LANES < size; v++)
        store(row, v, size, exp(load(row, v, size) - greatest));
      float scale = 1 / std::accumulate(row, row + size, 0.f);
      for (long v = 0; v * LANES < size; v++) store(row, v, size, load(row, v, size) * scale);
    }
    return scores;
  }

  // Turns the gradient of a softmax's `weights` into that of its scores.
  static Dense softmax_gradient(const Dense& weights, Dense gradient) {
    for (long i = 0, size = weights.columns; i < weights.rows; i++) {
      float *row = gradient.row(i), *weight = weights.row(i);
      float mean = std::inner_product(row, row + size, weight, 0.f);
      for (long s = 0; s < size; s++) row[s] = weight[s] * (row[s] - mean);
    }
    return gradient;
  }

  Dense gather(const float* from, const Indices& rows) const {
    Dense result{long(rows.size()), H};
    for (long i = 0; i < result.rows; i++) std::copy_n(from + rows[i] * H, H, result.row(i));
    return result;
  }

  void scatter(const Dense& from, float* to, const Indices& rows) const {
    for (long i = 0; i < from.rows; i++) std::copy_n(from.row(i), H, to + rows[i] * H);
  }

  void clear_padding(float* rows) const {
    for (long n = 0; n < N; n++) {
      if (positions[n] < 0) std::fill_n(rows + n * H, H, 0.f);
    }
  }
};

}  // namespace rnn7
