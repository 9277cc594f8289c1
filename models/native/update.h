// Clipping, the optimizer's rule and weight decay, in one pass over each array.
// The reference implementation is training/optimizer.py.
#pragma once

#include <cmath>
#include <vector>

#include "runtime.h"

namespace rnn7 {

// An array of weights. `mean` and `mean_square` are null if the optimizer does not keep them.
struct Leaf {
  long size;
  bool decays;
  const float* gradient;
  float *weight, *mean, *mean_square;
};

// The fields are in the order of training/fused_update.py. A clipping limit of 0 is off.
struct Rule {
  float learning_rate, scale, clamp, cutoff_norm, weight_decay;
  float mean_decay, mean_gain, mean_correction;
  float square_decay, square_gain, square_correction, epsilon;
};

class Update : Rule {
  static constexpr long CHUNK = 1 << 14;  // floats

  const std::vector<Leaf> chunks;
  const Pool pool;

 public:
  Update(const Pool& pool, const Rule& rule, const std::vector<Leaf>& leaves)
      : Rule(rule), chunks(cut(leaves)), pool(pool.sized_for(30.0 * CHUNK * chunks.size())) {
    if (!clamp) clamp = INFINITY;
  }

  void apply() const {
    float norm = cutoff_norm ? global_norm() : 0;
    float shrink = !cutoff_norm || norm < cutoff_norm ? 1 : cutoff_norm / norm;
    pool.run(chunks.size(), [&](long i) { apply(*this, chunks[i], shrink); });
  }

 private:
  static INLINE Vec clamped(const Rule& rule, const Leaf& chunk, long v) {
    Vec gradient = load(chunk.gradient, v, chunk.size) * rule.scale;
    return min(max(gradient, broadcast(-rule.clamp)), broadcast(rule.clamp));
  }

  // `rule` and `chunk` are copies, so the compiler knows that the stores leave them alone.
  static void apply(const Rule rule, const Leaf chunk, float shrink) {
    float decay = chunk.decays ? rule.weight_decay : 0;
    for (long v = 0, size = chunk.size; v * LANES < size; v++) {
      Vec gradient = clamped(rule, chunk, v) * shrink, step = gradient;
      if (chunk.mean) {
        Vec mean = rule.mean_decay * load(chunk.mean, v, size) + rule.mean_gain * gradient;
        store(chunk.mean, v, size, mean);
        step = mean * rule.mean_correction;
      }
      if (chunk.mean_square) {
        Vec square = rule.square_decay * load(chunk.mean_square, v, size) +
                     rule.square_gain * (gradient * gradient);
        store(chunk.mean_square, v, size, square);
        step /= sqrt(square * rule.square_correction) + rule.epsilon;
      }
      Vec weight = load(chunk.weight, v, size);
      store(chunk.weight, v, size, weight - rule.learning_rate * (step + decay * weight));
    }
  }

  float global_norm() const {
    std::vector<float> sums(chunks.size());
    pool.run(chunks.size(), [&](long i) {
      Vec sum{};
      for (long v = 0; v * LANES < chunks[i].size; v++) {
        Vec gradient = clamped(*this, chunks[i], v);
        sum += gradient * gradient;
      }
      sums[i] = reduce(sum, std::plus());
    });
    double total = 0;
    for (float sum : sums) total += sum;
    return std::sqrt(total);
  }

  static std::vector<Leaf> cut(const std::vector<Leaf>& leaves) {
    std::vector<Leaf> chunks;
    for (const Leaf& leaf : leaves) {
      for (long at = 0; at < leaf.size; at += CHUNK) {
        auto from = [at](float* array) { return array ? array + at : nullptr; };
        chunks.push_back({std::min(CHUNK, leaf.size - at), leaf.decays, leaf.gradient + at,
                          leaf.weight + at, from(leaf.mean), from(leaf.mean_square)});
      }
    }
    return chunks;
  }
};

}  // namespace rnn7
