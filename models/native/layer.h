// One recurrent layer over a sequence, and its backward pass (BPTT).
//
// The gates at position p = t * B + b are table[ids[p]] + inputs[p] W_input + h W_recurrent. The
// table is the bias alone or, with E = 0, the gates of each token. An id below zero is padding:
// nothing is computed there, and the carry passes through. Threads share out the batch.
//
// In here gates lie unit block by unit block: vector v is gate v % GATES of block v / GATES. A
// tile of a product then has all that the cell needs, which runs while the tile is in the cache.
#pragma once

#include <vector>

#include "cells.h"
#include "product.h"

namespace rnn7 {

struct Sequence {
  long T, B, E, H, table_rows;
  const int* ids;                      // [T, B]
  const float *table, *inputs;         // [table_rows, G], [T, B, E]
  const float *w_input, *w_recurrent;  // [E, G], [H, G]
  const float *first_h, *first_c;      // [B, H]
  float *h, *c;                        // [T, B, H]
  float* saved;                        // [blocks, T * B | 1, SAVED, LANES], if a gradient follows
};

struct Gradients {
  const float *h, *last_h, *last_c;  // given: [T, B, H], [B, H], [B, H]
  float *table, *inputs, *w_input, *w_recurrent, *first_h, *first_c;
};

template <class Cell>
class Layer : Sequence {
  using Positions = std::vector<long>;
  static constexpr long GATES = Cell::GATES, SAVED = Cell::SAVED;
  // Whether the gates' shares from the input and from h have the same gradient.
  static constexpr bool SHARED = Cell::recurrent_slot(GATES - 1) == GATES - 1;
  const long G = GATES * H, blocks = ceil_div(H, LANES), vectors = GATES * blocks;
  const long stride = vectors | 1;  // of a row of gates; odd, so that rows share no cache sets
  const Pool pool;

 public:
  Layer(const Pool& pool, const Sequence& sequence)
      : Sequence(sequence), pool(pool.sized_for(1.0 * T * B * (E + H) * G)) {}

  void forward() const {
    constexpr long WIDTH = TILE_VECTORS / GATES * GATES;
    Panels input(E, vectors, WIDTH), recurrent(H, vectors, WIDTH);
    input.pack(pool, gates_of(w_input));
    recurrent.pack(pool, gates_of(w_recurrent));
    Scratch rows(table_rows * vectors);
    for (long row = 0; row < table_rows; row++) {
      for (long v = 0; v < vectors; v++) rows[row * vectors + v] = gates_of(table)(row, v);
    }
    over_the_batch([&](long first, long count) { forward(first, count, rows, input, recurrent); });
  }

  void backward(const Gradients& d) const {
    {
      auto input = transposed(w_input, E), recurrent = transposed(w_recurrent, H);
      over_the_batch([&](long first, long count) { backward(first, count, input, recurrent, d); });
    }
    Positions live = live_positions(0, T, 0, B);
    if constexpr (SHARED) {
      weight_gradients<true, true>(live, d);
    } else {
      weight_gradients<true, false>(live, d);
      weight_gradients<false, true>(live, d);
    }
  }

 private:
  // Over `count` rows of the batch from `first`.
  void forward(long first, long count, const Vec* rows, const Panels& input,
               const Panels& recurrent) const {
    long span = steps_at_once(count);
    Rows xs(span * count, E), hs(count, H);
    Scratch from_x(span * count * stride);
    Prefetch nothing;
    for (long start = 0; start < T; start += span) {
      long end = std::min(start + span, T);
      Positions ahead = live_positions(start, end, first, count);
      for (size_t i = 0; i < ahead.size(); i++) {
        std::copy_n(rows + ids[ahead[i]] * vectors, vectors, from_x + i * stride);
      }
      xs.pack(0, ahead.size(), [&](long i, long v) { return load(inputs + ahead[i] * E, v, E); });
      if (E) multiply(xs, {}, ahead.size(), input, {from_x, stride, true}, nothing);
      for (long t = start, done = 0; t < end; t++) {
        for (long p = t * B + first; p < t * B + first + count; p++) {
          if (ids[p] >= 0) continue;
          std::copy_n(h_before(p), H, h + p * H);
          if (Cell::HAS_MEMORY) std::copy_n(c_before(p), H, c + p * H);
        }
        Positions live = live_positions(t, t + 1, first, count);
        hs.pack(0, live.size(), [&](long i, long v) { return load(h_before(live[i]), v, H); });
        time_step(live, from_x + done * stride, hs, recurrent, t % 2);
        done += live.size();
      }
    }
  }

