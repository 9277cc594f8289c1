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
  float* saved;                        // [T, B, blocks, SAVED, LANES]; null if no gradient follows
};

struct Gradients {
  const float *h, *last_h, *last_c;  // given: [T, B, H], [B, H], [B, H]
  float *table, *inputs, *w_input, *w_recurrent, *first_h, *first_c;
};

template <class Cell, class Precision>
class Layer : Sequence {
  static constexpr long GATES = Cell::GATES, SAVED = Cell::SAVED;
  const long G = GATES * H, blocks = ceil_div(H, LANES), vectors = GATES * blocks;
  const Pool pool;

 public:
  Layer(const Pool& pool, const Sequence& sequence)
      : Sequence(sequence), pool(pool.sized_for(1.0 * T * B * (E + H) * G)) {}

  void forward() const {
    constexpr long WIDTH = TILE_VECTORS / GATES * GATES;
    Panels<Precision> input(E, vectors, WIDTH), recurrent(H, vectors, WIDTH);
    pool.run_in_parts(vectors, 4 * WIDTH, [&](long first, long count) {
      input.pack(first, count, gates_of(w_input));
      recurrent.pack(first, count, gates_of(w_recurrent));
    });
    over_the_batch([&](long first, long count) { forward(first, count, input, recurrent); });
  }

  void backward(const Gradients& d) const {
    {
      auto input = transposed(w_input, E), recurrent = transposed(w_recurrent, H);
      over_the_batch([&](long first, long count) { backward(first, count, input, recurrent, d); });
    }
    std::vector<long> live;
    for (long p = 0; p < T * B; p++) {
      if (ids[p] >= 0) live.push_back(p);
    }
    weight_gradient<false>(live, E, [&](long p) { return inputs + p * E; }, d.w_input);
    weight_gradient<true>(live, H, [&](long p) { return h_before(p); }, d.w_recurrent);
    table_gradient(live, d.table);
  }

 private:
  void forward(long first, long count, const Panels<Precision>& input,
               const Panels<Precision>& recurrent) const {
    Rows<Precision> xs(count, E), hs(count, H);
    std::vector<long> live;
    for (long t = 0; t < T; t++) {
      live.clear();
      for (long p = t * B + first; p < t * B + first + count; p++) {
        if (ids[p] >= 0) {
          live.push_back(p);
        } else {
          std::copy_n(h_before(p), H, h + p * H);
          if (Cell::HAS_MEMORY) std::copy_n(c_before(p), H, c + p * H);
        }
      }
      long rows = live.size();
      xs.pack(0, rows, [&](long i, long v) { return load(inputs + live[i] * E, v, E); });
      hs.pack(0, rows, [&](long i, long v) { return load(h_before(live[i]), v, H); });
      recurrent.each_panel(t % 2, [&](long v, long next) {
        for (long row = 0, tile = 0, height; row < rows; row += height, tile++) {
          height = hs.tile_height(rows - row);
          long end = std::min(input.width, vectors - v);
          Vec from_x[TILE_ROWS][TILE_VECTORS], from_h[TILE_ROWS][TILE_VECTORS];
          for (long i = 0; i < height; i++) {
            long p = live[row + i];
            for (long j = 0; j < end; j++) from_x[i][j] = gates_of(table)(ids[p], v + j);
            prefetch(p, v / GATES);
          }
          if (E)
            multiply_tile(xs.tile(row), height, input, v, {from_x[0], TILE_VECTORS, true},
                          input.share(next, tile));
          multiply_tile(hs.tile(row), height, recurrent, v, {from_h[0], TILE_VECTORS, false},
                        recurrent.share(next, tile));
          for (long i = 0; i < height; i++) {
            for (long j = 0; j < end; j += GATES) {
              step(live[row + i], (v + j) / GATES, from_x[i] + j, from_h[i] + j);
            }
          }
        }
      });
    }
  }

  // What `step` will write arrives while the products run.
  INLINE void prefetch(long p, long block) const {
    for (long j = 0; saved && j < SAVED; j++) __builtin_prefetch(saved_at(p, block) + j * LANES, 1);
    __builtin_prefetch(h + p * H + block * LANES, 1);
    if (Cell::HAS_MEMORY) __builtin_prefetch(c + p * H + block * LANES, 1);
  }

  INLINE void step(long p, long block, const Vec* from_x, const Vec* from_h) const {
    Vec kept[SAVED];
    Carry after = Cell::forward(carry_at(h_before(p), c_before(p), block), from_x, from_h, kept);
    if (saved) keep(p, block, kept);
    store(h + p * H, block, H, after.h);
    if (Cell::HAS_MEMORY) store(c + p * H, block, H, after.c);
  }

