// Clipping, the optimizer's rule and weight decay, in one pass over each array.
// training/optimizer.py has the plain twin.
#pragma once

#include <cmath>
#include <vector>

#include "runtime.h"

namespace rnn7 {

// An array of weights. A rule that keeps no running mean, or none of the square, has null there.
struct Leaf {
  long size;
  bool decays;
  const float* gradient;
  float *weight, *mean, *mean_square;
};

// In the order of training/fused_update.py. A `clamp` or a `cutoff_norm` of 0 is off.
struct Rule {
  float rate, scale, clamp, cutoff_norm, weight_decay;
  float mean_keeps, mean_takes, mean_correction;
  float square_keeps, square_takes, square_correction, epsilon;
};

class Update : Rule {
  static constexpr long PIECE = 1 << 14;  // floats

  const std::vector<Leaf> pieces;
  const Pool pool;

 public:
  Update(const Pool& pool, const Rule& rule, const std::vector<Leaf>& leaves)
      : Rule(rule), pieces(cut(leaves)), pool(pool.sized_for(30.0 * PIECE * pieces.size())) {
    if (!clamp) clamp = INFINITY;
  }

  void apply() const {
    float norm = cutoff_norm ? global_norm() : 0;
    float shrink = !cutoff_norm || norm < cutoff_norm ? 1 : cutoff_norm / norm;
    pool.run(pieces.size(), [&](long i) { apply(*this, pieces[i], shrink); });
  }

 private:
  static INLINE Vec clamped(const Rule& rule, const Leaf& piece, long v) {
    Vec gradient = load(piece.gradient, v, piece.size) * rule.scale;
    return min(max(gradient, broadcast(-rule.clamp)), broadcast(rule.clamp));
  }

  // `rule` and `piece` are copies, so the compiler knows that the stores leave them alone.
  static void apply(const Rule rule, const Leaf piece, float shrink) {
    float decay = piece.decays ? rule.weight_decay : 0;
    for (long v = 0, size = piece.size; v * LANES < size; v++) {
      Vec gradient = clamped(rule, piece, v) * shrink, step = gradient;
      if (piece.mean) {
        Vec mean = rule.mean_keeps * load(piece.mean, v, size) + rule.mean_takes * gradient;
        store(piece.mean, v, size, mean);
        step = mean * rule.mean_correction;
      }
      if (piece.mean_square) {
        Vec square = rule.square_keeps * load(piece.mean_square, v, size) +
                     rule.square_takes * (gradient * gradient);
        store(piece.mean_square, v, size, square);
        step /= sqrt(square * rule.square_correction) + rule.epsilon;
      }
      Vec weight = load(piece.weight, v, size);
      store(piece.weight, v, size, weight - rule.rate * (step + decay * weight));
    }
  }

  float global_norm() const {
    std::vector<float> sums(pieces.size());
    pool.run(pieces.size(), [&](long i) {
      Vec sum{};
      for (long v = 0; v * LANES < pieces[i].size; v++) {
        Vec gradient = clamped(*this, pieces[i], v);
        sum += gradient * gradient;
      }
      sums[i] = reduce(sum, std::plus());
    });
    double total = 0;
    for (float sum : sums) total += sum;
    return std::sqrt(total);
  }

  static std::vector<Leaf> cut(const std::vector<Leaf>& leaves) {
    std::vector<Leaf> pieces;
    for (const Leaf& leaf : leaves) {
      for (long at = 0; at < leaf.size; at += PIECE) {
        auto from = [at](float* array) { return array ? array + at : nullptr; };
        pieces.push_back({std::min(PIECE, leaf.size - at), leaf.decays, leaf.gradient + at,
                          leaf.weight + at, from(leaf.mean), from(leaf.mean_square)});
      }
    }
    return pieces;
  }
};

}  // namespace rnn7
