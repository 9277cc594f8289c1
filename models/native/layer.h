// One recurrent layer over a sequence, and its backward pass (BPTT).
//
// The gates at position p = t * B + b are table[ids[p]] + inputs[p] W_input + h W_recurrent. The
// table is the bias alone or, with E = 0, each token's input projection. A negative id is padding:
// nothing is computed there, and the hidden state passes through. Other positions are "live".
//
// The batch is split among threads. If the weights would overflow a core's cache, the hidden units
// are split too, and the threads then synchronize at every step. A thread's part is its shard.
//
// The gates are interleaved by blocks of units: vector v is gate v % gates of block v / gates. A
// matmul tile then has all that the cell needs, so the cell runs while the tile is in the cache.
#pragma once

#include <vector>

#include "matmul.h"
#include "steps.h"

namespace rnn7 {

struct Gradients {
  const float *h, *last_h, *last_c;  // given: [T, B, H], [B, H], [B, H]
  float *table, *inputs, *w_input, *w_recurrent, *first_h, *first_c;
};

class Layer : Sequence {
  using Positions = std::vector<long>;

  static constexpr long FEWEST_ROWS = 2, FEWEST_BLOCKS = 6;  // in a thread's shard
  static constexpr long CACHED_BYTES = 512 << 10;
  static constexpr long ROWS_AT_ONCE = 96;  // in the input projection, which spans several steps
  static constexpr long BLOCKS_AHEAD = 24;  // in the backward pass's prefetching

  // The location of one vector of gates.
  struct Location {
    long column, size;    // in a matrix [rows, G]: its first column, and how many its gate has left
    long from_x, from_h;  // in `saved`: the gradients of its two projections at position 0
  };

  const Steps& cell;
  const long G = cell.gates * H, blocks = ceil_div(H, LANES), vectors = cell.gates * blocks;
  const Pool pool;
  std::vector<Location> locations;
  const long unit_parts = count_unit_parts();
  const long batch_parts = std::clamp(pool.threads / unit_parts, 1L, ceil_div(B, FEWEST_ROWS));

 public:
  Layer(const Pool& pool, const Steps& cell, const Sequence& sequence)
      : Sequence(sequence), cell(cell), pool(pool.sized_for(1.0 * T * B * (E + H) * G)) {
    for (long block = 0; block < blocks; block++) {
      for (long gate = 0, start = saved_at(0, block, cell.saved); gate < cell.gates; gate++) {
        locations.push_back({gate * H + block * LANES, H - block * LANES, start + gate * LANES,
                             start + cell.recurrent_slot(gate) * LANES});
      }
    }
  }

  void forward() const {
    Scratch rows(table_rows * vectors);
    for (long row = 0; row < table_rows; row++) {
      for (long v = 0; v < vectors; v++) rows[row * vectors + v] = gates_of(table)(row, v);
    }
    std::vector<Weights> weights;
    for (long part = 0; part < unit_parts; part++) {
      weights.push_back({packed(w_input, E, units(part)), packed(w_recurrent, H, units(part))});
    }
    std::vector<Forward> shards;
    for (long i = 0; i < unit_parts * batch_parts; i++) {
      Shard shard = shard_at(i, weights);
      long max_rows = shard.span * shard.rows.count, stride = shard.weights.input.vectors | 1;
      shards.push_back({shard, Rows(max_rows, E), Rows(shard.rows.count, H),
                        Scratch(max_rows * stride), stride, 0});
    }
    in_steps(T, [&](long i, long t) { forward(shards[i], t, rows); });
  }

  void backward(const Gradients& d) const {
    through_time(d);
    Positions live = live_positions({0, T}, {0, B});
    weight_gradients(live, d, true, is_additive());
    if (!is_additive()) weight_gradients(live, d, false, true);
  }

 private:
  // The columns of the weights that compute one part of the hidden units.
  struct Weights {
    Panels input, recurrent;
  };

  // The part of the layer that one thread computes.
  struct Shard {
    Range rows, blocks, input_vectors;  // of the batch, of the units, of the inputs' gradient
    const Weights& weights;
    long span;  // steps that share one pass over the input's weights
  };

  struct Forward : Shard {
    Rows xs, hs;
    Scratch from_x;
    long stride, used;  // of the rows of `from_x`. An odd stride keeps them from sharing cache sets
  };

  struct Backward : Shard {
    Rows d_from_h, d_from_x;
    Scratch d_h, d_c, sums;
    long stride;
    Positions packed;  // the positions whose input gradient is not yet computed
  };

