// The output layer together with its softmax, its loss and their gradients.
//
// The vocabulary is processed in strips. While a strip of the weight is in the cache it gives the
// logits, their exponentials and its part of the features' gradient, none of them normalised yet.
// A second pass over the exponentials gives the weight's gradient. The target is left out of both,
// because its probability minus one, which may be tiny, is known only at the end.
//
// Rows whose target is negative are skipped.
//
// In a sampled softmax the vocabulary is the samples, and the targets' logits are given. A target
// then only names the sample to leave out, or is V if it was not drawn.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "matmul.h"

namespace rnn7 {

struct Output {
  long N, H, V;
  const float *features, *weight, *bias;  // [N, H], [H, V], [V]
  const int* targets;                     // [N]
  const float* target_logits;             // [N] in a sampled softmax, and otherwise null
};

class Softmax : Output {
  static constexpr long STRIP = 128, STRIP_VECTORS = STRIP / LANES;  // tokens of the vocabulary
  static constexpr long MOST_GROUPS = 16;   // of strips. Each group has its own partial sums
  static constexpr long MOST_PARTS = 8192;  // groups times rows. Many rows need few groups
  static constexpr long ROWS_AT_ONCE = AMX ? 64 : 48;
  // A row's greatest logit, minus its shift, must be in this range, or exp over- or underflows.
  static constexpr float LOWEST = -30, HIGHEST = 50;

  struct Row {
    float shift = 0, target_logit;  // subtracted from every logit; the target's logit
    float others, total;            // the sum of the exponentials, without and with the target's
  };
  struct Part {
    float greatest, others;
  };

  const Pool pool;
  const std::vector<long> live = live_rows();
  const long rows = live.size(), blocks = ceil_div(H, LANES), strips = ceil_div(V, STRIP);
  const long groups = count_groups();
  std::vector<Row> state = std::vector<Row>(rows);
  std::vector<Part> parts = std::vector<Part>(groups * rows);

  // These are stored only by the calls that need them.
  float* logits = nullptr;             // [N, V]
  std::optional<Panels> exponentials;  // [rows, V]
  Scratch d_parts, target_weights;     // [groups, rows, H], [rows, H]

 public:
  Softmax(const Pool& pool, const Output& output)
      : Output(output), pool(pool.sized_for(1.0 * N * H * V)) {
    for (long i = 0; target_logits && i < rows; i++) state[i].target_logit = target_logits[live[i]];
  }

  void cross_entropy(float* out) {
    forward();
    clear_skipped(out, 1);
    for (long i = 0; i < rows; i++) {  // A softplus keeps the digits of a tiny loss.
      float margin = std::log(state[i].others) + (state[i].shift - state[i].target_logit);
      out[live[i]] = std::max(margin, 0.f) + std::log1p(std::exp(-std::abs(margin)));
    }
  }

  // Writes [N, V], with zeros in the rows that are skipped.
  void log_probabilities(float* out) {
    logits = out;
    forward();
    clear_skipped(out, V);
    pool.run(rows, [&](long i) {
      float *row = out + live[i] * V, sum = log_sum(i);
      for (long v = 0; v * LANES < V; v++) store(row, v, V, min(load(row, v, V) - sum, Vec{}));
    });
  }

  void gradients(float* losses, float* d_features, float* d_weight, float* d_bias) {
    exponentials.emplace(rows, ceil_div(V, LANES));
    d_parts = Scratch(groups * rows * blocks), target_weights = Scratch(rows * blocks);
    cross_entropy(losses);
    features_gradient(d_features);
    weight_gradient(d_weight, d_bias);
  }

 private:
  // Logits are seldom large, so the first try shifts none, and need not know their maximum.
  void forward() {
    Rows left = packed_rows(pool, rows, H, [this](long i, long v) { return feature(i, v); });
    long at_once = round_up(ceil_div(rows, ceil_div(2 * pool.threads, groups)), ROWS_AT_ONCE);
    for (int tries = 0; tries < 2 && rows; tries++) {
      pool.run(groups * ceil_div(rows, at_once), [&](long job) {
        long first = job / groups * at_once;
        forward(left, job % groups, first, std::min(at_once, rows - first));
      });
      if (totals_in_range()) break;
    }
  }

