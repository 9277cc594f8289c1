// One recurrent layer over a sequence, and its backward pass (BPTT).
//
// The gates at position p = t * B + b are table[ids[p]] + inputs[p] W_input + h W_recurrent. The
// table is the bias alone or, with E = 0, the gates of each token. An id below zero is padding:
// nothing is computed there, and the carry passes through.
//
// Threads share out the batch. Where the weights would overflow a core's cache they share out the
// units too, and then wait for each other at every step.
//
// In here gates lie unit block by unit block: vector v is gate v % gates of block v / gates. A
// tile of a product then has all that the cell needs, which runs while the tile is in the cache.
#pragma once

#include <vector>

#include "product.h"
#include "steps.h"

namespace rnn7 {

struct Gradients {
  const float *h, *last_h, *last_c;  // given: [T, B, H], [B, H], [B, H]
  float *table, *inputs, *w_input, *w_recurrent, *first_h, *first_c;
};

class Layer : Sequence {
  using Positions = std::vector<long>;

  static constexpr long FEWEST_ROWS = 2, FEWEST_BLOCKS = 6;  // in a thread's share
  static constexpr long CACHED_BYTES = 512 << 10;
  static constexpr long ROWS_AT_ONCE = 96;  // in the input's products, which wait for no other step

  // Where a vector of gates lies.
  struct Place {
    long column, size;    // in a matrix [rows, G]: its first, and those left of its gate
    long from_x, from_h;  // in `saved`: its two shares' gradients at position 0
  };

  const Steps& cell;
  const long G = cell.gates * H, blocks = ceil_div(H, LANES), vectors = cell.gates * blocks;
  const Pool pool;
  std::vector<Place> places;
  const long unit_parts = count_unit_parts();
  const long batch_parts = std::clamp(pool.threads / unit_parts, 1L, ceil_div(B, FEWEST_ROWS));

