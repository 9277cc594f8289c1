// The operands of a product, laid out in the order in which `multiply_tile` reads them.
//
// Each is packed from a function get(i, v), which gives vector v of row i of its source. So
// gathering rows, skipping padding and reordering gates need no copy of their own.
#pragma once

#include "precision.h"
#include "runtime.h"

namespace rnn7 {

constexpr long TILE_ROWS = 6, TILE_VECTORS = 4;

// The rows of a row-major matrix, as such a function.
struct Matrix {
  const float* data;
  long columns;
  INLINE Vec operator()(long row, long v) const { return load(data + row * columns, v, columns); }
};

// Vector `index` of the words of a source row, which runs along the depth.
template <class Precision, class Get>
INLINE Vec along(Get& get, long row, long index, long depth) {
  long v = index * Precision::PER_WORD;
  bool paired = Precision::PER_WORD == 2 && (v + 1) * LANES < depth;
  return Precision::along(get(row, v), paired ? get(row, v + 1) : Vec{});
}

// The right operand: [panel][word of depth][vector], where a panel is `width` vectors of columns.
template <class Precision>
struct Panels {
  long depth, words, vectors, width;
  Scratch data;

  Panels(long depth, long vectors, long width = TILE_VECTORS)
      : depth(depth),
        words(ceil_div(depth, Precision::PER_WORD)),
        vectors(vectors),
        width(width),
        data(ceil_div(vectors, width) * words * width) {}

  // Calls visit(v, next) with each panel's first vector, and the next one's. A time loop goes to
  // and fro, so that each step begins with the panels that the one before left in the cache.
  template <class Visit>
  INLINE void each_panel(bool backwards, Visit visit) const {
    long last = ceil_div(vectors, width) - 1;
    auto at = [&](long i) { return (backwards ? last - i : i) * width; };
    for (long i = 0; i <= last; i++) visit(at(i), at(std::min(i + 1, last)));
  }

  // The part of the next panel that a tile fetches into the cache, a line for each word.
  const char* share(long next, long tile) const {
    long parts = ceil_div(width * sizeof(Vec), CACHE_LINE);
    return (const char*)panel(next) + std::min(tile, parts - 1) * words * CACHE_LINE;
  }

  Vec* panel(long first_vector) const { return data + first_vector * words; }

  // Packs `count` words of depth from `first`. The source's rows are the depth.
  template <class Get>
  void pack(long first, long count, Get get) const {
    constexpr long AHEAD = 8;  // rows are far apart, so the loads of several should be under way
    for (long start = first; start < first + count; start += AHEAD) {
      for (long v = 0; v < vectors; v += width) {
        Vec* out = panel(v);
        for (long word = start; word < std::min(first + count, start + AHEAD); word++) {
          long k = word * Precision::PER_WORD;
          bool paired = Precision::PER_WORD == 2 && k + 1 < depth;
          for (long j = 0; j < std::min(width, vectors - v); j++) {
            out[word * width + j] =
                Precision::across(get(k, v + j), paired ? get(k + 1, v + j) : Vec{});
          }
        }
      }
    }
  }

  // All of it, with the work shared among threads.
  template <class Get>
  void pack(const Pool& pool, Get get) const {
    pool.run_in_parts(words, 32, [&](long first, long count) { pack(first, count, get); });
  }

  // Packs `count` vectors from `first`. The source's rows are the operand's `columns`.
  template <class Get>
  void pack_transposed(long first, long count, long columns, Get get) const {
    for (long v = first; v < first + count; v++) {
      Vec* out = panel(v - v % width) + v % width;
      for (long word = 0; word < words; word += LANES) {
        Vec square[LANES];
        for (long lane = 0; lane < LANES; lane++) {
          long column = v * LANES + lane;
          square[lane] =
              column < columns ? along<Precision>(get, column, word / LANES, depth) : Vec{};
        }
        transpose(square, out + word * width, width, words - word);
      }
    }
  }
};

// Up to TILE_ROWS rows of a left operand.
struct LeftTile {
  const float* words;
  long row_stride, depth_stride;

  LeftTile from(long word) const { return {words + word * depth_stride, row_stride, depth_stride}; }
};

// A left operand whose source's rows are its own.
template <class Precision>
struct Rows {
  long depth, vectors, stride;  // of a row. An odd stride keeps rows from sharing cache sets
  Scratch data;

  Rows(long rows, long depth)
      : depth(depth),
        vectors(ceil_div(depth, Precision::PER_WORD * LANES)),
        stride(vectors | 1),
        data(rows * stride) {}

  template <class Get>
  void pack(long first, long count, Get get) const {
    for (long row = first; row < first + count; row++) {
      for (long v = 0; v < vectors; v++) {
        data[row * stride + v] = along<Precision>(get, row, v, depth);
      }
    }
  }

  // Of the next tile, with so many rows left. They are even, for one of few rows is slow.
  static long tile_height(long rows) {
    if (rows >= 2 * TILE_ROWS) return TILE_ROWS - (rows % TILE_ROWS > 0);
    return rows > TILE_ROWS ? ceil_div(rows, 2) : rows;
  }

  LeftTile tile(long row) const { return {(const float*)(data + row * stride), stride * LANES, 1}; }
};

// A left operand whose source's rows are its depth. Panels serve, so nothing is transposed.
template <class Precision>
struct Columns : Panels<Precision> {
  static constexpr long WIDTH = 3, PANEL_ROWS = WIDTH * LANES;
  static_assert(PANEL_ROWS % TILE_ROWS == 0);

  Columns(long rows, long depth) : Panels<Precision>(depth, ceil_div(rows, LANES), WIDTH) {}

  static long tile_height(long rows) { return std::min(rows, TILE_ROWS); }

  LeftTile tile(long row) const {
    return {(const float*)this->panel(row / PANEL_ROWS * WIDTH) + row % PANEL_ROWS, 1, PANEL_ROWS};
  }
};

}  // namespace rnn7