  // Runs one group of strips, for `count` rows from `first`.
  void forward(const Rows& left, long group, long first, long count) {
    Scratch greatest(count), others(count), scores(ROWS_AT_ONCE * STRIP_VECTORS);
    std::fill_n(&greatest[0], count, broadcast(-INFINITY));
    std::fill_n(&others[0], count, Vec{});
    long start = strips * group / groups, end = strips * (group + 1) / groups;
    for (long s = start; s < end; s++) {
      long size = size_of(s), vectors = ceil_div(size, LANES);
      Panels right(H, vectors), transposed(size, exponentials ? blocks : 0);
      right.pack(strip_of(weight, s));
      transposed.pack_transposed(0, transposed.vectors, H, strip_of(weight, s));
      Rows strip(ROWS_AT_ONCE, size);
      Prefetch later;
      if (s + 1 < end) later.add(weight + (s + 1) * STRIP, H, 4 * size_of(s + 1), 4 * V);
      for (long row = first; row < first + count; row += ROWS_AT_ONCE) {
        long height = std::min(ROWS_AT_ONCE, first + count - row);
        if (exponentials) kept_at(s, row, height).prefetch(later);
        multiply(left, {row, 0, 0}, height, right, {scores, STRIP_VECTORS, false}, later);
        for (long i = row; i < row + height; i++) {
          Vec* row_scores = scores + (i - row) * STRIP_VECTORS;
          exponentiate(s, i, row_scores, greatest[i - first], others[i - first]);
        }
        if (!exponentials) continue;
        auto get = [block = &scores[0]](long i, long v) { return block[i * STRIP_VECTORS + v]; };
        strip.pack(0, height, get);
        Sums d_features{d_parts + (group * rows + row) * blocks, blocks, s > start};
        multiply(strip, {}, height, transposed, d_features, later);
        kept_at(s, row, height).pack(get);
      }
    }
    for (long i = 0; i < count; i++) {
      parts[group * rows + first + i] = {reduce(greatest[i], max), reduce(others[i], std::plus())};
    }
  }

  // Adds the bias to row i of strip s, and exponentiates it in place.
  INLINE void exponentiate(long s, long i, Vec* scores, Vec& greatest, Vec& others) {
    long size = size_of(s), vectors = ceil_div(size, LANES), target = targets[live[i]] - s * STRIP;
    auto biases = strip_of(bias, s);
    for (long v = 0; v < vectors; v++) scores[v] += biases(0, v);
    if (logits) store(logits + live[i] * V + s * STRIP, 0, vectors, size, scores);
    for (long j = size; j < vectors * LANES; j++) scores[j / LANES][j % LANES] = -INFINITY;
    if (0 <= target && target < size) {
      if (!target_logits) state[i].target_logit = scores[target / LANES][target % LANES];
      if (!target_logits && exponentials) keep_target_weights(i);
      scores[target / LANES][target % LANES] = -INFINITY;
    }
    Vec top = greatest, sum{}, shift = broadcast(state[i].shift);
    for (long v = 0; v < vectors; v++) {
      top = max(top, scores[v]);
      sum += scores[v] = exp(scores[v] - shift);
    }
    greatest = top, others += sum;
  }

  void keep_target_weights(long i) {
    float* out = (float*)(target_weights + i * blocks);
    const float* column = weight + targets[live[i]];
    for (long h = 0, size = H, stride = V; h < size; h++) out[h] = column[h * stride];
  }