  // Runs step t of one shard. The gates in `table` are interleaved.
  void forward(Forward& shard, long t, const Vec* table) const {
    Prefetch no_prefetch;
    if (t % shard.span == 0) {
      Positions ahead = live_positions({t, std::min(shard.span, T - t)}, shard.rows);
      for (size_t i = 0; i < ahead.size(); i++) {
        std::copy_n(table + ids[ahead[i]] * vectors + shard.blocks.first * cell.gates,
                    shard.blocks.count * cell.gates, shard.from_x + i * shard.stride);
      }
      shard.xs.pack(0, ahead.size(),
                    [&](long i, long v) { return load(inputs + ahead[i] * E, v, E); });
      Sums from_x{shard.from_x, shard.stride, true};
      if (E) multiply(shard.xs, {}, ahead.size(), shard.weights.input, from_x, no_prefetch);
      shard.used = 0;
    }
    Range units = floats_of(shard.blocks, H);
    for (long p = t * B + shard.rows.first; p < t * B + shard.rows.end(); p++) {
      if (ids[p] >= 0) continue;
      std::copy_n(h_before(p) + units.first, units.count, h + p * H + units.first);
      if (cell.has_memory)
        std::copy_n(c_before(p) + units.first, units.count, c + p * H + units.first);
    }
    Positions live = live_positions({t, 1}, shard.rows);
    shard.hs.pack(0, live.size(), [&](long i, long v) { return load(h_before(live[i]), v, H); });
    shard.weights.recurrent.each_panel(t % 2, H, [&](const Panel& panel, const Vec* next) {
      long block = shard.blocks.first + panel.first_vector / cell.gates;
      for (long row = 0, rows = live.size(), tile = 0, height; row < rows; row += height, tile++) {
        height = Rows::tile_height(rows - row);
        cell.prefetch(*this, &live[row], height, block);
        Vec from_h[TILE_ROWS * TILE_VECTORS];
        multiply_tile(shard.hs.tile(row), height, tile, panel, next, {from_h, TILE_VECTORS, false},
                      no_prefetch);
        const Vec* from_x = shard.from_x + (shard.used + row) * shard.stride + panel.first_vector;
        for (long v = 0, at = block; v < panel.vectors; v += cell.gates, at++) {
          cell.forward(*this, &live[row], height, at, from_x + v, shard.stride, from_h + v);
        }
      }
    });
    shard.used += live.size();
  }

  // Backpropagates through time, and leaves the gates' gradients in `saved`.
  void through_time(const Gradients& d) const {
    std::vector<Weights> weights;
    for (long part = 0; part < unit_parts; part++) {
      weights.push_back(
          {transposed(w_input, E, input_vectors(part)), transposed(w_recurrent, H, units(part))});
    }
    std::vector<Backward> shards;
    for (long i = 0; i < unit_parts * batch_parts; i++) {
      Shard shard = shard_at(i, weights);
      long max_rows = shard.span * shard.rows.count, carry = shard.rows.count * shard.blocks.count;
      long stride = std::max(shard.blocks.count, shard.input_vectors.count) | 1;
      shards.push_back({shard,
                        Rows(max_rows, vectors * LANES),
                        Rows(is_additive() ? 0 : max_rows, vectors * LANES),
                        Scratch(carry),
                        Scratch(carry),
                        Scratch(max_rows * stride),
                        stride,
                        {}});
    }
    // A step's matmuls need the gates of all units, so they come after the next synchronization.
    in_steps(T + 1, [&](long i, long step) {
      Backward& shard = shards[i];
      auto each_carry = [&](auto visit) {
        for (long row = 0, at = 0; row < shard.rows.count; row++) {
          for (long block = shard.blocks.first; block < shard.blocks.end(); block++, at++) {
            visit((shard.rows.first + row) * H, block, shard.d_h[at], shard.d_c[at]);
          }
        }
      };
      if (step > 0) {
        matmuls_backward(shard, T - step, d);
      } else {
        each_carry([&](long row, long block, Vec& d_h, Vec& d_c) {
          d_h = load(d.last_h + row, block, H), d_c = load(d.last_c + row, block, H);
        });
      }
      if (step < T) {
        cells_backward(shard, T - 1 - step, d);
      } else {
        each_carry([&](long row, long block, Vec& d_h, Vec& d_c) {
          store(d.first_h + row, block, H, d_h), store(d.first_c + row, block, H, d_c);
        });
      }
    });
  }

  void cells_backward(Backward& shard, long t, const Gradients& d) const {
    Range blocks = shard.blocks, inputs = floats_of(shard.input_vectors, E);
    long rows_ahead = std::min(ceil_div(BLOCKS_AHEAD, blocks.count), shard.rows.count);
    for (long row = 0, p = t * B + shard.rows.first; row < shard.rows.count; row++, p++) {
      long soon = p + rows_ahead;  // After a step's last row comes the first of the step before.
      if (row + rows_ahead >= shard.rows.count) soon = std::max(soon - shard.rows.count - B, 0L);
      Vec* d_h = shard.d_h + row * blocks.count;
      for (long i = 0; i < blocks.count; i++) {
        __builtin_prefetch(d.h + soon * H + (blocks.first + i) * LANES);
        d_h[i] += load(d.h + p * H, blocks.first + i, H);
      }
      if (ids[p] >= 0) {
        cell.backward(*this, p, soon, blocks, d_h, shard.d_c + row * blocks.count);
      } else {
        std::fill_n(d.inputs + p * E + inputs.first, inputs.count, 0.f);
      }
    }
  }

