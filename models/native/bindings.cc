// The kernels as XLA custom calls. operations.py makes the calls, with the right shapes.
#include "call.h"
#include "xla/ffi/api/ffi.h"

#pragma GCC visibility push(default)
extern "C" {
long rnn7_cores = 1;  // the cores that the process may use, which can be fewer than XLA's threads
#if defined(RNN7_BFLOAT16)
const char* rnn7_precision = "bfloat16";
#else
const char* rnn7_precision = "float32";
#endif
XLA_FFI_DECLARE_HANDLER_SYMBOL(rnn7_kernels);
}
#pragma GCC visibility pop

namespace rnn7 {
namespace {

namespace ffi = xla::ffi;

Buffer to_buffer(const ffi::AnyBuffer& buffer) {
  auto shape = buffer.dimensions();
  return {buffer.untyped_data(), shape.begin(), long(shape.size()), long(buffer.element_count())};
}

ffi::Error handle(ffi::ThreadPool threads, ffi::RemainingArgs arguments, ffi::RemainingRets results,
                  std::string_view kernel, std::string_view variant) try {
  auto schedule = [&](std::function<void()> work) { threads.Schedule(std::move(work)); };
  Call call{std::clamp<long>(threads.num_threads(), 1, rnn7_cores), schedule, {}, {}, variant};
  for (size_t i = 0; i < arguments.size(); i++) {
    call.arguments.push_back(to_buffer(*arguments.get<ffi::AnyBuffer>(i)));
  }
  for (size_t i = 0; i < results.size(); i++) {
    call.results.push_back(to_buffer(**results.get<ffi::AnyBuffer>(i)));
    on_huge_pages(call.results[i].data, call.results[i].size * sizeof(float));
  }
  if (kernel == "forward") run_forward(call);
  if (kernel == "backward") run_backward(call);
  if (kernel == "matmul") run_matmul(call);
  if (kernel == "softmax") run_softmax(call);
  if (kernel == "attention") run_attention(call);
  if (kernel == "embedding") run_embedding(call);
  if (kernel == "update") run_update(call);
  return ffi::Error::Success();
} catch (const std::bad_alloc&) {
  return {ffi::ErrorCode::kResourceExhausted, "no memory for a kernel's workspace"};
}

}  // namespace
}  // namespace rnn7

XLA_FFI_DEFINE_HANDLER_SYMBOL(rnn7_kernels, rnn7::handle,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("kernel")
                                  .Attr<std::string_view>("variant"));