  void backward(long first, long count, const Panels<Precision>& input,
                const Panels<Precision>& recurrent, const Gradients& d) const {
    constexpr bool SHARED = Cell::recurrent_slot(GATES - 1) == GATES - 1;
    Rows<Precision> d_from_h(count, vectors * LANES), d_from_x(SHARED ? 0 : count, vectors * LANES);
    long stride = std::max(blocks, input.vectors) | 1;
    Scratch d_h(count * blocks), d_c(count * blocks), sums(count * stride);
    for (long i = 0; i < count * blocks; i++) {
      d_h[i] = load(d.last_h + (first + i / blocks) * H, i % blocks, H);
      d_c[i] = load(d.last_c + (first + i / blocks) * H, i % blocks, H);
    }
    std::vector<long> live;  // rows of this part of the batch
    for (long start = (T - 1) * B + first; start >= 0; start -= B) {
      live.clear();
      for (long row = 0, p = start; row < count; row++, p++) {
        Vec *row_h = d_h + row * blocks, *row_c = d_c + row * blocks;
        for (long block = 0; block < blocks; block++) row_h[block] += load(d.h + p * H, block, H);
        if (ids[p] < 0) {
          std::fill_n(d.inputs + p * E, E, 0.f);
          continue;
        }
        for (long block = 0; block < blocks; block++) {
          Carry before = carry_at(h_before(p), c_before(p), block);
          Carry after = carry_at(h + p * H, Cell::HAS_MEMORY ? c + p * H : nullptr, block);
          Vec kept[SAVED];
          UNROLL for (long j = 0; j < SAVED; j++) kept[j] = load(saved_at(p, block) + j * LANES);
          Carry back = Cell::backward(before, after, {row_h[block], row_c[block]}, kept);
          keep(p, block, kept);
          row_h[block] = back.h, row_c[block] = back.c;
        }
        d_from_h.pack(live.size(), 1, [&](long, long v) { return d_gate<true>(p, v); });
        if (!SHARED)
          d_from_x.pack(live.size(), 1, [&](long, long v) { return d_gate<false>(p, v); });
        live.push_back(row);
      }
      long rows = live.size();
      multiply(SHARED ? d_from_h : d_from_x, rows, input, {sums, stride, false});
      for (long i = 0; i < rows; i++) {
        float* out = d.inputs + (start + live[i]) * E;
        for (long v = 0; v < input.vectors; v++) store(out, v, E, sums[i * stride + v]);
      }
      multiply(d_from_h, rows, recurrent, {sums, stride, false}, 0, 0, start / B % 2);
      for (long i = 0; i < rows; i++) {
        for (long v = 0; v < blocks; v++) d_h[live[i] * blocks + v] += sums[i * stride + v];
      }
    }
    for (long i = 0; i < count * blocks; i++) {
      store(d.first_h + (first + i / blocks) * H, i % blocks, H, d_h[i]);
      store(d.first_c + (first + i / blocks) * H, i % blocks, H, d_c[i]);
    }
  }

  // The sum over the live positions of the outer product of values(p) and the gates' gradient.
  template <bool RECURRENT, class Values>
  void weight_gradient(const std::vector<long>& live, long size, Values values, float* out) const {
    if (!size) return;
    auto left = packed_columns<Precision>(
        pool, size, live.size(), [&](long i, long v) { return load(values(live[i]), v, size); });
    product<Precision>(pool, left, size, vectors,
                       packing([&](long i, long v) { return d_gate<RECURRENT>(live[i], v); }),
                       [&](long row, long v, Vec sum) { store_gate(out, row, v, sum); });
  }

  void table_gradient(const std::vector<long>& live, float* out) const {
    pool.run_in_parts(vectors, ceil_div(vectors, pool.threads), [&](long first, long count) {
      Scratch sums(table_rows * count);
      std::fill_n(&sums[0], table_rows * count, Vec{});
      for (long p : live) {
        for (long v = 0; v < count; v++) sums[ids[p] * count + v] += d_gate<false>(p, first + v);
      }
      for (long i = 0; i < table_rows * count; i++)
        store_gate(out, i / count, first + i % count, sums[i]);
    });
  }

  Panels<Precision> transposed(const float* weight, long size) const {
    Panels<Precision> panels(vectors * LANES, ceil_div(size, LANES));
    pool.run_in_parts(panels.vectors, TILE_VECTORS, [&](long first, long count) {
      panels.pack_transposed(first, count, size, gates_of(weight));
    });
    return panels;
  }

  void over_the_batch(const std::function<void(long, long)>& job) const {
    constexpr long FEWEST_ROWS = 2;  // each thread reads all the weights at every step
    pool.run_in_parts(B, std::max(FEWEST_ROWS, ceil_div(B, pool.threads)), job);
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
    if (GATES == SAVED) return load(saved_at(p, 0) + v * LANES);
    long slot = RECURRENT ? Cell::recurrent_slot(v % GATES) : v % GATES;
    return load(saved_at(p, v / GATES) + slot * LANES);
  }

  INLINE void keep(long p, long block, const Vec* values) const {
    UNROLL for (long j = 0; j < SAVED; j++) store(saved_at(p, block) + j * LANES, values[j]);
  }

  INLINE Carry carry_at(const float* h_row, const float* c_row, long block) const {
    return {load(h_row, block, H), Cell::HAS_MEMORY ? load(c_row, block, H) : Vec{}};
  }

  float* saved_at(long p, long block) const { return saved + (p * blocks + block) * SAVED * LANES; }
  const float* h_before(long p) const { return p < B ? first_h + p * H : h + (p - B) * H; }
  const float* c_before(long p) const {
    return !Cell::HAS_MEMORY ? nullptr : p < B ? first_c + p * H : c + (p - B) * H;
  }
};

}  // namespace rnn7