  void matmuls_backward(Backward& shard, long t, const Gradients& d) const {
    Positions live = live_positions({t, 1}, shard.rows);
    long earlier = shard.packed.size();
    auto pack = [&](const Rows& rows, long Location::* slot) {
      for (size_t i = 0; i < live.size(); i++) {
        rows.pack(earlier + i, 1,
                  [=, at = saved_of(live[i]), locations = locations.data()](long, long v) {
                    return load(at + locations[v].*slot);
                  });
      }
    };
    pack(shard.d_from_h, &Location::from_h);
    if (!is_additive()) pack(shard.d_from_x, &Location::from_x);
    shard.packed.insert(shard.packed.end(), live.begin(), live.end());
    Prefetch no_prefetch;
    Sums sums{shard.sums, shard.stride, false};
    multiply(shard.d_from_h, {earlier, 0, 0}, live.size(), shard.weights.recurrent, sums,
             no_prefetch, t % 2);
    for (long i = 0, count = shard.blocks.count; i < long(live.size()); i++) {
      Vec* d_h = shard.d_h + (live[i] - t * B - shard.rows.first) * count;
      for (long block = 0; block < count; block++) d_h[block] += *sums.at(i, block).data;
    }
    if (t % shard.span) return;
    const Rows& d_gates = is_additive() ? shard.d_from_h : shard.d_from_x;
    multiply(d_gates, {}, shard.packed.size(), shard.weights.input, sums, no_prefetch);
    for (size_t i = 0; i < shard.packed.size(); i++) {
      auto [first, count] = shard.input_vectors;
      store(d.inputs + shard.packed[i] * E, first, count, E, sums.at(i, 0).data);
    }
    shard.packed.clear();
  }

  // Sums the outer product of [h, input] and the gates' gradient over the live positions, for
  // either weight or both. The table's gradient is summed in the input's pass over the gates.
  void weight_gradients(const Positions& live, const Gradients& d, bool of_h, bool of_input) const {
    long h_vectors = of_h ? blocks : 0, h_rows = h_vectors * LANES;
    long rows = of_input && E ? h_rows + E : of_h ? H : 1;  // The table needs at least one row.
    Columns left = packed_columns(pool, rows, live.size(), [&](long i, long v) {
      return v < h_vectors ? load(h_before(live[i]), v, H)
                           : load(inputs + live[i] * E, v - h_vectors, E);
    });
    long d_table_rows = of_input ? table_rows : 0;
    Scratch d_table(d_table_rows * vectors);
    std::fill_n(&d_table[0], d_table_rows * vectors, Vec{});
    auto right_of = [&](Block block, Prefetch& later) {
      Corner at = block.at;
      const long* positions = live.data() + at.depth;
      long offsets[Block::MOST_VECTORS];
      for (long v = 0; v < block.vectors; v++) {
        offsets[v] = of_h ? locations[at.vector + v].from_h : locations[at.vector + v].from_x;
      }
      auto get = [&offsets, positions, saved = saved, size = cell.saved * LANES](long i, long v) {
        return load(saved + positions[i] * size + offsets[v]);
      };
      Panels right(block.depth, block.vectors);
      right.pack(get);
      if (of_input && at.row == 0) {
        add_to_table(d_table + at.vector, positions, block, get);
      }
      if (at.depth + block.depth < left.depth) {
        long next = positions[block.depth], count = std::min(Block::MOST_DEPTH, T * B - next);
        for (long v = 0; v < block.vectors; v += cell.gates) {
          later.add(saved_of(next) + offsets[v], count * cell.saved * sizeof(Vec));
        }
      } else {
        auto prefetch = [&](float* weight, long first, long end) {
          later.add(weight + first * G + locations[at.vector].column, (end - first) * cell.gates,
                    ceil_div(block.vectors, cell.gates) * sizeof(Vec), H * sizeof(float));
        };
        long end = at.row + block.rows;
        if (of_input && E) prefetch(d.w_input, std::max(at.row - h_rows, 0L), end - h_rows);
        if (of_h) prefetch(d.w_recurrent, at.row, std::min(end, H));
      }
      return right;
    };
    blocked_matmul(pool, left, rows, vectors, right_of,
                   [&](long row, long v, long count, const Vec* sums) {
                     if (of_h && row < H) store_gates(d.w_recurrent + row * G, v, count, sums);
                     if (of_input && E && row >= h_rows)
                       store_gates(d.w_input + (row - h_rows) * G, v, count, sums);
                   });
    for (long row = 0; row < d_table_rows; row++) {
      store_gates(d.table + row * G, 0, vectors, d_table + row * vectors);
    }
  }