  void time_step(const Positions& live, const Vec* from_x, const Rows& hs, const Panels& recurrent,
                 bool backwards) const {
    Prefetch nothing;
    recurrent.each_panel(backwards, H, [&](const Panel& panel, const Vec* next) {
      long first = panel.first_vector;
      for (long row = 0, rows = live.size(), tile = 0, height; row < rows; row += height, tile++) {
        height = hs.tile_height(rows - row);
        for (long i = row; i < row + height; i++) prefetch(live[i], first / GATES);
        Vec from_h[TILE_ROWS][TILE_VECTORS];
        multiply_tile(hs.tile(row), height, tile, panel, next, {from_h[0], TILE_VECTORS, false},
                      nothing);
        for (long v = first; v < first + panel.vectors; v += GATES) {
          Vec gates[TILE_ROWS][SAVED];
          for (long i = 0; i < height; i++) {
            Cell::activate(from_x + (row + i) * stride + v, from_h[i] + v - first, gates[i]);
          }
          for (long i = 0; i < height; i++) step(live[row + i], v / GATES, gates[i]);
        }
      }
    });
  }

  // So that what a step needs arrives while other work runs.
  INLINE void prefetch(long p, long block) const {
    for (long j = 0; saved && j < SAVED; j++) __builtin_prefetch(saved_at(p, block) + j * LANES, 1);
    __builtin_prefetch(h + p * H + block * LANES, 1);
    if (Cell::HAS_MEMORY) __builtin_prefetch(c + p * H + block * LANES, 1);
  }

  INLINE void step(long p, long block, Vec* gates) const {
    Carry after = Cell::advance(carry_at(h_before(p), c_before(p), block), gates);
    if (saved) keep(p, block, gates);
    store(h + p * H, block, H, after.h);
    if (Cell::HAS_MEMORY) store(c + p * H, block, H, after.c);
  }

  void backward(long first, long count, const Panels& input, const Panels& recurrent,
                const Gradients& d) const {
    long span = steps_at_once(count), most = span * count, depth = vectors * LANES;
    Rows d_from_h(most, depth), d_from_x(SHARED ? 0 : most, depth);
    long width = std::max(blocks, input.vectors) | 1;
    Scratch d_h(count * blocks), d_c(count * blocks), sums(most * width);
    for (long i = 0; i < count * blocks; i++) {
      d_h[i] = load(d.last_h + (first + i / blocks) * H, i % blocks, H);
      d_c[i] = load(d.last_c + (first + i / blocks) * H, i % blocks, H);
    }
    Prefetch nothing;
    Positions packed;  // those whose inputs' gradient is still to come
    for (long t = T - 1; t >= 0; t--) {
      long start = t * B + first, earlier = packed.size();
      for (long row = 0, p = start; row < count; row++, p++) {
        Vec *row_h = d_h + row * blocks, *row_c = d_c + row * blocks;
        for (long block = 0; block < blocks; block++) row_h[block] += load(d.h + p * H, block, H);
        if (ids[p] < 0) {
          std::fill_n(d.inputs + p * E, E, 0.f);
          continue;
        }
        for (long block = 0; block < blocks; block++)
          step_back(p, block, row_h[block], row_c[block]);
        d_from_h.pack(packed.size(), 1, [&](long, long v) { return d_gate<true>(p, v); });
        if (!SHARED)
          d_from_x.pack(packed.size(), 1, [&](long, long v) { return d_gate<false>(p, v); });
        packed.push_back(p);
      }
      long rows = packed.size() - earlier;
      multiply(d_from_h, {earlier, 0, 0}, rows, recurrent, {sums, width, false}, nothing, t % 2);
      for (long i = 0; i < rows; i++) {
        Vec* row_h = d_h + (packed[earlier + i] - start) * blocks;
        for (long block = 0; block < blocks; block++) row_h[block] += sums[i * width + block];
      }
      if (t % span) continue;
      multiply(SHARED ? d_from_h : d_from_x, {}, packed.size(), input, {sums, width, false},
               nothing);
      for (size_t i = 0; i < packed.size(); i++) {
        float* out = d.inputs + packed[i] * E;
        for (long v = 0; v < input.vectors; v++) store(out, v, E, sums[i * width + v]);
      }
      packed.clear();
    }
    for (long i = 0; i < count * blocks; i++) {
      store(d.first_h + (first + i / blocks) * H, i % blocks, H, d_h[i]);
      store(d.first_c + (first + i / blocks) * H, i % blocks, H, d_c[i]);
    }
  }

  INLINE void step_back(long p, long block, Vec& d_h, Vec& d_c) const {
    if (p >= B) prefetch(p - B, block);
    Carry before = carry_at(h_before(p), c_before(p), block);
    Carry after = carry_at(h + p * H, Cell::HAS_MEMORY ? c + p * H : nullptr, block);
    Vec kept[SAVED];
    UNROLL for (long j = 0; j < SAVED; j++) kept[j] = load(saved_at(p, block) + j * LANES);
    Carry back = Cell::backward(before, after, {d_h, d_c}, kept);
    keep(p, block, kept);
    d_h = back.h, d_c = back.c;
  }

