// Runs each native kernel on fixed inputs, without XLA, and prints every result.
// check_kernels.py compares what two kinds of CPU print.
#include <cstdio>
#include <deque>
#include <random>

#include "call.h"

namespace {

using rnn7::Buffer;
using Buffers = std::vector<Buffer>;
constexpr long T = 5, B = 7, E = 19, H = 37, V = 301;

// Returns random floats or, if `ids` is arguments, random ids from -1 (padding) to `ids` - 1.
Buffer random_buffer(std::vector<int64_t> shape, long ids = 0) {
  static std::minstd_rand random;
  static std::deque<std::vector<int64_t>> shapes;
  long size = 1;
  for (long length : shape) size *= length;
  void* data = std::malloc(4 * size);
  for (long i = 0; i < size; i++) {
    long number = random();
    if (ids) ((int*)data)[i] = number % (ids + 1) - 1;
    if (!ids) ((float*)data)[i] = number % 1001 / 2000.f - 0.25f;
  }
  return {data, shapes.emplace_back(shape).data(), long(shape.size()), size};
}

// Prints the results from index `first` up to `end`. Braces fix the order of the draws.
void run(void (*kernel)(const rnn7::Call&), const char* variant,
         std::pair<Buffers, Buffers> buffers, size_t first, size_t end) {
  auto [arguments, results] = buffers;
  kernel({1, nullptr, arguments, results, variant});
  for (size_t index = first; index < end; index++) {
    for (long i = 0; i < results[index].size; i++) {
      std::printf("%.9g\n", ((float*)results[index].data)[i]);
    }
  }
}

void run_layer(const char* cell, long gates) {
  long G = gates * H;
  Buffers arguments = {random_buffer({T, B}, 3), random_buffer({3, G}), random_buffer({T, B, E}),
                       random_buffer({E, G}),    random_buffer({H, G}), random_buffer({B, H}),
                       random_buffer({B, H})};
  Buffer h = random_buffer({T, B, H}), c = random_buffer({T, B, H}),
         saved = random_buffer({(T * B | 1) * 4 * (H + 16)});
  run(rnn7::run_forward, cell, {arguments, {h, c, saved}}, 0, 2);
  arguments.insert(arguments.end(), {h, c, saved, random_buffer({T, B, H}), random_buffer({B, H}),
                                     random_buffer({B, H})});
  Buffers gradients = {saved,
                       random_buffer({3, G}),
                       random_buffer({T, B, E}),
                       random_buffer({E, G}),
                       random_buffer({H, G}),
                       random_buffer({B, H}),
                       random_buffer({B, H})};
  run(rnn7::run_backward, cell, {arguments, gradients}, 1, 7);
}

}  // namespace

int main() {
  run_layer("lstm", 4), run_layer("gru", 3), run_layer("rnn", 1);
  run(rnn7::run_matmul, "TT",
      {{random_buffer({H, E}), random_buffer({V, H})}, {random_buffer({E, V})}}, 0, 1);
  run(rnn7::run_softmax, "gradients",
      {{random_buffer({E, H}), random_buffer({H, V}), random_buffer({V}), random_buffer({E}, V)},
       {random_buffer({E}), random_buffer({E, H}), random_buffer({H, V}), random_buffer({V})}},
      0, 4);
  run(rnn7::run_attention, "backward",
      {{random_buffer({E, H}), random_buffer({T, B, H}), random_buffer({E}, T * B),
        random_buffer({T, B}, 2), random_buffer({E, H})},
       {random_buffer({E, H}), random_buffer({T, B, H})}},
      0, 2);
  float rule[] = {0.1, 1, 0.2, 3, 0.5, 0.9, 0.1, 10, 0, 1, 1, 1e-8};
  run(rnn7::run_update, "ms",
      {{{rule, nullptr, 0, 0}, random_buffer({H, V})},
       {random_buffer({H, V}), random_buffer({H, V}), random_buffer({H, V})}},
      0, 3);
}
