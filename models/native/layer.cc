// The calls of the time loop.
#include "layer.h"

namespace rnn7 {
namespace {

// Both directions begin with: ids, table, inputs, w_input, w_recurrent, first_h, first_c.
template <class Run>
void with_layer(const Call& call, float* h, float* c, float* saved, Run run) {
  Sequence sequence{call.size(0, 0),
                    call.size(0, 1),
                    call.size(2, 2),
                    call.size(4, 0),
                    call.size(1, 0),
                    call.in<int>(0),
                    call.in(1),
                    call.in(2),
                    call.in(3),
                    call.in(4),
                    call.in(5),
                    call.in(6),
                    h,
                    c,
                    saved};
  if (call.variant == "lstm") return run(Layer<Lstm>(pool_of(call), sequence));
  if (call.variant == "gru") return run(Layer<Gru>(pool_of(call), sequence));
  run(Layer<Rnn>(pool_of(call), sequence));
}

}  // namespace

void run_forward(const Call& call) {
  float* saved = call.results[2].size ? call.out(2) : nullptr;
  with_layer(call, call.out(0), call.out(1), saved, [](const auto& layer) { layer.forward(); });
}

void run_backward(const Call& call) {
  Gradients d{call.in(10), call.in(11), call.in(12), call.out(1), call.out(2),
              call.out(3), call.out(4), call.out(5), call.out(6)};
  with_layer(call, call.in(7), call.in(8), call.out(0),
             [&](const auto& layer) { layer.backward(d); });
}

}  // namespace rnn7
