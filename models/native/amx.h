// The instructions of Intel's tile unit (AMX), and an emulation in C++ that runs on any CPU.
//
// There are eight tile registers. Here each has LANES rows of one vector.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "simd.h"

namespace rnn7::amx {

struct alignas(64) Configuration {
  uint8_t palette = 1, start_row = 0, reserved[14] = {};
  uint16_t row_bytes[16] = {};
  uint8_t rows[16] = {};
};
static_assert(sizeof(Configuration) == 64);

#if !defined(RNN7_EMULATE_AMX)

// These use assembly because GCC's intrinsics do not tell the compiler that they touch memory.
INLINE void configure(const Configuration& shapes) { asm volatile("ldtilecfg %0" : : "m"(shapes)); }
INLINE void release() { asm volatile("tilerelease"); }

template <int TILE>
INLINE void zero() {
  asm volatile("tilezero %%tmm%c0" : : "i"(TILE));
}

template <int TILE>
INLINE void load(const void* from, long stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(TILE) : "memory");
}

template <int TILE>
INLINE void store(void* to, long stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(TILE) : "memory");
}

template <int SUMS, int LEFT, int RIGHT>
INLINE void multiply_add() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(SUMS), "i"(LEFT), "i"(RIGHT));
}

#else

inline thread_local Configuration configured{0};
inline thread_local Vec registers[8][LANES];

inline void configure(const Configuration& shapes) { configured = shapes; }
inline void release() { configured = {0}; }

// Aborts where the CPU would fault: on a thread that has not configured the tile.
inline Vec* tile(int number) {
  bool square = configured.rows[number] == LANES && configured.row_bytes[number] == sizeof(Vec);
  if (configured.palette != 1 || !square) std::abort();
  return registers[number];
}

template <int TILE>
void zero() {
  std::fill_n(tile(TILE), LANES, Vec{});
}

template <int TILE>
void load(const void* from, long stride) {
  for (long row = 0; row < LANES; row++) {
    std::memcpy(tile(TILE) + row, (const char*)from + row * stride, sizeof(Vec));
  }
}

template <int TILE>
void store(void* to, long stride) {
  for (long row = 0; row < LANES; row++) {
    std::memcpy((char*)to + row * stride, tile(TILE) + row, sizeof(Vec));
  }
}

template <int SUMS, int LEFT, int RIGHT>
void multiply_add() {
  static_assert(SUMS != LEFT && SUMS != RIGHT && LEFT != RIGHT);
  Vec *sums = tile(SUMS), *left = tile(LEFT), *right = tile(RIGHT);
  for (long row = 0; row < LANES; row++) {
    for (long word = 0; word < LANES; word++) {
      Bits a = Bits{} + ((Bits)left[row])[word], b = (Bits)right[word];
      sums[row] += (Vec)(a << 16) * (Vec)(b << 16) + (Vec)(a >> 16 << 16) * (Vec)(b >> 16 << 16);
    }
  }
}

#endif

// Configures this thread's tiles for the object's lifetime. XLA's own matmuls reconfigure them.
struct Tiles {
  Tiles() {
    Configuration shapes;
    for (int i = 0; i < 8; i++) shapes.row_bytes[i] = sizeof(Vec), shapes.rows[i] = LANES;
    configure(shapes);
  }
  ~Tiles() { release(); }
};

}  // namespace rnn7::amx