  // Adds each row of a block to its position's row of `table`. A run of one id, such as the bias's,
  // is summed in registers.
  template <class Get>
  void add_to_table(Vec* table, const long* positions, Block block, Get get) const {
    for (long i = 0; i < block.depth;) {
      long id = ids[positions[i]];
      Vec sums[Block::MOST_VECTORS] = {};
      for (; i < block.depth && ids[positions[i]] == id; i++) {
        UNROLL for (long v = 0; v < Block::MOST_VECTORS; v++) {
          if (v < block.vectors) sums[v] += get(i, v);
        }
      }
      UNROLL for (long v = 0; v < Block::MOST_VECTORS; v++) {
        if (v < block.vectors) table[id * vectors + v] += sums[v];
      }
    }
  }

  // Packs the gates of `blocks`, from a weight with `rows` rows.
  Panels packed(const float* weight, long rows, Range blocks) const {
    Panels panels(rows, blocks.count * cell.gates, TILE_VECTORS / cell.gates * cell.gates);
    panels.pack(pool, Gates{weight, G, &locations[blocks.first * cell.gates]});
    return panels;
  }

  // Packs the `wanted` vectors of the transpose of a weight with `rows` rows.
  Panels transposed(const float* weight, long rows, Range wanted) const {
    Panels panels(vectors * LANES, wanted.count);
    long first = wanted.first * LANES;
    pool.run(wanted.count, [&](long v) {
      panels.pack_transposed(v, 1, rows - first, gates_of(weight + first * G));
    });
    return panels;
  }

  long count_unit_parts() const {
    long bytes = H * G * sizeof(float) / PER_WORD;
    long parts = std::min({pool.threads, ceil_div(bytes, CACHED_BYTES), blocks / FEWEST_BLOCKS});
    while (parts > 1 && pool.threads % parts) parts--;  // Otherwise some threads would be idle.
    return std::max(parts, 1L);
  }

  Range units(long part) const { return Range{0, blocks}.part(part, unit_parts); }
  Range input_vectors(long part) const {
    return Range{0, ceil_div(E, LANES)}.part(part, unit_parts);
  }

  static Range floats_of(Range vectors, long size) {
    long first = std::min(vectors.first * LANES, size);
    return {first, std::min(vectors.end() * LANES, size) - first};
  }

  Shard shard_at(long i, const std::vector<Weights>& weights) const {
    long part = i % unit_parts;
    Range rows = Range{0, B}.part(i / unit_parts, batch_parts);
    long span = E ? std::max(1L, std::min(ROWS_AT_ONCE / rows.count, T)) : 1;
    return {rows, units(part), input_vectors(part), weights[part], span};
  }

  // Runs job(shard, step) for every shard and step.
  void in_steps(long steps, const std::function<void(long, long)>& job) const {
    if (unit_parts > 1) return pool.run_in_lockstep(unit_parts * batch_parts, steps, job);
    pool.run(batch_parts, [&](long shard) {
      for (long step = 0; step < steps; step++) job(shard, step);
    });
  }

  Positions live_positions(Range steps, Range rows) const {
    Positions live;
    live.reserve(steps.count * rows.count);
    for (long t = steps.first; t < steps.end(); t++) {
      for (long p = t * B + rows.first; p < t * B + rows.end(); p++) {
        if (ids[p] >= 0) live.push_back(p);
      }
    }
    return live;
  }

  // Reads a matrix [rows, G] with its gates interleaved, an order that the CPU cannot foresee.
  struct Gates {
    static constexpr long ROWS_AHEAD = 16;
    const float* matrix;
    long G;
    const Location* locations;
    INLINE Vec operator()(long row, long v) const {
      const float* at = matrix + row * G + locations[v].column;
      __builtin_prefetch(at + ROWS_AHEAD * G, 0, 2);
      return load(at, 0, locations[v].size);
    }
  };
  Gates gates_of(const float* matrix) const { return {matrix, G, locations.data()}; }

  // Writes `count` vectors, from vector `first`, into a row of such a matrix.
  void store_gates(float* row, long first, long count, const Vec* values) const {
    const Location* location = &locations[first];
    for (long v = 0; v < count; v++)
      store(row + location[v].column, 0, location[v].size, values[v]);
  }

  // Whether the input and recurrent projections have the same gradient, which is not so in a GRU.
  bool is_additive() const { return locations.back().from_x == locations.back().from_h; }
  const float* saved_of(long p) const { return saved + saved_at(p, 0, cell.saved); }
};

}  // namespace rnn7
