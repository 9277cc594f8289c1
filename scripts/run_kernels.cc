// Runs each native kernel on fixed numbers, without XLA, and prints every result.
// check_kernels.py compares what two kinds of CPU print.
#include <cstdio>
#include <deque>
#include <random>

#include "call.h"

namespace {

using rnn7::Buffer;
using Buffers = std::vector<Buffer>;
constexpr long T = 5, B = 7, E = 19, H = 37, V = 301;

// Floats or, given how many `ids` there are, those and padding.
Buffer drawn(std::vector<int64_t> shape, long ids = 0) {
  static std::minstd_rand random;
  static std::deque<std::vector<int64_t>> shapes;
  long size = 1;
  for (long each : shape) size *= each;
  void* data = std::malloc(4 * size);
  for (long i = 0; i < size; i++) {
    long number = random();
    if (ids) ((int*)data)[i] = number % (ids + 1) - 1;
    if (!ids) ((float*)data)[i] = number % 1001 / 2000.f - 0.25f;
  }
  return {data, shapes.emplace_back(shape).data(), long(shape.size()), size};
}

// Prints the results from place `first` to before `end`. Braces fix the order of the draws.
void run(void (*kernel)(const rnn7::Call&), const char* variant, std::pair<Buffers, Buffers> both,
         size_t first, size_t end) {
  auto [arguments, results] = both;
  kernel({1, nullptr, arguments, results, variant});
  for (size_t place = first; place < end; place++) {
    for (long i = 0; i < results[place].size; i++) {
      std::printf("%.9g\n", ((float*)results[place].data)[i]);
    }
  }
}

void run_layer(const char* cell, long gates) {
  long G = gates * H;
  Buffers given = {drawn({T, B}, 3), drawn({3, G}), drawn({T, B, E}), drawn({E, G}),
                   drawn({H, G}),    drawn({B, H}), drawn({B, H})};
  Buffer h = drawn({T, B, H}), c = drawn({T, B, H}), saved = drawn({(T * B | 1) * 4 * (H + 16)});
  run(rnn7::run_forward, cell, {given, {h, c, saved}}, 0, 2);
  given.insert(given.end(), {h, c, saved, drawn({T, B, H}), drawn({B, H}), drawn({B, H})});
  Buffers gradients = {saved,         drawn({3, G}), drawn({T, B, E}), drawn({E, G}),
                       drawn({H, G}), drawn({B, H}), drawn({B, H})};
  run(rnn7::run_backward, cell, {given, gradients}, 1, 7);
}

}  // namespace

int main() {
  run_layer("lstm", 4), run_layer("gru", 3), run_layer("rnn", 1);
  run(rnn7::run_matmul, "TT", {{drawn({H, E}), drawn({V, H})}, {drawn({E, V})}}, 0, 1);
  run(rnn7::run_softmax, "gradients",
      {{drawn({E, H}), drawn({H, V}), drawn({V}), drawn({E}, V)},
       {drawn({E}), drawn({E, H}), drawn({H, V}), drawn({V})}},
      0, 4);
  float rule[] = {0.1, 1, 0.2, 3, 0.5, 0.9, 0.1, 10, 0, 1, 1, 1e-8};
  run(rnn7::run_update, "ms",
      {{{rule, nullptr, 0, 0}, drawn({H, V})}, {drawn({H, V}), drawn({H, V}), drawn({H, V})}}, 0,
      3);
}
