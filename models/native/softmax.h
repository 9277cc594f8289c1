// The output layer together with its softmax, its loss and their gradients.
//
// The vocabulary goes through in strips. Each strip's exponentials are taken, relative to its own
// maximum, while its logits are in the cache. Rows whose target is below zero are skipped.
#pragma once

#include <cmath>
#include <vector>

#include "product.h"

namespace rnn7 {

struct Output {
  long N, H, V;
  const float *features, *weight, *bias;  // [N, H], [H, V], [V]
  const int* targets;                     // [N]
};

template <class Precision>
class Softmax : Output {
  static constexpr long STRIP = 256, STRIP_VECTORS = STRIP / LANES;  // tokens of the vocabulary
  static constexpr long GROUPS = 16;  // of strips, each with its own sum of the features' gradient

  const Pool pool;
  const std::vector<long> live = live_rows();
  const long rows = live.size(), strips = ceil_div(V, STRIP);
  std::vector<float> maxima, sums;     // [strips, rows]
  std::vector<float> chosen, log_sum;  // [rows]: the target's logit, and the logsumexp of all

 public:
  Softmax(const Pool& pool, const Output& output)
      : Output(output),
        pool(pool.sized_for(1.0 * N * H * V)),
        maxima(strips * rows),
        sums(strips * rows),
        chosen(rows),
        log_sum(rows) {}

  void nats(float* out) {
    forward(nullptr, nullptr);
    put_nats(out);
  }

  // [N, V], with zeros in the rows that are skipped.
  void log_probabilities(float* out) {
    forward(nullptr, out);
    clear_skipped(out, V);
    pool.run(rows, [&](long i) {
      float* row = out + live[i] * V;
      for (long v = 0; v * LANES < V; v++) store(row, v, V, load(row, v, V) - log_sum[i]);
    });
  }

  void gradients(float* nats, float* d_features, float* d_weight, float* d_bias) {
    Scratch exponentials(strips * rows * STRIP_VECTORS);
    forward(exponentials, nullptr);
    put_nats(nats);
    auto columns = packed_columns<Precision>(pool, H, rows, live_features());
    long groups = std::min(GROUPS, strips), blocks = ceil_div(H, LANES);
    Scratch parts(groups * rows * blocks);
    pool.run(groups, [&](long group) {
      for (long first = strips * group / groups, s = first; s < strips * (group + 1) / groups;
           s++) {
        Vec* d_logits = exponentials + s * rows * STRIP_VECTORS;
        to_gradient(s, d_logits, d_bias);
        backward(s, d_logits, columns, d_weight,
                 {parts + group * rows * blocks, blocks, s > first});
      }
    });
    clear_skipped(d_features, H);
    pool.run_in_parts(rows, 64, [&](long first, long count) {
      for (long i = first * blocks; i < (first + count) * blocks; i++) {
        Vec sum{};
        for (long group = 0; group < groups; group++) sum += parts[group * rows * blocks + i];
        store(d_features + live[i / blocks] * H, i % blocks, H, sum);
      }
    });
  }

 private:
  // Finds `log_sum`. It keeps the exponentials [strips, rows, STRIP] or the logits, if asked to.
  void forward(Vec* exponentials, float* logits) {
    auto left = packed_rows<Precision>(pool, rows, H, live_features());
    pool.run(strips, [&](long s) {
      Panels<Precision> right(H, ceil_div(size_of(s), LANES));
      right.pack(0, right.words, strip_of(weight, s));
      constexpr long AT_ONCE = 8 * TILE_ROWS;
      Vec own[AT_ONCE * STRIP_VECTORS];
      for (long first = 0; first < rows; first += AT_ONCE) {
        long count = std::min(AT_ONCE, rows - first);
        Vec* scores = exponentials ? exponentials + (s * rows + first) * STRIP_VECTORS : own;
        multiply(left, count, right, {own, STRIP_VECTORS, false}, first);
        for (long i = 0; i < count; i++) {
          exponentiate(s, first + i, own + i * STRIP_VECTORS, scores + i * STRIP_VECTORS, logits);
        }
      }
    });
    pool.run_in_parts(rows, 256, [&](long first, long count) {
      for (long i = first; i < first + count; i++) {
        float top = maxima[i], sum = 0;
        for (long s = 1; s < strips; s++) top = std::max(top, maxima[s * rows + i]);
        for (long s = 0; s < strips; s++)
          sum += sums[s * rows + i] * std::exp(maxima[s * rows + i] - top);
        log_sum[i] = top + std::log(sum);
      }
    });
  }

