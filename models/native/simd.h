// Vectors of floats, as wide as the CPU's, and the functions that the kernels need of them.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

namespace rnn7 {

#if defined(__AVX512F__)
constexpr long LANES = 16, REGISTERS = 32;
#elif defined(__AVX__)
constexpr long LANES = 8, REGISTERS = 16;
#elif defined(__aarch64__)
constexpr long LANES = 4, REGISTERS = 32;
#else
constexpr long LANES = 4, REGISTERS = 16;
#endif

using Vec = float __attribute__((vector_size(4 * LANES)));
using Ints = int __attribute__((vector_size(4 * LANES)));
using Bits = unsigned __attribute__((vector_size(4 * LANES)));

constexpr long ceil_div(long count, long size) { return (count + size - 1) / size; }
constexpr long round_up(long count, long size) { return ceil_div(count, size) * size; }

INLINE Vec broadcast(float x) { return x - Vec{}; }

// These propagate a NaN in `a`. Without intrinsics, GCC would use two instructions for each.
#if defined(__AVX512F__)
INLINE Vec max(Vec a, Vec b) { return _mm512_maskz_max_ps(-1, b, a); }
INLINE Vec min(Vec a, Vec b) { return _mm512_maskz_min_ps(-1, b, a); }
#elif defined(__AVX__)
INLINE Vec max(Vec a, Vec b) { return _mm256_max_ps(b, a); }
INLINE Vec min(Vec a, Vec b) { return _mm256_min_ps(b, a); }
#else
INLINE Vec max(Vec a, Vec b) { return a < b ? b : a; }
INLINE Vec min(Vec a, Vec b) { return a > b ? b : a; }
#endif

INLINE Vec load(const float* from) {
  Vec value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

INLINE void store(float* to, Vec value) { std::memcpy(to, &value, sizeof value); }

// Vector `index` of a row of `size` floats. Lanes past the row's end read as zero.
INLINE Vec load(const float* row, long index, long size) {
  Vec value{};
  long count = size - index * LANES;
  if (count >= LANES) {
    value = load(row + index * LANES);
  } else if (count > 0) {
#if defined(__AVX512F__)
    value = _mm512_maskz_loadu_ps((1u << count) - 1, row + index * LANES);
#else
    Vec part{};
    std::memcpy(&part, row + index * LANES, count * sizeof(float));
    value = part;
#endif
  }
  return value;
}

INLINE void store(float* row, long index, long size, Vec value) {
  long count = size - index * LANES;
  if (count >= LANES) {
    store(row + index * LANES, value);
  } else {
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(row + index * LANES, (1u << count) - 1, value);
#else
    Vec part = value;
    std::memcpy(row + index * LANES, &part, count * sizeof(float));
#endif
  }
}

// Interleaves the lanes of `a` and `b`, starting at lane FIRST.
template <long FIRST, size_t... I>
INLINE Vec zip(Vec a, Vec b, std::index_sequence<I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (FIRST + I / 2 + I % 2 * LANES)...);
#else
  return __builtin_shuffle(a, b, Ints{int(FIRST + I / 2 + I % 2 * LANES)...});
#endif
}

template <long FIRST>
INLINE Vec zip(Vec a, Vec b) {
  return zip<FIRST>(a, b, std::make_index_sequence<LANES>());
}

// Writes the first `count` columns of `rows`, `stride` apart. It takes log2(LANES) perfect
// shuffles.
__attribute__((noinline)) inline void transpose(const Vec* rows, Vec* out, long stride,
                                                long count) {
  Vec square[LANES];
  UNROLL for (long i = 0; i < LANES; i++) square[i] = rows[i];
  UNROLL for (long span = 1; span < LANES; span *= 2) {
    Vec next[LANES];
    UNROLL for (long i = 0; i < LANES / 2; i++) {
      next[2 * i] = zip<0>(square[i], square[i + LANES / 2]);
      next[2 * i + 1] = zip<LANES / 2>(square[i], square[i + LANES / 2]);
    }
    UNROLL for (long i = 0; i < LANES; i++) square[i] = next[i];
  }
  UNROLL for (long i = 0; i < LANES; i++) {
    if (i < count) out[i * stride] = square[i];
  }
}

// Folds the lanes into one with `combine`.
template <class Combine>
INLINE float reduce(Vec x, Combine combine) {
  UNROLL for (long span = 1; span < LANES; span *= 2) {
    x = combine(zip<0>(x, x), zip<LANES / 2>(x, x));
  }
  return x[0];
}

INLINE Vec sqrt(Vec x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(-1, x);
#elif defined(__AVX__)
  return _mm256_sqrt_ps(x);
#else
  UNROLL for (long i = 0; i < LANES; i++) x[i] = __builtin_sqrtf(x[i]);
  return x;
#endif
}

// exp(x) is scale * (1 + excess), where scale is a power of two.
struct Exponential {
  Vec scale, excess;
};

INLINE Exponential exponential(Vec x) {
  constexpr float ROUNDER = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  constexpr float LN2_HIGH = 0.693359375f, LN2_LOW = -2.12194440e-4f;
  x = min(max(x, broadcast(-80)), broadcast(80));
  Vec shifted = x * 1.44269504f + ROUNDER, power = shifted - ROUNDER;
  Vec r = x - power * LN2_HIGH - power * LN2_LOW;
  Vec r2 = r * r, low = 1 / 2.f + r * (1 / 6.f),
      high = 1 / 24.f + r * (1 / 120.f) + r2 * (1 / 720.f);
  return {(Vec)(((Bits)shifted + 127) << 23), r + r2 * (low + r2 * high)};
}

INLINE Vec exp(Vec x) {
  auto [scale, excess] = exponential(x);
  return scale + scale * excess;
}

INLINE Vec sigmoid(Vec x) { return 1 / (1 + exp(-x)); }

INLINE Vec tanh(Vec x) {
  auto [scale, excess] = exponential(2 * x);
  Vec expm1 = scale * excess + (scale - 1);  // exact near zero, where exp(2x) - 1 is not
  return expm1 / (expm1 + 2);
}

}  // namespace rnn7
