// How a product holds its operands. A 32-bit word holds PER_WORD values, which are neighbours
// along the depth: the axis that the product sums over. Sums are always float32.
#pragma once

#include "simd.h"

namespace rnn7 {

struct Float32 {
  static constexpr long PER_WORD = 1;

  // Words from values that run along the depth, first through `a` and then through `b`.
  static INLINE Vec along(Vec a, Vec) { return a; }
  // Words from values that run across it, with `b` one deeper than `a`.
  static INLINE Vec across(Vec a, Vec) { return a; }
  static INLINE Vec multiply_add(Vec sum, Vec a, Vec b) { return sum + a * b; }
};

#if defined(__AVX512BF16__)
struct BFloat16 {
  static constexpr long PER_WORD = 2;

  static INLINE Vec along(Vec a, Vec b) { return (Vec)_mm512_cvtne2ps_pbh(b, a); }
  static INLINE Vec across(Vec a, Vec b) {
    Ints lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Vec)_mm512_permutexvar_epi16((__m512i)(lanes | (lanes + 16) << 16),
                                         (__m512i)along(a, b));
  }
  static INLINE Vec multiply_add(Vec sum, Vec a, Vec b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
  }
};
#else
// The same rounding, to the nearest even, with no gain in speed.
struct BFloat16 : Float32 {
  static INLINE Vec along(Vec a, Vec) {
    Bits rounded = ((Bits)a + 0x7fff + ((Bits)a >> 16 & 1)) & 0xffff0000;
    return a == a ? (Vec)rounded : a;
  }
  static INLINE Vec across(Vec a, Vec b) { return along(a, b); }
};
#endif

}  // namespace rnn7
