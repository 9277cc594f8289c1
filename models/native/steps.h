// A cell's steps over a layer's arrays. Only this part of a layer is compiled once per cell.
#pragma once

#include "cells.h"
#include "packing.h"

namespace rnn7 {

struct Range {
  long first, count;

  long end() const { return first + count; }
  // Splits the range as evenly as possible, and returns part i.
  Range part(long i, long parts) const {
    long start = count * i / parts;
    return {first + start, count * (i + 1) / parts - start};
  }
};

// Position p is t * B + b. A block is one vector of units.
struct Sequence {
  long T, B, E, H, table_rows;
  const int* ids;                      // [T, B]
  const float *table, *inputs;         // [table_rows, G], [T, B, E]
  const float *w_input, *w_recurrent;  // [E, G], [H, G]
  const float *first_h, *first_c;      // [B, H]
  float *h, *c;                        // [T, B, H]
  float* saved;                        // [blocks, T * B | 1, SAVED, LANES], if a gradient follows

  long saved_at(long p, long block, long vectors) const {
    return (block * (T * B | 1) + p) * vectors * LANES;
  }
  const float* h_before(long p) const { return p < B ? first_h + p * H : h + (p - B) * H; }
  const float* c_before(long p) const { return p < B ? first_c + p * H : c + (p - B) * H; }
};

template <class Cell>
struct CellSteps {
  // Prefetches the memory that the steps at these positions will write.
  static void prefetch(const Sequence& s, const long* positions, long count, long block) {
    for (long i = 0; i < count; i++) {
      long p = positions[i], unit = p * s.H + block * LANES;
      if (s.saved) prefetch_saved(s, p, block);
      __builtin_prefetch(s.h + unit, 1);
      if (Cell::HAS_MEMORY) __builtin_prefetch(s.c + unit, 1);
    }
  }

  // Runs one block of a tile. Rows are `stride` apart in `from_x`, and TILE_VECTORS in `from_h`.
  static void forward(const Sequence& sequence, const long* positions, long count, long block,
                      const Vec* from_x, long stride, const Vec* from_h) {
    const Sequence s = sequence;  // The compiler knows that the stores leave a copy alone.
    Vec gates[TILE_ROWS][Cell::SAVED];
    for (long i = 0; i < count; i++) {
      Cell::activate(from_x + i * stride, from_h + i * TILE_VECTORS, gates[i]);
    }
    for (long i = 0; i < count; i++) {
      long p = positions[i];
      Carry after = Cell::advance(before(s, p, block), gates[i]);
      if (s.saved) keep(s, p, block, gates[i]);
      store(s.h + p * s.H, block, s.H, after.h);
      if (Cell::HAS_MEMORY) store(s.c + p * s.H, block, s.H, after.c);
    }
  }

  // Backpropagates some blocks of one position by a step, in place. The caller adds the gradient
  // that flows through the recurrent matmul. The same blocks of position `soon` are prefetched.
  static void backward(const Sequence& sequence, long p, long soon, Range blocks, Vec* d_h,
                       Vec* d_c) {
    const Sequence s = sequence;
    const float* carry_soon = Cell::HAS_MEMORY ? s.c_before(soon) : s.h_before(soon);
    for (long block = blocks.first; block < blocks.end(); block++, d_h++, d_c++) {
      prefetch_saved(s, soon, block);
      __builtin_prefetch(carry_soon + block * LANES);
      Vec gates[Cell::SAVED];
      const float* kept = s.saved + s.saved_at(p, block, Cell::SAVED);
      UNROLL for (long j = 0; j < Cell::SAVED; j++) gates[j] = load(kept + j * LANES);
      Carry after = before(s, p + s.B, block), d{*d_h, *d_c};
      d = Cell::backward(before(s, p, block), after, d, gates);
      keep(s, p, block, gates);
      *d_h = d.h, *d_c = d.c;
    }
  }

  static INLINE void prefetch_saved(const Sequence& s, long p, long block) {
    const float* kept = s.saved + s.saved_at(p, block, Cell::SAVED);
    UNROLL for (long j = 0; j < Cell::SAVED; j++) __builtin_prefetch(kept + j * LANES, 1);
  }

  static INLINE Carry before(const Sequence& s, long p, long block) {
    return {load(s.h_before(p), block, s.H),
            Cell::HAS_MEMORY ? load(s.c_before(p), block, s.H) : Vec{}};
  }

  static INLINE void keep(const Sequence& s, long p, long block, const Vec* gates) {
    float* out = s.saved + s.saved_at(p, block, Cell::SAVED);
    UNROLL for (long j = 0; j < Cell::SAVED; j++) store(out + j * LANES, gates[j]);
  }
};

struct Steps {
  long gates, saved;
  bool has_memory;
  long (*recurrent_slot)(long gate);
  decltype(&CellSteps<Rnn>::prefetch) prefetch;
  decltype(&CellSteps<Rnn>::forward) forward;
  decltype(&CellSteps<Rnn>::backward) backward;
};

template <class Cell>
constexpr Steps STEPS{Cell::GATES,
                      Cell::SAVED,
                      Cell::HAS_MEMORY,
                      Cell::recurrent_slot,
                      CellSteps<Cell>::prefetch,
                      CellSteps<Cell>::forward,
                      CellSteps<Cell>::backward};

}  // namespace rnn7
