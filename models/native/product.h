// Matrix products of packed operands.
#pragma once

#include "packing.h"

namespace rnn7 {

// Where sums go: `stride` vectors from one row to the next.
struct Sums {
  Vec* data;
  long stride;
  bool add;  // to what is there
};

// ROWS rows times VECTORS vectors of a panel, with all the sums in registers.
template <class Precision, long ROWS, long VECTORS>
void multiply_in_registers(LeftTile left, const Vec* right, long width, long words, Sums out,
                           const char* ahead) {
  Vec sums[ROWS][VECTORS];
  UNROLL for (long r = 0; r < ROWS; r++) {
    UNROLL for (long v = 0; v < VECTORS; v++) sums[r][v] = Vec{};
  }
#pragma GCC unroll 2
  for (long word = 0; word < words; word++) {
    __builtin_prefetch(ahead + word * CACHE_LINE, 0, 2);
    Vec columns[VECTORS];
    UNROLL for (long v = 0; v < VECTORS; v++) columns[v] = right[v];
    UNROLL for (long r = 0; r < ROWS; r++) {
      Vec value = broadcast(left.words[r * left.row_stride]);
      UNROLL for (long v = 0; v < VECTORS; v++) {
        sums[r][v] = Precision::multiply_add(sums[r][v], value, columns[v]);
      }
    }
    right += width, left.words += left.depth_stride;
  }
  UNROLL for (long r = 0; r < ROWS; r++) {
    UNROLL for (long v = 0; v < VECTORS; v++) {
      out.data[v] = out.add ? out.data[v] + sums[r][v] : sums[r][v];
    }
    out.data += out.stride;
  }
}

// Up to TILE_ROWS rows times the panel that starts at vector `first`.
template <class Precision, size_t... I>
void multiply_tile(LeftTile left, long rows, const Panels<Precision>& right, long first, Sums out,
                   const char* ahead, std::index_sequence<I...>) {
  constexpr long MOST = sizeof...(I) / TILE_ROWS;
  static constexpr decltype(&multiply_in_registers<Precision, 1, 1>) BY_SHAPE[] = {
      multiply_in_registers<Precision, I / MOST + 1, I % MOST + 1>...};
  const Vec* panel = right.panel(first);
  for (long v = 0, end = std::min(right.width, right.vectors - first); v < end; v += MOST) {
    BY_SHAPE[(rows - 1) * MOST + std::min(MOST, end - v) - 1](
        left, panel + v, right.width, right.words, {out.data + v, out.stride, out.add}, ahead);
  }
}

template <class Precision>
void multiply_tile(LeftTile left, long rows, const Panels<Precision>& right, long first, Sums out,
                   const char* ahead) {
  constexpr long AT_ONCE = REGISTERS == 32 ? TILE_VECTORS : TILE_VECTORS / 2;
  multiply_tile(left, rows, right, first, out, ahead,
                std::make_index_sequence<TILE_ROWS * AT_ONCE>());
}

// So many rows of `left`, from `first_row` and `first_word`, times all of `right`.
template <class Precision, class Left>
void multiply(const Left& left, long rows, const Panels<Precision>& right, Sums out,
              long first_row = 0, long first_word = 0, bool backwards = false) {
  right.each_panel(backwards, [&](long v, long next) {
    for (long row = 0, tile = 0, height; row < rows; row += height, tile++) {
      height = Left::tile_height(rows - row);
      multiply_tile(left.tile(first_row + row).from(first_word), height, right, v,
                    {out.data + row * out.stride + v, out.stride, out.add},
                    right.share(next, tile));
    }
  });
}

// Where a block of a product starts.
struct Corner {
  long row, depth, vector;
};

// A whole product, shared among threads in blocks of the result that stay in a core's cache.
// pack(panels, corner) fills `panels` from the right operand, and put(row, v, sum) takes the
// result.
template <class Precision, class Left, class Pack, class Put>
void product(const Pool& pool, const Left& left, long rows, long vectors, Pack pack, Put put) {
  constexpr long STRIP = 2 * TILE_VECTORS, MOST_ROWS = 96 * TILE_ROWS, WORDS = 256;
  long strips = ceil_div(vectors, STRIP);
  long blocks = std::max(ceil_div(rows, MOST_ROWS), ceil_div(pool.threads, strips));
  while (blocks * strips < 4 * pool.threads && blocks * strips % pool.threads) blocks++;
  long block_rows = ceil_div(rows, blocks * TILE_ROWS) * TILE_ROWS;
  pool.run(strips * ceil_div(rows, block_rows), [&](long job) {
    long first = job % strips * STRIP, count = std::min(STRIP, vectors - first);
    long first_row = job / strips * block_rows, height = std::min(block_rows, rows - first_row);
    Scratch sums(height * STRIP);
    long k = 0;
    do {  // once even at depth 0, to write zeros
      Panels<Precision> right(std::min(WORDS * Precision::PER_WORD, left.depth - k), count);
      pack(right, Corner{first_row, k, first});
      multiply(left, height, right, {sums, STRIP, k > 0}, first_row, k / Precision::PER_WORD);
    } while ((k += WORDS * Precision::PER_WORD) < left.depth);
    for (long row = 0; row < height; row++) {
      for (long v = 0; v < count; v++) put(first_row + row, first + v, sums[row * STRIP + v]);
    }
  });
}

template <class Precision, class Get>
Rows<Precision> packed_rows(const Pool& pool, long rows, long depth, Get get) {
  Rows<Precision> left(rows, depth);
  pool.run_in_parts(rows, 256, [&](long first, long count) { left.pack(first, count, get); });
  return left;
}

template <class Precision, class Get>
Columns<Precision> packed_columns(const Pool& pool, long rows, long depth, Get get) {
  Columns<Precision> left(rows, depth);
  left.pack(pool, get);
  return left;
}

// result[rows, columns] = a b, where either operand may be stored transposed.
template <class Precision>
void matmul(const Pool& all, Matrix a, bool a_transposed, Matrix b, bool b_transposed, long rows,
            long depth, long columns, float* result) {
  Pool pool = all.sized_for(1.0 * rows * depth * columns);
  auto put = [=](long row, long v, Vec sum) { store(result + row * columns, v, columns, sum); };
  auto pack = [&](const Panels<Precision>& right, Corner at) {
    if (b_transposed) {
      right.pack_transposed(0, right.vectors, columns - at.vector * LANES, [&](long i, long v) {
        return b(at.vector * LANES + i, at.depth / LANES + v);
      });
    } else {
      right.pack(0, right.words, [&](long i, long v) { return b(at.depth + i, at.vector + v); });
    }
  };
  auto times_b = [&](const auto& left) {
    product<Precision>(pool, left, rows, ceil_div(columns, LANES), pack, put);
  };
  if (a_transposed) {
    times_b(packed_columns<Precision>(pool, rows, depth, a));
  } else {
    times_b(packed_rows<Precision>(pool, rows, depth, a));
  }
}

}  // namespace rnn7
