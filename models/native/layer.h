// One recurrent layer over a sequence, and its backward pass (BPTT).
//
// The gates at position p = t * B + b are table[ids[p]] + inputs[p] W_input + h W_recurrent. The
// table is the bias alone or, with E = 0, the gates of each token. An id below zero is padding:
// nothing is computed there, and the carry passes through. Threads share out the batch.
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

  // Where a vector of gates lies.
  struct Place {
    long column, size;    // in a matrix [rows, G]: its first, and those left of its gate
    long from_x, from_h;  // in `saved`: its two shares' gradients at position 0
  };

  const Steps& cell;
  const long G = cell.gates * H, blocks = ceil_div(H, LANES), vectors = cell.gates * blocks;
  const long stride = vectors | 1;  // of a row of gates; odd, so that rows share no cache sets
  const Pool pool;
  std::vector<Place> places;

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
    long width = TILE_VECTORS / cell.gates * cell.gates;
    Panels input(E, vectors, width), recurrent(H, vectors, width);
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
      Panels input = transposed(w_input, E), recurrent = transposed(w_recurrent, H);
      over_the_batch([&](long first, long count) { backward(first, count, input, recurrent, d); });
    }
    Positions live = live_positions(0, T, 0, B);
    weight_gradients(live, d, true, shares_alike());
    if (!shares_alike()) weight_gradients(live, d, false, true);
  }

 private:
  // Over `count` rows of the batch from `first`. `rows` is the table, with its gates in our order.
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
          if (cell.has_memory) std::copy_n(c_before(p), H, c + p * H);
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
      long first = panel.first_vector, block = first / cell.gates;
      for (long row = 0, rows = live.size(), tile = 0, height; row < rows; row += height, tile++) {
        height = hs.tile_height(rows - row);
        cell.prefetch(*this, &live[row], height, block);
        Vec from_h[TILE_ROWS * TILE_VECTORS];
        multiply_tile(hs.tile(row), height, tile, panel, next, {from_h, TILE_VECTORS, false},
                      nothing);
        for (long v = 0, own = block; v < panel.vectors; v += cell.gates, own++) {
          cell.forward(*this, &live[row], height, own, from_x + row * stride + first + v, stride,
                       from_h + v);
        }
      }
    });
  }

  void backward(long first, long count, const Panels& input, const Panels& recurrent,
                const Gradients& d) const {
    long span = steps_at_once(count), most = span * count, depth = vectors * LANES;
    Rows d_from_h(most, depth), d_from_x(shares_alike() ? 0 : most, depth);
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
        Vec* row_h = d_h + row * blocks;
        for (long block = 0; block < blocks; block++) row_h[block] += load(d.h + p * H, block, H);
        if (ids[p] < 0) {
          std::fill_n(d.inputs + p * E, E, 0.f);
          continue;
        }
        cell.backward(*this, p, row_h, d_c + row * blocks);
        auto pack = [&](const Rows& rows, long Place::* share) {
          rows.pack(packed.size(), 1, [=, at = saved_of(p), places = places.data()](long, long v) {
            return load(at + places[v].*share);
          });
        };
        pack(d_from_h, &Place::from_h);
        if (!shares_alike()) pack(d_from_x, &Place::from_x);
        packed.push_back(p);
      }
      long rows = packed.size() - earlier;
      multiply(d_from_h, {earlier, 0, 0}, rows, recurrent, {sums, width, false}, nothing, t % 2);
      for (long i = 0; i < rows; i++) {
        Vec* row_h = d_h + (packed[earlier + i] - start) * blocks;
        for (long block = 0; block < blocks; block++) row_h[block] += sums[i * width + block];
      }
      if (t % span) continue;
      const Rows& d_gates = shares_alike() ? d_from_h : d_from_x;
      multiply(d_gates, {}, packed.size(), input, {sums, width, false}, nothing);
      for (size_t i = 0; i < packed.size(); i++) {
        store(d.inputs + packed[i] * E, 0, input.vectors, E, sums + i * width);
      }
      packed.clear();
    }
    for (long row = 0; row < count; row++) {
      store(d.first_h + (first + row) * H, 0, blocks, H, d_h + row * blocks);
      store(d.first_c + (first + row) * H, 0, blocks, H, d_c + row * blocks);
    }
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
    auto packed = [&](Block block, Prefetch& later) {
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
    product(pool, left, rows, vectors, packed, [&](long row, long v, long count, const Vec* sums) {
      if (of_h && row < H) store_gates(d.w_recurrent + row * G, v, count, sums);
      if (of_input && E && row >= h_rows)
        store_gates(d.w_input + (row - h_rows) * G, v, count, sums);
    });
    for (long row = 0; row < d_table_rows; row++) {
      store_gates(d.table + row * G, 0, vectors, d_table + row * vectors);
    }
  }

  Panels transposed(const float* weight, long size) const {
    Panels panels(vectors * LANES, ceil_div(size, LANES));
    pool.run_in_parts(panels.vectors, 1, [&](long first, long count) {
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
