// The operands of a matmul, laid out in the order in which `multiply_tile` reads them.
//
// Each is packed from a function get(i, v), which gives vector v of row i of its source. So
// gathering rows, skipping padding and reordering gates need no copy of their own.
#pragma once

#include "precision.h"
#include "runtime.h"

namespace rnn7 {

// A tile is the part of a result that is summed in registers.
constexpr long TILE_ROWS = AMX ? 2 * LANES : 6, TILE_VECTORS = 4;
constexpr long ROW_GROUP =
    (AMX ? 2 : 3) * LANES;  // rows of a left operand that are prefetched together
constexpr long WORDS_AT_ONCE = AMX ? LANES : 1;  // the depth is padded with zeros to a multiple

// The get(i, v) function of a row-major matrix.
struct Matrix {
  const float* data;
  long columns;
  INLINE Vec operator()(long row, long v) const { return load(data + row * columns, v, columns); }
};

// Vector `index` of the words of a source row, which runs along the depth.
template <class Get>
INLINE Vec words_along(Get& get, long row, long index, long depth) {
  long v = index * PER_WORD;
  bool paired = PER_WORD == 2 && (v + 1) * LANES < depth;
  return along(get(row, v), paired ? get(row, v + 1) : Vec{});
}

// Vector `v` of one word of depth, where the source's rows are the depth.
template <class Get>
INLINE Vec words_across(Get& get, long word, long v, long depth) {
  long k = word * PER_WORD;
  bool paired = PER_WORD == 2 && k + 1 < depth;
  return across(get(k, v), paired ? get(k + 1, v) : Vec{});
}

// Where a block of a matmul starts.
struct Corner {
  long row, depth, vector;
};

// A panel of a right operand, or a piece of its depth.
struct Panel {
  const Vec* data;
  long first_vector, first_word, vectors, words, width;
};

// The right operand: [panel][word of depth][vector], where a panel is `width` vectors of columns.
struct Panels {
  static constexpr long FEWEST_TO_PREFETCH = 12288;  // vectors, for AMX
  long depth, words, vectors, width, pitch;          // The pitch is a panel's capacity in words.
  Scratch owned;
  Vec* data;

  Panels(long depth, long vectors, long width = TILE_VECTORS)
      : depth(depth),
        words(ceil_div(depth, PER_WORD)),
        vectors(vectors),
        width(width),
        pitch(round_up(words, WORDS_AT_ONCE)),
        owned(round_up(vectors, width) * pitch),
        data(owned) {
    for (long v = 0; AMX && v < vectors; v += width) {
      std::fill(panel(v) + words * width, panel(v) + pitch * width, Vec{});
    }
  }

  // Makes a view of a block of `whole`.
  Panels(const Panels& whole, Corner at, long depth, long vectors)
      : depth(depth),
        words(ceil_div(depth, PER_WORD)),
        vectors(vectors),
        width(whole.width),
        pitch(whole.pitch),
        data(whole.panel(at.vector) + at.depth / PER_WORD * width) {}

  // Calls visit(panel, next) with each panel, in pieces of at most `most_words` words, and the
  // next piece. The time loop alternates direction, so that each step begins with cached data.
  template <class Visit>
  INLINE void each_panel(bool backwards, long most_words, Visit visit) const {
    long panels = ceil_div(vectors, width), pieces = std::max(ceil_div(words, most_words), 1L);
    auto at = [&](long i) {
      long v = (backwards ? panels - 1 - i / pieces : i / pieces) * width;
      long word = i % pieces * most_words;
      return Panel{panel(v) + word * width,
                   v,
                   word,
                   std::min(width, vectors - v),
                   std::min(most_words, words - word),
                   width};
    };
    Panel next = at(0);
    for (long i = 0, last = panels * pieces - 1; i <= last; i++) {
      Panel now = std::exchange(next, at(std::min(i + 1, last)));
      visit(now, AMX && vectors * words < FEWEST_TO_PREFETCH ? nullptr : next.data);
    }
  }

  Vec* panel(long first_vector) const { return data + first_vector * pitch; }
  Vec* column(long v) const { return panel(v - v % width) + v % width; }

  // The source's rows are the depth. This packs `count` words of it from `first`.
  template <class Get>
  void pack(long first, long count, Get get) const {
    constexpr long AHEAD = 8;  // rows are far apart, so the loads of several should be under way
    const long depth = this->depth, vectors = this->vectors, width = this->width;
    for (long start = first; start < first + count; start += AHEAD) {
      for (long v = 0; v < vectors; v += width) {
        Vec* out = panel(v);
        for (long word = start; word < std::min(first + count, start + AHEAD); word++) {
          for (long j = 0; j < std::min(width, vectors - v); j++) {
            out[word * width + j] = words_across(get, word, v + j, depth);
          }
        }
      }
    }
  }

  template <class Get>
  void pack(Get get) const {
    pack(0, words, get);
  }

  // Packs the whole operand, with the work split among threads.
  template <class Get>
  void pack(const Pool& pool, Get get) const {
    pool.run_in_parts(words, 32, [&](long first, long count) { pack(first, count, get); });
  }