  // Of row i in strip s.
  void exponentiate(long s, long i, Vec* scores, Vec* out, float* logits) {
    long size = size_of(s), vectors = ceil_div(size, LANES), target = targets[live[i]] - s * STRIP;
    for (long v = 0; v < vectors; v++) {
      scores[v] += strip_of(bias, s)(0, v);
      if (logits) store(logits + live[i] * V + s * STRIP, v, size, scores[v]);
    }
    if (0 <= target && target < size) chosen[i] = scores[target / LANES][target % LANES];
    for (long lane = size % LANES; 0 < lane && lane < LANES; lane++)
      scores[vectors - 1][lane] = -INFINITY;
    Vec tops = scores[0], total{};
    for (long v = 1; v < vectors; v++) tops = max(tops, scores[v]);
    float top = maxima[s * rows + i] = reduce(tops, [](Vec a, Vec b) { return max(a, b); });
    for (long v = 0; v < vectors; v++) total += out[v] = exp(scores[v] - top);
    sums[s * rows + i] = reduce(total, std::plus<>());
  }

  // From a strip's exponentials to its probabilities, less one at each target.
  void to_gradient(long s, Vec* values, float* d_bias) const {
    long size = size_of(s), vectors = ceil_div(size, LANES);
    Vec totals[STRIP_VECTORS] = {};
    for (long i = 0; i < rows; i++, values += STRIP_VECTORS) {
      float scale = std::exp(maxima[s * rows + i] - log_sum[i]);
      for (long v = 0; v < vectors; v++) values[v] *= scale;
      long target = targets[live[i]] - s * STRIP;
      if (0 <= target && target < size) values[target / LANES][target % LANES] -= 1;
      for (long v = 0; v < vectors; v++) totals[v] += values[v];
    }
    for (long v = 0; v < vectors; v++) store(d_bias + s * STRIP, v, size, totals[v]);
  }

  void backward(long s, const Vec* d_logits, const Columns<Precision>& columns, float* d_weight,
                Sums d_features) const {
    long size = size_of(s), vectors = ceil_div(size, LANES);
    auto get = [=](long i, long v) { return d_logits[i * STRIP_VECTORS + v]; };
    Panels<Precision> right(rows, vectors);
    right.pack(0, right.words, get);
    for (long first = 0; first < H; first += TILE_ROWS) {
      Vec tile[TILE_ROWS * STRIP_VECTORS];
      long count = std::min(TILE_ROWS, H - first);
      multiply(columns, count, right, {tile, STRIP_VECTORS, false}, first);
      for (long row = 0; row < count; row++) {
        float* out = d_weight + (first + row) * V + s * STRIP;
        for (long v = 0; v < vectors; v++) store(out, v, size, tile[row * STRIP_VECTORS + v]);
      }
    }
    Rows<Precision> left(rows, size);
    left.pack(0, rows, get);
    Panels<Precision> transposed(size, ceil_div(H, LANES));
    transposed.pack_transposed(0, transposed.vectors, H, strip_of(weight, s));
    multiply(left, rows, transposed, d_features);
  }

  void put_nats(float* out) const {
    clear_skipped(out, 1);
    for (long i = 0; i < rows; i++) out[live[i]] = log_sum[i] - chosen[i];
  }

  void clear_skipped(float* out, long size) const {
    for (long n = 0; n < N; n++) {
      if (targets[n] < 0) std::fill_n(out + n * size, size, 0.f);
    }
  }

  std::vector<long> live_rows() const {
    std::vector<long> found;
    for (long n = 0; n < N; n++) {
      if (targets[n] >= 0) found.push_back(n);
    }
    return found;
  }

  long size_of(long s) const { return std::min(STRIP, V - s * STRIP); }

  auto strip_of(const float* matrix, long s) const {
    return [start = matrix + s * STRIP, V = V, size = size_of(s)](long row, long v) {
      return load(start + row * V, v, size);
    };
  }

  auto live_features() const {
    return [this](long i, long v) { return load(features + live[i] * H, v, H); };
  }
};

}  // namespace rnn7
