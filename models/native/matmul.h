// Matrix multiplication of packed operands.
#pragma once

#include "tile.h"

namespace rnn7 {

// Multiplies `rows` rows of `left`, starting at `at`, by all of `right`.
template <class Left>
void multiply(const Left& left, Corner at, long rows, const Panels& right, Sums out,
              Prefetch& later, bool backwards = false) {
  constexpr long MOST_WORDS = AMX ? 512 : 128;  // so that a panel stays in the cache
  right.each_panel(backwards, MOST_WORDS, [&](const Panel& panel, const Vec* next) {
    Sums sums{out.data + panel.first_vector, out.stride, out.add || panel.first_word};
    for (long row = 0, tile = 0, height; row < rows; row += height, tile++) {
      height = Left::tile_height(rows - row);
      LeftTile left_tile = left.tile(at.row + row).from(at.depth / PER_WORD + panel.first_word);
      multiply_tile(left_tile, height, tile, panel, next, sums.at(row, 0), later);
    }
  });
}

// A block of a matmul, which is small enough to stay in a core's cache.
struct Block {
  static constexpr long MOST_ROWS = 576, MOST_DEPTH = 256 * PER_WORD;
  static constexpr long MOST_VECTORS = (AMX ? 4 : 2) * TILE_VECTORS;

  Corner at;
  long rows, depth, vectors;
};

// Runs a whole matmul on the threads. right(block, later) returns a block's right operand, and
// put(row, v, count, sums) receives `count` vectors of a row of the result.
template <class Left, class Right, class Put>
void blocked_matmul(const Pool& pool, const Left& left, long rows, long vectors, Right right,
                    Put put) {
  constexpr long STRIP = Block::MOST_VECTORS;
  long strips = ceil_div(vectors, STRIP), full_strips = std::max(vectors / STRIP, 1L);
  long blocks = std::max(ceil_div(rows, Block::MOST_ROWS), ceil_div(pool.threads, full_strips));
  while (blocks * strips < 4 * pool.threads && blocks * strips % pool.threads) blocks++;
  long block_rows = round_up(ceil_div(rows, blocks), ROW_GROUP);
  pool.run(strips * ceil_div(rows, block_rows), [&](long job) {
    Corner at{job / strips * block_rows, 0, job % strips * STRIP};
    long height = std::min(block_rows, rows - at.row), count = std::min(STRIP, vectors - at.vector);
    bool is_deep = left.depth > Block::MOST_DEPTH;  // Otherwise one pass finishes each row group.
    Scratch sums((is_deep ? height : ROW_GROUP) * STRIP);
    do {  // This runs once even at depth 0, to write zeros.
      Prefetch later;
      Block block{at, height, std::min(Block::MOST_DEPTH, left.depth - at.depth), count};
      Panels panels = right(block, later);
      for (long row = 0; row < height; row += ROW_GROUP) {
        long end = std::min(row + ROW_GROUP, height);
        if (is_deep && end < height) left.prefetch({at.row + end, at.depth, 0}, block.depth, later);
        Sums group{sums + is_deep * row * STRIP, STRIP, at.depth > 0};
        multiply(left, {at.row + row, at.depth, 0}, end - row, panels, group, later);
        for (long i = row; at.depth + block.depth == left.depth && i < end; i++) {
          put(at.row + i, at.vector, count, group.at(i - row, 0).data);
        }
      }
    } while ((at.depth += Block::MOST_DEPTH) < left.depth);
  });
}

// Writes `count` vectors into a row of `size` floats, from its vector `first`.
inline void store(float* row, long first, long count, long size, const Vec* values) {
  for (long v = 0; v < count; v++) store(row, first + v, size, values[v]);
}

// Computes result[rows, columns] = a b, where either operand may be stored transposed.
inline void matmul(const Pool& all, Matrix a, bool a_transposed, Matrix b, bool b_transposed,
                   long rows, long depth, long columns, float* result) {
  Pool pool = all.sized_for(1.0 * rows * depth * columns);
  auto put = [=](long row, long v, long count, const Vec* sums) {
    store(result + row * columns, v, count, columns, sums);
  };
  auto packed = [&](Block block, Prefetch& later) {
    Panels right(block.depth, block.vectors);
    Corner at = block.at;
    long next = at.depth + block.depth, column = at.vector * LANES;
    auto prefetch = [&](const float* matrix, long row, long count) {
      later.add(matrix + row * columns + column, count, block.vectors * sizeof(Vec),
                columns * sizeof(float));
    };
    if (next == depth) {
      prefetch(result, at.row, block.rows);
    } else if (!b_transposed) {
      prefetch(b.data, next, std::min(Block::MOST_DEPTH, depth - next));
    }
    if (b_transposed) {
      right.pack_transposed(0, right.vectors, columns - column,
                            [=](long i, long v) { return b(column + i, at.depth / LANES + v); });
    } else {
      right.pack([=](long i, long v) { return b(at.depth + i, at.vector + v); });
    }
    return right;
  };
  long vectors = ceil_div(columns, LANES);
  if (a_transposed) {
    blocked_matmul(pool, packed_columns(pool, rows, depth, a), rows, vectors, packed, put);
  } else {
    blocked_matmul(pool, packed_rows(pool, rows, depth, a), rows, vectors, packed, put);
  }
}

}  // namespace rnn7
