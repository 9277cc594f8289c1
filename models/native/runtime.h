// Scratch memory, and loops that run on XLA's threads.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#if defined(RNN7_AMX)
#include "amx.h"
#endif
#include "call.h"
#include "simd.h"

namespace rnn7 {

constexpr long CACHE_LINE = 64;  // bytes

// An uninitialized array of vectors that is aligned to a cache line.
//
// A thread keeps the small arrays that it frees, by powers of two, and reuses the newest first,
// which is still in its cache. In the heap that compilation leaves, malloc takes microseconds.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(long vectors) {
    long lines = ceil_div(vectors * sizeof(Vec), CACHE_LINE), power = 0;
    while (1L << power < lines) power++;
    if (power >= KEPT_POWERS) {
      lines_ = {on_huge_pages(new Line[lines], lines * CACHE_LINE), {power}};
    } else if (auto& spares = spares_of(power); spares.empty()) {
      lines_ = {new Line[1L << power], {power}};
    } else {
      lines_ = {spares.back().release(), {power}};
      spares.pop_back();
    }
  }
  operator Vec*() const { return (Vec*)lines_.get(); }

 private:
#if defined(__SANITIZE_ADDRESS__)
  static constexpr long KEPT_POWERS = 0;  // The sanitizer needs each array's true size.
#else
  static constexpr long KEPT_POWERS = 14;  // The largest is 512 KB.
#endif
  static constexpr size_t MOST_SPARES = 8;  // of each size

  struct alignas(CACHE_LINE) Line {};
  using Spares = std::vector<std::unique_ptr<Line[]>>;

  static Spares& spares_of(long power) {
    static thread_local Spares spares[KEPT_POWERS + 1];
    return spares[power];
  }

  struct Release {
    long power;
    void operator()(Line* lines) const {
      std::unique_ptr<Line[]> owned(lines);
      if (power < KEPT_POWERS && spares_of(power).size() < MOST_SPARES) {
        spares_of(power).push_back(std::move(owned));
      }
    }
  };
  std::unique_ptr<Line[], Release> lines_;
};

// Memory that will be needed soon. A matmul prefetches it a little at a time, so that the memory
// latency overlaps its arithmetic.
class Prefetch {
  static constexpr long STEP = 8 * CACHE_LINE;

 public:
  // The block that was added last is prefetched first. A block is dropped if the list is full.
  void add(const void* start, long rows, long row_bytes, long stride_bytes) {
    if (rows <= 0 || count_ == std::size(blocks_)) return;
    blocks_[count_++] = {(const char*)start, rows, row_bytes, stride_bytes};
  }

  void add(const void* start, long bytes) { add(start, ceil_div(bytes, STEP), STEP, STEP); }

  // Prefetches about STEP more bytes, in whole rows.
  INLINE void advance() {
    for (long bytes = 0; count_ && bytes < STEP;) {
      Block& block = blocks_[count_ - 1];
      for (long at = 0; at < block.row_bytes; at += CACHE_LINE) {
        __builtin_prefetch(block.row + at, 0, 2);
      }
      __builtin_prefetch(block.row + block.row_bytes - 1, 0, 2);
      bytes += block.row_bytes, block.row += block.stride_bytes;
      count_ -= !--block.rows;
    }
  }

 private:
  struct Block {
    const char* row;
    long rows, row_bytes, stride_bytes;
  } blocks_[8];
  size_t count_ = 0;
};

// Denormals are slow, and a result must not depend on the mode of the thread that computes it.
class FlushDenormals {
 public:
#if defined(__x86_64__)
  FlushDenormals() : before_(_mm_getcsr()) { _mm_setcsr(before_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(before_); }
#elif defined(__aarch64__)
  FlushDenormals() {
    asm volatile("mrs %0, fpcr" : "=r"(before_));
    asm volatile("msr fpcr, %0" : : "r"(before_ | 1 << 24));
  }
  ~FlushDenormals() { asm volatile("msr fpcr, %0" : : "r"(before_)); }
#endif

 private:
  unsigned long before_;
};

// No kernel's result depends on the number of threads, or on which of them takes a job.
struct Pool {
  long threads;
  std::function<void(std::function<void()>)> schedule;

  // Returns a pool for `work` multiplications. Waking a thread takes as long as about a million.
  Pool sized_for(double work) const { return {work < 2e6 ? 1 : threads, schedule}; }

  // Runs job(0) to job(count - 1). The caller works too, so a busy pool cannot block it.
  void run(long count, const std::function<void(long)>& job) const {
    struct Counters {
      std::atomic<long> next{0}, done{0};
      std::atomic<bool> out_of_memory{false};
    };
    auto counters = std::make_shared<Counters>();  // A thread may start after all is done.
    auto work = [counters, count, &job] {
      [[maybe_unused]] FlushDenormals mode;
#if defined(RNN7_AMX)
      amx::Tiles tiles;
#endif
      for (long index; (index = counters->next++) < count; counters->done++) {
        try {
          job(index);
        } catch (const std::bad_alloc&) {
          counters->out_of_memory = true;
        }
      }
    };
    for (long helper = 1; helper < std::min(count, threads); helper++) schedule(work);
    work();
    while (counters->done < count) std::this_thread::yield();
    if (counters->out_of_memory) throw std::bad_alloc();
  }

  // Runs job(part, step) for every part, with a barrier between steps. A thread takes its own part
  // first, whose data is in its cache, and then steals any part that has not been started.
  void run_in_lockstep(long parts, long steps, const std::function<void(long, long)>& job) const {
    constexpr long SPINS = 2000;  // before a thread offers its core to others
    std::vector<std::atomic<long>> begun(parts);
    std::atomic<long> done{0};
    run(parts, [&](long home) {
      for (long step; (step = done / parts) < steps;) {
        for (long i = 0; i < parts; i++) {
          long part = (home + i) % parts, expected = step;
          if (begun[part] != step || !begun[part].compare_exchange_strong(expected, step + 1))
            continue;
          try {
            job(part, step);
          } catch (...) {
            done += parts * steps;
            throw;
          }
          done++;
        }
        for (long spins = 0; done / parts == step; spins++) {
          if (spins > SPINS) std::this_thread::yield();
        }
      }
    });
  }

  // Runs job(first, size) over 0 to count - 1, at most `max_size` at a time.
  void run_in_parts(long count, long max_size, const std::function<void(long, long)>& job) const {
    run(ceil_div(count, max_size),
        [&](long i) { job(i * max_size, std::min(max_size, count - i * max_size)); });
  }
};

inline Pool pool_of(const Call& call) { return {call.threads, call.schedule}; }

}  // namespace rnn7
