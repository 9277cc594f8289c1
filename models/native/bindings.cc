// The kernels as XLA custom calls. operations.py makes the calls, and sees to the shapes.
#include <string_view>

#include "layer.h"
#include "softmax.h"
#include "xla/ffi/api/ffi.h"

namespace rnn7 {
namespace {

namespace ffi = xla::ffi;
using Arguments = ffi::RemainingArgs;
using Results = ffi::RemainingRets;

// One call's buffers, by their places.
struct Call {
  Pool pool;
  Arguments arguments;
  Results results;
  std::string_view variant;

  template <class T = float>
  T* in(int place) const {
    return static_cast<T*>(arguments.get<ffi::AnyBuffer>(place)->untyped_data());
  }
  float* out(int place) const {
    ffi::AnyBuffer buffer = result(place);
    return on_huge_pages(static_cast<float*>(buffer.untyped_data()), buffer.size_bytes());
  }
  long size(int place, int axis) const {
    return arguments.get<ffi::AnyBuffer>(place)->dimensions()[axis];
  }
  ffi::AnyBuffer result(int place) const { return **results.get<ffi::AnyBuffer>(place); }
};

// Both directions begin with: ids, table, inputs, w_input, w_recurrent, first_h, first_c.
Sequence sequence(const Call& call, float* h, float* c, float* saved) {
  return {call.size(0, 0),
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
}

template <class Precision, class Run>
void with_layer(const Call& call, const Sequence& sequence, Run run) {
  if (call.variant == "lstm") return run(Layer<Lstm, Precision>(call.pool, sequence));
  if (call.variant == "gru") return run(Layer<Gru, Precision>(call.pool, sequence));
  run(Layer<Rnn, Precision>(call.pool, sequence));
}

template <class Precision>
void dispatch(std::string_view kernel, const Call& call) {
  if (kernel == "forward") {
    float* saved = call.result(2).element_count() ? call.out(2) : nullptr;
    with_layer<Precision>(call, sequence(call, call.out(0), call.out(1), saved),
                          [](const auto& layer) { layer.forward(); });
  } else if (kernel == "backward") {
    Gradients d{call.in(10), call.in(11), call.in(12), call.out(1), call.out(2),
                call.out(3), call.out(4), call.out(5), call.out(6)};
    with_layer<Precision>(call, sequence(call, call.in(7), call.in(8), call.out(0)),
                          [&](const auto& layer) { layer.backward(d); });
  } else if (kernel == "matmul") {
    bool a_transposed = call.variant[0] == 'T', b_transposed = call.variant[1] == 'T';
    matmul<Precision>(call.pool, {call.in(0), call.size(0, 1)}, a_transposed,
                      {call.in(1), call.size(1, 1)}, b_transposed, call.size(0, a_transposed),
                      call.size(0, !a_transposed), call.size(1, !b_transposed), call.out(0));
  } else {
    Softmax<Precision> softmax(call.pool, {call.size(0, 0), call.size(0, 1), call.size(1, 1),
                                           call.in(0), call.in(1), call.in(2), call.in<int>(3)});
    if (call.variant == "nats") return softmax.nats(call.out(0));
    if (call.variant == "log_probabilities") return softmax.log_probabilities(call.out(0));
    softmax.gradients(call.out(0), call.out(1), call.out(2), call.out(3));
  }
}

ffi::Error handle(ffi::ThreadPool threads, Arguments arguments, Results results,
                  std::string_view kernel, std::string_view variant, std::string_view precision) {
  Pool pool{std::max<long>(threads.num_threads(), 1),
            [&](std::function<void()> work) { threads.Schedule(std::move(work)); }};
  try {
    Call call{pool, arguments, results, variant};
    precision == "bfloat16" ? dispatch<BFloat16>(kernel, call) : dispatch<Float32>(kernel, call);
  } catch (const std::bad_alloc&) {
    return {ffi::ErrorCode::kResourceExhausted, "no memory for a kernel's scratch"};
  }
  return ffi::Error::Success();
}

}  // namespace
}  // namespace rnn7

XLA_FFI_DEFINE_HANDLER_SYMBOL(rnn7_kernels, rnn7::handle,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("kernel")
                                  .Attr<std::string_view>("variant")
                                  .Attr<std::string_view>("precision"));