  // Sums the groups' parts. A row that is out of range gets its greatest logit as its shift.
  bool totals_in_range() {
    bool in_range = true;
    for (long i = 0; i < rows; i++) {
      Row& row = state[i];
      float greatest = row.target_logit;
      row.others = 0;
      for (long group = 0; group < groups; group++) {
        greatest = std::max(greatest, parts[group * rows + i].greatest);
        row.others += parts[group * rows + i].others;
      }
      row.total = row.others + std::exp(row.target_logit - row.shift);
      if (greatest - row.shift < LOWEST || greatest - row.shift > HIGHEST) {
        row.shift = greatest, in_range = false;
      }
    }
    return in_range;
  }

  void features_gradient(float* out) const {
    clear_skipped(out, H);
    pool.run_in_parts(rows, 32, [&](long first, long count) {
      for (long i = first; i < first + count; i++) {
        Vec* sums = target_weights + i * blocks;
        if (target_logits) std::fill_n(sums, blocks, Vec{});  // The caller adds the target's part.
        for (long v = 0; v < blocks; v++) sums[v] *= -state[i].others;
        for (long group = 0; group < groups; group++) {
          for (long v = 0; v < blocks; v++) sums[v] += d_parts[(group * rows + i) * blocks + v];
        }
        float scale = 1 / state[i].total;
        for (long v = 0; v < blocks; v++) store(out + live[i] * H, v, H, sums[v] * scale);
        if (!target_logits) exponentials->set(i, targets[live[i]], -state[i].others);
      }
    });
  }

  // The features are divided by the total, so that the exponentials need no pass for that. A last
  // feature of 1 gives the bias's gradient.
  void weight_gradient(float* d_weight, float* d_bias) const {
    Vec one{};
    one[H % LANES] = 1;
    Columns left = packed_columns(pool, H + 1, rows, [=](long i, long v) {
      return (feature(i, v) + (v == H / LANES ? one : Vec{})) * (1 / state[i].total);
    });
    auto right = [&](Block block, Prefetch& later) {
      if (long next = block.at.depth + block.depth; next < rows) {
        long depth = std::min(Block::MOST_DEPTH, rows - next);
        Panels(*exponentials, {0, next, block.at.vector}, depth, block.vectors).prefetch(later);
      } else {
        float* out = d_weight + block.at.row * V + block.at.vector * LANES;
        later.add(out, std::min(block.rows, H - block.at.row), block.vectors * sizeof(Vec), 4 * V);
      }
      return Panels(*exponentials, block.at, block.depth, block.vectors);
    };
    auto put = [=](long row, long v, long count, const Vec* sums) {
      store(row < H ? d_weight + row * V : d_bias, v, count, V, sums);
    };
    blocked_matmul(pool, left, H + 1, exponentials->vectors, right, put);
  }

  void clear_skipped(float* out, long size) const {
    for (long n = 0; n < N; n++) {
      if (targets[n] < 0) std::fill_n(out + n * size, size, 0.f);
    }
  }

  long count_groups() const {
    long most = MOST_GROUPS;
    while (most > 1 && most * rows > MOST_PARTS) most /= 2;
    return std::min(most, ceil_div(strips, 2));
  }

  std::vector<long> live_rows() const {
    std::vector<long> indices;
    for (long n = 0; n < N; n++) {
      if (targets[n] >= 0) indices.push_back(n);
    }
    return indices;
  }

  Panels kept_at(long s, long row, long count) const {
    return {*exponentials, {0, row, s * STRIP_VECTORS}, count, ceil_div(size_of(s), LANES)};
  }

  float log_sum(long i) const { return std::log(state[i].total) + state[i].shift; }
  long size_of(long s) const { return std::min(STRIP, V - s * STRIP); }
  INLINE Vec feature(long i, long v) const { return load(features + live[i] * H, v, H); }

  struct Strip {
    const float* start;
    long stride, size;
    INLINE Vec operator()(long row, long v) const { return load(start + row * stride, v, size); }
  };
  Strip strip_of(const float* matrix, long s) const { return {matrix + s * STRIP, V, size_of(s)}; }
};

}  // namespace rnn7