 public:
  Layer(const Pool& pool, const Steps& cell, const Sequence& sequence)
      : Sequence(sequence), cell(cell), pool(pool.sized_for(1.0 * T * B * (E + H) * G)) {
    for (long block = 0; block < blocks; block++) {
      for (long gate = 0, start = saved_at(0, block, cell.saved); gate < cell.gates; gate++) {
        places.push_back({gate * H + block * LANES, H - block * LANES, start + gate * LANES,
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
    std::vector<Forward> shares;
    for (long i = 0; i < unit_parts * batch_parts; i++) {
      Share share = share_of(i, weights);
      long most = share.span * share.rows.count, stride = share.weights.input.vectors | 1;
      shares.push_back(
          {share, Rows(most, E), Rows(share.rows.count, H), Scratch(most * stride), stride, 0});
    }
    in_steps(T, [&](long i, long t) { forward(shares[i], t, rows); });
  }

  void backward(const Gradients& d) const {
    through_time(d);
    Positions live = live_positions({0, T}, {0, B});
    weight_gradients(live, d, true, shares_alike());
    if (!shares_alike()) weight_gradients(live, d, false, true);
  }

 private:
  // The columns of the weights that give one part of the units.
  struct Weights {
    Panels input, recurrent;
  };

  // What one thread computes.
  struct Share {
    Range rows, blocks, input_vectors;  // of the batch, of the units, of the inputs' gradient
    const Weights& weights;
    long span;  // steps that share one pass over the input's weights
  };

  struct Forward : Share {
    Rows xs, hs;
    Scratch from_x;
    long stride, used;  // of the rows of `from_x`. An odd stride keeps them from sharing cache sets
  };

  struct Backward : Share {
    Rows d_from_h, d_from_x;
    Scratch d_h, d_c, sums;
    long stride;
    Positions packed;  // those whose inputs' gradient is still to come
  };

  // `table` has its gates in our order.
  void forward(Forward& own, long t, const Vec* table) const {
    Prefetch nothing;
    if (t % own.span == 0) {
      Positions ahead = live_positions({t, std::min(own.span, T - t)}, own.rows);
      for (size_t i = 0; i < ahead.size(); i++) {
        std::copy_n(table + ids[ahead[i]] * vectors + own.blocks.first * cell.gates,
                    own.blocks.count * cell.gates, own.from_x + i * own.stride);
      }
      own.xs.pack(0, ahead.size(),
                  [&](long i, long v) { return load(inputs + ahead[i] * E, v, E); });
      Sums from_x{own.from_x, own.stride, true};
      if (E) multiply(own.xs, {}, ahead.size(), own.weights.input, from_x, nothing);
      own.used = 0;
    }
    Range units = floats_of(own.blocks, H);
    for (long p = t * B + own.rows.first; p < t * B + own.rows.end(); p++) {
      if (ids[p] >= 0) continue;
      std::copy_n(h_before(p) + units.first, units.count, h + p * H + units.first);
      if (cell.has_memory)
        std::copy_n(c_before(p) + units.first, units.count, c + p * H + units.first);
    }
    Positions live = live_positions({t, 1}, own.rows);
    own.hs.pack(0, live.size(), [&](long i, long v) { return load(h_before(live[i]), v, H); });
    own.weights.recurrent.each_panel(t % 2, H, [&](const Panel& panel, const Vec* next) {
      long block = own.blocks.first + panel.first_vector / cell.gates;
      for (long row = 0, rows = live.size(), tile = 0, height; row < rows; row += height, tile++) {
        height = Rows::tile_height(rows - row);
        cell.prefetch(*this, &live[row], height, block);
        Vec from_h[TILE_ROWS * TILE_VECTORS];
        multiply_tile(own.hs.tile(row), height, tile, panel, next, {from_h, TILE_VECTORS, false},
                      nothing);
        const Vec* from_x = own.from_x + (own.used + row) * own.stride + panel.first_vector;
        for (long v = 0, at = block; v < panel.vectors; v += cell.gates, at++) {
          cell.forward(*this, &live[row], height, at, from_x + v, own.stride, from_h + v);
        }
      }
    });
    own.used += live.size();
  }

  // Leaves the gates' gradients in `saved`.
  void through_time(const Gradients& d) const {
    std::vector<Weights> weights;
    for (long part = 0; part < unit_parts; part++) {
      weights.push_back(
          {transposed(w_input, E, input_vectors(part)), transposed(w_recurrent, H, units(part))});
    }
    std::vector<Backward> shares;
    for (long i = 0; i < unit_parts * batch_parts; i++) {
      Share share = share_of(i, weights);
      long most = share.span * share.rows.count, carry = share.rows.count * share.blocks.count;
      long stride = std::max(share.blocks.count, share.input_vectors.count) | 1;
      shares.push_back({share,
                        Rows(most, vectors * LANES),
                        Rows(shares_alike() ? 0 : most, vectors * LANES),
                        Scratch(carry),
                        Scratch(carry),
                        Scratch(most * stride),
                        stride,
                        {}});
    }
    // A step's products need the gates of all units, so they come after the wait that follows it.
    in_steps(T + 1, [&](long i, long step) {
      Backward& own = shares[i];
      auto each_carry = [&](auto visit) {
        for (long row = 0, at = 0; row < own.rows.count; row++) {
          for (long block = own.blocks.first; block < own.blocks.end(); block++, at++) {
            visit((own.rows.first + row) * H, block, own.d_h[at], own.d_c[at]);
          }
        }
      };
      if (step > 0) {
        products_back(own, T - step, d);
      } else {
        each_carry([&](long row, long block, Vec& d_h, Vec& d_c) {
          d_h = load(d.last_h + row, block, H), d_c = load(d.last_c + row, block, H);
        });
      }
      if (step < T) {
        cells_back(own, T - 1 - step, d);
      } else {
        each_carry([&](long row, long block, Vec& d_h, Vec& d_c) {
          store(d.first_h + row, block, H, d_h), store(d.first_c + row, block, H, d_c);
        });
      }
    });
  }

  void cells_back(Backward& own, long t, const Gradients& d) const {
    Range blocks = own.blocks, inputs = floats_of(own.input_vectors, E);
    for (long row = 0, p = t * B + own.rows.first; row < own.rows.count; row++, p++) {
      Vec* d_h = own.d_h + row * blocks.count;
      for (long i = 0; i < blocks.count; i++) d_h[i] += load(d.h + p * H, blocks.first + i, H);
      if (ids[p] >= 0) {
        cell.backward(*this, p, blocks, d_h, own.d_c + row * blocks.count);
      } else {
        std::fill_n(d.inputs + p * E + inputs.first, inputs.count, 0.f);
      }
    }
  }

  void products_back(Backward& own, long t, const Gradients& d) const {
    Positions live = live_positions({t, 1}, own.rows);
    long earlier = own.packed.size();
    auto pack = [&](const Rows& rows, long Place::* share) {
      for (size_t i = 0; i < live.size(); i++) {
        rows.pack(earlier + i, 1,
                  [=, at = saved_of(live[i]), places = places.data()](long, long v) {
                    return load(at + places[v].*share);
                  });
      }
    };
    pack(own.d_from_h, &Place::from_h);
    if (!shares_alike()) pack(own.d_from_x, &Place::from_x);
    own.packed.insert(own.packed.end(), live.begin(), live.end());
    Prefetch nothing;
    Sums sums{own.sums, own.stride, false};
    multiply(own.d_from_h, {earlier, 0, 0}, live.size(), own.weights.recurrent, sums, nothing,
             t % 2);
    for (long i = 0, count = own.blocks.count; i < long(live.size()); i++) {
      Vec* d_h = own.d_h + (live[i] - t * B - own.rows.first) * count;
      for (long block = 0; block < count; block++) d_h[block] += *sums.at(i, block).data;
    }
    if (t % own.span) return;
    const Rows& d_gates = shares_alike() ? own.d_from_h : own.d_from_x;
    multiply(d_gates, {}, own.packed.size(), own.weights.input, sums, nothing);
    for (size_t i = 0; i < own.packed.size(); i++) {
      auto [first, count] = own.input_vectors;
      store(d.inputs + own.packed[i] * E, first, count, E, sums.at(i, 0).data);
    }
    own.packed.clear();
  }

  // The sum over the live positions of the outer product of [h, input] and the gates' gradient,
  // for either weight or both. The table's gradient is summed in the input's pass over the gates.
  void weight_gradients(const Positions& live, const Gradients& d, bool of_h, bool of_input) const {
    long h_vectors = of_h ? blocks : 0, h_rows = h_vectors * LANES;
    long rows = of_input && E ? h_rows + E : of_h ? H : 1;  // one idle row, for the table's sake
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
        offsets[v] = of_h ? places[at.vector + v].from_h : places[at.vector + v].from_x;
      }
      auto get = [&, saved = saved, size = cell.saved * LANES](long i, long v) {
        return load(saved + positions[i] * size + offsets[v]);
      };
      Panels right(block.depth, block.vectors);
      right.pack(get);
      for (long i = 0; of_input && at.row == 0 && i < block.depth; i++) {
        Vec* sums = d_table + ids[positions[i]] * vectors + at.vector;
        for (long v = 0; v < block.vectors; v++) sums[v] += get(i, v);
      }
      if (at.depth + block.depth < left.depth) {
        long next = positions[block.depth], count = std::min(Block::MOST_DEPTH, T * B - next);
        for (long v = 0; v < block.vectors; v += cell.gates) {
          later.add(saved_of(next) + offsets[v], count * cell.saved * sizeof(Vec));
        }
      } else {
        auto prefetch = [&](float* weight, long first, long end) {
          later.add(weight + first * G + places[at.vector].column, (end - first) * cell.gates,
                    ceil_div(block.vectors, cell.gates) * sizeof(Vec), H * sizeof(float));
        };
        long end = at.row + block.rows;
        if (of_input && E) prefetch(d.w_input, std::max(at.row - h_rows, 0L), end - h_rows);
        if (of_h) prefetch(d.w_recurrent, at.row, std::min(end, H));
      }
      return right;
    };
    product(pool, left, rows, vectors, right_of,
            [&](long row, long v, long count, const Vec* sums) {
              if (of_h && row < H) store_gates(d.w_recurrent + row * G, v, count, sums);
              if (of_input && E && row >= h_rows)
                store_gates(d.w_input + (row - h_rows) * G, v, count, sums);
            });
    for (long row = 0; row < d_table_rows; row++) {
      store_gates(d.table + row * G, 0, vectors, d_table + row * vectors);
    }
  }

  // The gates of some blocks, from a weight of so many rows.
  Panels packed(const float* weight, long rows, Range blocks) const {
    Panels panels(rows, blocks.count * cell.gates, TILE_VECTORS / cell.gates * cell.gates);
    panels.pack(pool, Gates{weight, G, &places[blocks.first * cell.gates]});
    return panels;
  }

  // Some vectors of the transpose of a weight of so many rows.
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
    while (parts > 1 && pool.threads % parts) parts--;  // or some threads would have no share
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

  Share share_of(long i, const std::vector<Weights>& weights) const {
    long part = i % unit_parts;
    Range rows = Range{0, B}.part(i / unit_parts, batch_parts);
    long span = E ? std::max(1L, std::min(ROWS_AT_ONCE / rows.count, T)) : 1;
    return {rows, units(part), input_vectors(part), weights[part], span};
  }

  // Runs job(share, step) for every share and step.
  void in_steps(long steps, const std::function<void(long, long)>& job) const {
    if (unit_parts > 1) return pool.run_in_lockstep(unit_parts * batch_parts, steps, job);
    pool.run(batch_parts, [&](long share) {
      for (long step = 0; step < steps; step++) job(share, step);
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

  // Reads a matrix [rows, G] with its gates in our order.
  struct Gates {
    const float* matrix;
    long G;
    const Place* places;
    INLINE Vec operator()(long row, long v) const {
      return load(matrix + row * G + places[v].column, 0, places[v].size);
    }
  };
  Gates gates_of(const float* matrix) const { return {matrix, G, places.data()}; }

  // Writes `count` vectors, from vector `first`, into a row of such a matrix.
  void store_gates(float* row, long first, long count, const Vec* values) const {
    const Place* place = &places[first];
    for (long v = 0; v < count; v++) store(row + place[v].column, 0, place[v].size, values[v]);
  }

  // Whether the gates' shares from the input and from h have the same gradient.
  bool shares_alike() const { return places.back().from_x == places.back().from_h; }
  const float* saved_of(long p) const { return saved + saved_at(p, 0, cell.saved); }
};

}  // namespace rnn7
