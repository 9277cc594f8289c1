// The pointwise part of each cell, for one SIMD vector of hidden units. The reference
// implementation is models/cells.py.
//
// `activate` takes the input and recurrent projections of the gates, and writes SAVED vectors, from
// which `advance` computes the next hidden state. They are separate so that the CPU can overlap
// several calls of each. `backward` overwrites the saved vectors with the gradients of the gates.
#pragma once

#include "simd.h"

namespace rnn7 {

// The hidden state, or its gradient. Only an LSTM uses the cell state `c`.
struct Carry {
  Vec h, c;
};

struct Lstm {
  static constexpr long GATES = 4, SAVED = 4;
  static constexpr bool HAS_MEMORY = true;
  // The slot in which `backward` leaves the gradient of a gate's recurrent projection. That of its
  // input projection is in slot `gate`.
  static constexpr long recurrent_slot(long gate) { return gate; }

  static INLINE void activate(const Vec* x, const Vec* h, Vec* saved) {
    saved[0] = sigmoid(x[0] + h[0]), saved[1] = sigmoid(x[1] + h[1]);
    saved[2] = tanh(x[2] + h[2]), saved[3] = sigmoid(x[3] + h[3]);
  }

  static INLINE Carry advance(Carry before, Vec* saved) {
    Vec input = saved[0], forget = saved[1], candidate = saved[2], output = saved[3];
    Vec memory = forget * before.c + input * candidate;
    return {output * tanh(memory), memory};
  }

  // Returns the gradient of `before`, except the part that flows through the recurrent matmul.
  static INLINE Carry backward(Carry before, Carry after, Carry d, Vec* saved) {
    Vec input = saved[0], forget = saved[1], candidate = saved[2], output = saved[3];
    Vec tanh_c = tanh(after.c), d_memory = d.c + d.h * output * (1 - tanh_c * tanh_c);
    saved[0] = d_memory * candidate * input * (1 - input);
    saved[1] = d_memory * before.c * forget * (1 - forget);
    saved[2] = d_memory * input * (1 - candidate * candidate);
    saved[3] = d.h * tanh_c * output * (1 - output);
    return {Vec{}, d_memory * forget};
  }
};

struct Gru {
  static constexpr long GATES = 3, SAVED = 4;
  static constexpr bool HAS_MEMORY = false;
  static constexpr long recurrent_slot(long gate) { return gate == 2 ? 3 : gate; }

  static INLINE void activate(const Vec* x, const Vec* h, Vec* saved) {
    saved[0] = sigmoid(x[0] + h[0]), saved[1] = sigmoid(x[1] + h[1]);
    saved[2] = x[2] + saved[1] * h[2], saved[3] = h[2];
  }

  static INLINE Carry advance(Carry before, Vec* saved) {
    Vec update = saved[0], candidate = saved[2] = tanh(saved[2]);
    return {update * before.h + (1 - update) * candidate, Vec{}};
  }

  static INLINE Carry backward(Carry before, Carry, Carry d, Vec* saved) {
    Vec update = saved[0], reset = saved[1], candidate = saved[2], from_h = saved[3];
    Vec d_candidate = d.h * (1 - update) * (1 - candidate * candidate);
    saved[0] = d.h * (before.h - candidate) * update * (1 - update);
    saved[1] = d_candidate * from_h * reset * (1 - reset);
    saved[2] = d_candidate;
    saved[3] = d_candidate * reset;
    return {d.h * update, Vec{}};
  }
};

struct Rnn {
  static constexpr long GATES = 1, SAVED = 1;
  static constexpr bool HAS_MEMORY = false;
  static constexpr long recurrent_slot(long gate) { return gate; }

  static INLINE void activate(const Vec* x, const Vec* h, Vec* saved) {
    saved[0] = tanh(x[0] + h[0]);
  }
  static INLINE Carry advance(Carry, Vec* saved) { return {saved[0], Vec{}}; }

  static INLINE Carry backward(Carry, Carry, Carry d, Vec* saved) {
    saved[0] = d.h * (1 - saved[0] * saved[0]);
    return {Vec{}, Vec{}};
  }
};

}  // namespace rnn7