  // The source's rows are the operand's `columns`. This packs `count` vectors from `first`.
  template <class Get>
  void pack_transposed(long first, long count, long columns, Get get) const {
    for (long v = first; v < first + count; v++) {
      Vec* out = column(v);
      for (long word = 0; word < words; word += LANES) {
        Vec square[LANES];
        for (long lane = 0, i = v * LANES; lane < LANES; lane++, i++) {
          square[lane] = i < columns ? words_along(get, i, word / LANES, depth) : Vec{};
        }
        transpose(square, out + word * width, width, words - word);
      }
    }
  }

  void prefetch(Prefetch& later) const {
    for (long v = 0; v < vectors; v += width) later.add(panel(v), words * width * sizeof(Vec));
  }

  // Changes the one value in column `i`, at depth `k`.
  void set(long k, long i, float value) const {
    constexpr long BYTES = sizeof(float) / PER_WORD;
    Vec packed = across(broadcast(value), broadcast(value));
    char* vector = (char*)(column(i / LANES) + k / PER_WORD * width);
    std::memcpy(vector + (i % LANES * PER_WORD + k % PER_WORD) * BYTES, &packed, BYTES);
  }
};

// A left operand, from one of its rows and words on.
struct LeftTile {
  const float* words;
  long row_stride, depth_stride;

  LeftTile from(long word) const { return {words + word * depth_stride, row_stride, depth_stride}; }
};

// A left operand that is packed from a row-major source.
struct Rows {
  long depth, vectors, stride;  // of a row. An odd stride keeps rows from sharing cache sets
  Scratch data;

  Rows(long rows, long depth)
      : depth(depth),
        vectors(ceil_div(depth, PER_WORD * LANES)),
        stride(vectors | 1),
        data((rows + AMX * LANES) * stride) {}  // AMX loads whole registers, past the last row too

  template <class Get>
  void pack(long first, long count, Get get) const {
    const long depth = this->depth, vectors = this->vectors;
    for (long row = first; row < first + count; row++) {
      Vec* out = data + row * stride;
      for (long v = 0; v < vectors; v++) out[v] = words_along(get, row, v, depth);
    }
  }

  // Returns the next tile's height. Short tiles are slow, so the last `rows` are split evenly.
  static long tile_height(long rows) {
    if (AMX || rows <= TILE_ROWS) return std::min(rows, TILE_ROWS);
    return rows >= 2 * TILE_ROWS ? TILE_ROWS - (rows % TILE_ROWS > 0) : ceil_div(rows, 2);
  }

  LeftTile tile(long row) const { return {(const float*)(data + row * stride), stride * LANES, 1}; }

  // Prefetches ROW_GROUP rows.
  void prefetch(Corner at, long depth, Prefetch& later) const {
    const float* start = tile(at.row).from(at.depth / PER_WORD).words;
    later.add(start, ROW_GROUP, depth / PER_WORD * sizeof(float), stride * sizeof(Vec));
  }
};

template <class Get>
Rows packed_rows(const Pool& pool, long rows, long depth, Get get) {
  Rows left(rows, depth);
  pool.run_in_parts(rows, 256, [&](long first, long count) { left.pack(first, count, get); });
  return left;
}

// `Columns` is a left operand that is packed from a transposed source, whose rows are the depth.
#if defined(RNN7_AMX)
using Columns = Rows;  // AMX loads a register by rows, so the source is transposed

template <class Get>
Columns packed_columns(const Pool& pool, long rows, long depth, Get get) {
  Rows left(round_up(rows, LANES), depth);
  pool.run(left.vectors, [&](long index) {
    for (long v = 0; v * LANES < rows; v++) {
      Vec square[LANES];
      for (long lane = 0, word = index * LANES; lane < LANES; lane++, word++) {
        square[lane] = word * PER_WORD < depth ? words_across(get, word, v, depth) : Vec{};
      }
      transpose(square, left.data + v * LANES * left.stride + index, left.stride, LANES);
    }
  });
  return left;
}
#else
struct Columns : Panels {  // This layout needs no transpose.
  static constexpr long WIDTH = 3, PANEL_ROWS = WIDTH * LANES;
  static_assert(PANEL_ROWS % TILE_ROWS == 0);

  Columns(long rows, long depth) : Panels(depth, ceil_div(rows, LANES), WIDTH) {}

  static long tile_height(long rows) { return std::min(rows, TILE_ROWS); }

  LeftTile tile(long row) const {
    return {(const float*)panel(row / PANEL_ROWS * WIDTH) + row % PANEL_ROWS, 1, PANEL_ROWS};
  }

  void prefetch(Corner at, long depth, Prefetch& later) const {
    Panels(*this, {0, at.depth, at.row / PANEL_ROWS * WIDTH}, depth, WIDTH).prefetch(later);
  }
};

template <class Get>
Columns packed_columns(const Pool& pool, long rows, long depth, Get get) {
  Columns left(rows, depth);
  left.pack(pool, get);
  return left;
}
#endif

}  // namespace rnn7
