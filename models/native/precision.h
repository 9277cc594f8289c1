// How a matmul stores its operands. A 32-bit word holds PER_WORD values, which are neighbours
// along the depth: the axis that the matmul sums over. Sums are always float32.
//
// A library is built for one precision: float32, RNN7_BFLOAT16, or that and RNN7_AMX.
#pragma once

#include "simd.h"

namespace rnn7 {

#if defined(RNN7_AMX)
constexpr bool AMX = true;
#else
constexpr bool AMX = false;
#endif

// Rounds to bfloat16, with ties to even, and leaves the result in the high half of each word.
INLINE Bits rounded(Vec x) {
  Bits nearest = (Bits)x + 0x7fff + ((Bits)x >> 16 & 1);
  return (x == x ? nearest : (Bits)x | 0x400000) & 0xffff0000;
}

// along(a, b) makes words of values that run along the depth, first through `a` and then `b`.
// across(a, b) makes them of values that run across it, with `b` one deeper than `a`.
#if defined(RNN7_BFLOAT16) && defined(__AVX512BF16__)
constexpr long PER_WORD = 2;

INLINE Vec along(Vec a, Vec b) { return (Vec)_mm512_cvtne2ps_pbh(b, a); }
INLINE Vec across(Vec a, Vec b) {
  Ints lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return (Vec)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + 16) << 16), (__m512i)along(a, b));
}
INLINE Vec multiply_add(Vec sum, Vec a, Vec b) {
  return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

#elif defined(RNN7_AMX)  // for the emulation
constexpr long PER_WORD = 2;

INLINE Vec across(Vec a, Vec b) { return (Vec)(rounded(a) >> 16 | rounded(b)); }
inline Vec along(Vec a, Vec b) {
  Vec both[] = {a, b}, even, odd;
  for (long i = 0; i < LANES; i++) {
    even[i] = both[2 * i / LANES][2 * i % LANES], odd[i] = both[2 * i / LANES][2 * i % LANES + 1];
  }
  return across(even, odd);
}

#else
constexpr long PER_WORD = 1;

#if defined(RNN7_BFLOAT16)  // the same rounding, with no gain in speed
INLINE Vec along(Vec a, Vec) { return (Vec)rounded(a); }
#else
INLINE Vec along(Vec a, Vec) { return a; }
#endif
INLINE Vec across(Vec a, Vec b) { return along(a, b); }
INLINE Vec multiply_add(Vec sum, Vec a, Vec b) { return sum + a * b; }
#endif

}  // namespace rnn7
