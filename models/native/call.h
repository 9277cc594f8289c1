// One call of a kernel, as bindings.cc passes it to kernels.cc. The two are compiled separately.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace rnn7 {

// Asks for huge pages. With small ones, striding over a large array misses the TLB at every row.
template <class T>
T* on_huge_pages(T* data, [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  constexpr size_t PAGE = 2 << 20;
  size_t start = size_t(data) / PAGE * PAGE;
  if (bytes >= PAGE / 2) madvise((void*)start, size_t(data) + bytes - start, MADV_HUGEPAGE);
#endif
  return data;
}

struct Buffer {
  void* data;
  const int64_t* shape;
  long rank, size;
};

// The buffers are in the order used by operations.py and training/fused_update.py.
struct Call {
  long threads;
  std::function<void(std::function<void()>)> schedule;
  std::vector<Buffer> arguments, results;
  std::string_view variant;

  template <class T = float>
  T* in(int index) const {
    return static_cast<T*>(arguments[index].data);
  }
  float* out(int index) const { return static_cast<float*>(results[index].data); }
  long size(int index, int axis) const { return arguments[index].shape[axis]; }
};

void run_forward(const Call& call);
void run_backward(const Call& call);
void run_matmul(const Call& call);
void run_softmax(const Call& call);
void run_attention(const Call& call);
void run_embedding(const Call& call);
void run_update(const Call& call);

}  // namespace rnn7