  // The sum over the live positions of the outer product of [h, input] and the gates' gradient,
  // for either weight or both. The table's gradient is summed in the input's pass over the gates.
  template <bool RECURRENT, bool INPUT>
  void weight_gradients(const Positions& live, const Gradients& d) const {
    long h_vectors = RECURRENT ? blocks : 0, h_rows = h_vectors * LANES;
    long rows = INPUT && E ? h_rows + E : RECURRENT ? H : 1;  // one idle row, for the table's sake
    auto left = packed_columns(pool, rows, live.size(), [&](long i, long v) {
      return v < h_vectors ? load(h_before(live[i]), v, H)
                           : load(inputs + live[i] * E, v - h_vectors, E);
    });
    long table_vectors = INPUT ? table_rows * vectors : 0;
    Scratch d_table(table_vectors);
    std::fill_n(&d_table[0], table_vectors, Vec{});
    auto packed = [&](Block block, Prefetch& later) {
      Panels right(block.depth, block.vectors);
      Corner at = block.at;
      if (size_t next = at.depth + block.depth; next < live.size()) {
        long count = std::min(Block::MOST_DEPTH, T * B - live[next]);
        for (long v = at.vector; v < at.vector + block.vectors; v += GATES) {
          later.add(saved_at(live[next], v / GATES), count * SAVED * sizeof(Vec));
        }
      }
      auto get = [&](long i, long v) {
        return d_gate<RECURRENT>(live[at.depth + i], at.vector + v);
      };
      right.pack(get);
      for (long i = 0; INPUT && at.row == 0 && i < right.depth; i++) {
        Vec* sums = d_table + ids[live[at.depth + i]] * vectors + at.vector;
        for (long v = 0; v < right.vectors; v++) sums[v] += get(i, v);
      }
      return right;
    };
    product(pool, left, rows, vectors, packed,
            [&](long row, long first, long count, const Vec* sums) {
              for (long v = first; v < first + count; v++, sums++) {
                if (RECURRENT && row < H) store_gate(d.w_recurrent, row, v, *sums);
                if (INPUT && E && row >= h_rows) store_gate(d.w_input, row - h_rows, v, *sums);
              }
            });
    for (long i = 0; i < table_vectors; i++)
      store_gate(d.table, i / vectors, i % vectors, d_table[i]);
  }

  Panels transposed(const float* weight, long size) const {
    Panels panels(vectors * LANES, ceil_div(size, LANES));
    pool.run_in_parts(panels.vectors, TILE_VECTORS, [&](long first, long count) {
      panels.pack_transposed(first, count, size, gates_of(weight));
    });
    return panels;
  }

  void over_the_batch(const std::function<void(long, long)>& job) const {
    constexpr long FEWEST_ROWS = 2;  // each thread reads all the weights at every step
    pool.run_in_parts(B, std::max(FEWEST_ROWS, ceil_div(B, pool.threads)), job);
  }

  // The input's products wait for no other step, so several steps share one pass over its weights.
  long steps_at_once(long count) const {
    constexpr long ROWS = 96;
    return E ? std::max(1L, std::min(ROWS / count, T)) : 1;
  }

  // In steps `start` to `end` - 1, and `count` rows of the batch from `first`.
  Positions live_positions(long start, long end, long first, long count) const {
    Positions live;
    live.reserve((end - start) * count);
    for (long t = start; t < end; t++) {
      for (long p = t * B + first; p < t * B + first + count; p++) {
        if (ids[p] >= 0) live.push_back(p);
      }
    }
    return live;
  }

  // Reads a matrix [rows, G] with its gates in our order.
  auto gates_of(const float* matrix) const {
    return [matrix, G = G, H = H](long row, long v) {
      return load(matrix + row * G + v % GATES * H, v / GATES, H);
    };
  }

  INLINE void store_gate(float* matrix, long row, long v, Vec value) const {
    store(matrix + row * G + v % GATES * H, v / GATES, H, value);
  }

  template <bool RECURRENT>
  INLINE Vec d_gate(long p, long v) const {
    long slot = RECURRENT ? Cell::recurrent_slot(v % GATES) : v % GATES;
    return load(saved_at(p, v / GATES) + slot * LANES);
  }

  INLINE void keep(long p, long block, const Vec* values) const {
    UNROLL for (long j = 0; j < SAVED; j++) store(saved_at(p, block) + j * LANES, values[j]);
  }

  INLINE Carry carry_at(const float* h_row, const float* c_row, long block) const {
    return {load(h_row, block, H), Cell::HAS_MEMORY ? load(c_row, block, H) : Vec{}};
  }

  float* saved_at(long p, long block) const {
    return saved + (block * (T * B | 1) + p) * SAVED * LANES;
  }
  const float* h_before(long p) const { return p < B ? first_h + p * H : h + (p - B) * H; }
  const float* c_before(long p) const {
    return !Cell::HAS_MEMORY ? nullptr : p < B ? first_c + p * H : c + (p - B) * H;
  }
};

}  // namespace rnn7
