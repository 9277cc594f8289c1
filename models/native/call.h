// One call of a kernel, as bindings.cc hands it on. The files that include this compile apart.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace rnn7 {

// The kernels stride over large arrays, which with small pages is a TLB miss at every row.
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

// The buffers stand in the order of operations.py and training/fused_update.py.
struct Call {
  long threads;
  std::function<void(std::function<void()>)> schedule;
  std::vector<Buffer> arguments, results;
  std::string_view variant;

  template <class T = float>
  T* in(int place) const {
    return static_cast<T*>(arguments[place].data);
  }
  float* out(int place) const { return static_cast<float*>(results[place].data); }
  long size(int place, int axis) const { return arguments[place].shape[axis]; }
};

void run_forward(const Call& call);
void run_backward(const Call& call);
void run_matmul(const Call& call);
void run_softmax(const Call& call);
void run_update(const Call& call);

}  // namespace rnn7
