// The matmul micro-kernel: a few rows of the left operand times one panel of the right.
#pragma once

#include <array>

#include "packing.h"

namespace rnn7 {

// The destination of sums, with `stride` vectors from one row to the next.
struct Sums {
  Vec* data;
  long stride;
  bool add;  // whether to accumulate rather than overwrite

  Sums at(long row, long v) const { return {data + row * stride + v, stride, add}; }
};

// A tile's operands, as wide as its registers are.
struct Operands {
  LeftTile left;
  const Vec* right;
  long width, words;
  const char* next_panel;  // to prefetch, a line for each word
};

#if defined(RNN7_AMX)
constexpr long VECTORS_AT_ONCE = 2;

// Registers 0 to 3 are the sums, 4 and 5 are the left operand, and 6 and 7 the right.
template <bool TALL, bool WIDE>
void multiply_in_registers(Operands in, long rows, Sums out, Prefetch& later) {
  // A store writes a whole register, so a partial tile goes through here.
  Vec spare[TILE_ROWS * 2];
  Sums sums = rows % LANES ? Sums{spare, 2, out.add} : out;
  long spare_rows = rows % LANES ? rows : 0;
  for (long row = 0; out.add && row < spare_rows; row++) {
    std::copy_n(out.at(row, 0).data, 1 + WIDE, spare + 2 * row);
  }
  long sum_bytes = sums.stride * sizeof(Vec), right_bytes = in.width * sizeof(Vec);
  long left_bytes = in.left.row_stride * sizeof(float);
  if (sums.add) {
    amx::load<0>(sums.data, sum_bytes);
    if (WIDE) amx::load<1>(sums.at(0, 1).data, sum_bytes);
    if (TALL) amx::load<2>(sums.at(LANES, 0).data, sum_bytes);
    if (TALL && WIDE) amx::load<3>(sums.at(LANES, 1).data, sum_bytes);
  } else {
    amx::zero<0>(), amx::zero<1>(), amx::zero<2>(), amx::zero<3>();
  }
  for (long word = 0; word < in.words; word += LANES) {
    later.advance();
    for (long line = 0; in.next_panel && line < 2 * LANES; line++) {
      __builtin_prefetch(in.next_panel + (2 * word + line) * CACHE_LINE, 0, 2);
    }
    amx::load<4>(in.left.words + word, left_bytes);
    amx::load<6>(in.right + word * in.width, right_bytes);
    amx::multiply_add<0, 4, 6>();
    if (WIDE) amx::load<7>(in.right + word * in.width + 1, right_bytes);
    if (WIDE) amx::multiply_add<1, 4, 7>();
    if (TALL) amx::load<5>(in.left.words + LANES * in.left.row_stride + word, left_bytes);
    if (TALL) amx::multiply_add<2, 5, 6>();
    if (TALL && WIDE) amx::multiply_add<3, 5, 7>();
  }
  amx::store<0>(sums.data, sum_bytes);
  if (WIDE) amx::store<1>(sums.at(0, 1).data, sum_bytes);
  if (TALL) amx::store<2>(sums.at(LANES, 0).data, sum_bytes);
  if (TALL && WIDE) amx::store<3>(sums.at(LANES, 1).data, sum_bytes);
  for (long row = 0; row < spare_rows; row++) {
    std::copy_n(spare + 2 * row, 1 + WIDE, out.at(row, 0).data);
  }
}

inline void multiply_by_shape(Operands in, long rows, long vectors, Sums out, Prefetch& later) {
  static constexpr decltype(&multiply_in_registers<false, false>) BY_SHAPE[2][2] = {
      {multiply_in_registers<false, false>, multiply_in_registers<false, true>},
      {multiply_in_registers<true, false>, multiply_in_registers<true, true>}};
  BY_SHAPE[rows > LANES][vectors > 1](in, rows, out, later);
}

// Returns what to prefetch of the next panel for vector v. The first tile prefetches all of it.
inline const char* prefetch_address(const Vec* next, const Panel& panel, long tile, long v) {
  return tile || !next ? nullptr : (const char*)(next + v * panel.words);
}

#else
constexpr long VECTORS_AT_ONCE = REGISTERS == 32 ? TILE_VECTORS : TILE_VECTORS / 2;

template <long ROWS, long VECTORS>
void multiply_in_registers(const Operands& in, const Sums& out, Prefetch& later) {
  constexpr long BETWEEN_PREFETCHES = 32 / PER_WORD;  // words
  auto [left, right, width, words, next_panel] = in;
  Vec sums[ROWS][VECTORS];
  UNROLL for (long r = 0; r < ROWS; r++) {
    UNROLL for (long v = 0; v < VECTORS; v++) sums[r][v] = Vec{};
  }
  for (long word = 0; word < words;) {
    later.advance();
    for (long end = std::min(word + BETWEEN_PREFETCHES, words); word < end; word++) {
      __builtin_prefetch(next_panel + word * CACHE_LINE, 0, 2);
      Vec columns[VECTORS];
      UNROLL for (long v = 0; v < VECTORS; v++) columns[v] = right[v];
      UNROLL for (long r = 0; r < ROWS; r++) {
        Vec value = broadcast(left.words[r * left.row_stride]);
        UNROLL for (long v = 0; v < VECTORS; v++) {
          sums[r][v] = multiply_add(sums[r][v], value, columns[v]);
        }
      }
      right += width, left.words += left.depth_stride;
    }
  }
  auto [data, stride, add] = out;
  UNROLL for (long r = 0; r < ROWS; r++, data += stride) {
    UNROLL for (long v = 0; v < VECTORS; v++) data[v] = add ? data[v] + sums[r][v] : sums[r][v];
  }
}

template <size_t... I>
constexpr auto every_shape(std::index_sequence<I...>) {
  return std::array{multiply_in_registers<I / VECTORS_AT_ONCE + 1, I % VECTORS_AT_ONCE + 1>...};
}

INLINE void multiply_by_shape(Operands in, long rows, long vectors, Sums out, Prefetch& later) {
  static constexpr auto BY_SHAPE =
      every_shape(std::make_index_sequence<TILE_ROWS * VECTORS_AT_ONCE>());
  BY_SHAPE[(rows - 1) * VECTORS_AT_ONCE + vectors - 1](in, out, later);
}

// Returns the part of the next panel that a tile prefetches.
inline const char* prefetch_address(const Vec* next, const Panel& panel, long tile, long) {
  long parts = ceil_div(panel.width * sizeof(Vec), CACHE_LINE);
  return (const char*)next + std::min(tile, parts - 1) * panel.words * CACHE_LINE;
}
#endif

// Multiplies up to TILE_ROWS rows, which are tile number `tile`, by a panel, and prefetches `next`.
inline void multiply_tile(LeftTile left, long rows, long tile, const Panel& panel, const Vec* next,
                          Sums out, Prefetch& later) {
  for (long v = 0; v < panel.vectors; v += VECTORS_AT_ONCE) {
    Operands in{left, panel.data + v, panel.width, panel.words,
                prefetch_address(next, panel, tile, v)};
    multiply_by_shape(in, rows, std::min(VECTORS_AT_ONCE, panel.vectors - v), out.at(0, v), later);
  }
}

}  // namespace rnn7
