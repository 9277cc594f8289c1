// The kernels' entry points. They compile in parallel with bindings.cc, whose XLA headers are slow.
#include "attention.h"
#include "embedding.h"
#include "layer.h"
#include "softmax.h"
#include "update.h"

namespace rnn7 {

// The arguments of both passes begin with ids, table, inputs, w_input, w_recurrent, first_h,
// first_c.
static Layer layer_of(const Call& call, float* h, float* c, float* saved) {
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
  auto& cell = call.variant == "lstm"  ? STEPS<Lstm>
               : call.variant == "gru" ? STEPS<Gru>
                                       : STEPS<Rnn>;
  return {pool_of(call), cell, sequence};
}

void run_forward(const Call& call) {
  layer_of(call, call.out(0), call.out(1), call.results[2].size ? call.out(2) : nullptr).forward();
}

void run_backward(const Call& call) {
  Gradients d{call.in(10), call.in(11), call.in(12), call.out(1), call.out(2),
              call.out(3), call.out(4), call.out(5), call.out(6)};
  layer_of(call, call.in(7), call.in(8), call.out(0)).backward(d);
}

void run_matmul(const Call& call) {
  bool a_transposed = call.variant[0] == 'T', b_transposed = call.variant[1] == 'T';
  matmul(pool_of(call), {call.in(0), call.size(0, 1)}, a_transposed, {call.in(1), call.size(1, 1)},
         b_transposed, call.size(0, a_transposed), call.size(0, !a_transposed),
         call.size(1, !b_transposed), call.out(0));
}

void run_softmax(const Call& call) {
  const float* target_logits = call.variant == "sampled" ? call.in(4) : nullptr;
  Softmax softmax(pool_of(call), {call.size(0, 0), call.size(0, 1), call.size(1, 1), call.in(0),
                                  call.in(1), call.in(2), call.in<int>(3), target_logits});
  if (call.variant == "cross_entropy") return softmax.cross_entropy(call.out(0));
  if (call.variant == "log_probabilities") return softmax.log_probabilities(call.out(0));
  softmax.gradients(call.out(0), call.out(1), call.out(2), call.out(3));
}

void run_attention(const Call& call) {
  Attention attention(pool_of(call),
                      {call.size(0, 0), call.size(1, 0), call.size(1, 1), call.size(1, 2),
                       call.in(0), call.in(1), call.in<int>(2), call.in<int>(3)});
  if (call.variant == "forward") return attention.forward(call.out(0));
  attention.backward(call.in(4), call.out(0), call.out(1));
}

// The arguments are the ids, and then the weight or the vectors' gradient.
void run_embedding(const Call& call) {
  bool is_forward = call.variant == "forward";
  const Buffer& weight = is_forward ? call.arguments[1] : call.results[0];
  TiedEmbedding embedding(pool_of(call), call.arguments[0].size, weight.shape[0], weight.shape[1],
                          call.in<int>(0));
  if (is_forward) return embedding.forward(call.in(1), call.out(0));
  embedding.backward(call.in(1), call.out(0));
}

// The arguments are the Rule and the gradients. The results are the weights and then the moments.
void run_update(const Call& call) {
  bool has_mean = call.variant.find('m') != call.variant.npos;
  bool has_square = call.variant.find('s') != call.variant.npos;
  long count = call.results.size() / (1 + has_mean + has_square);
  std::vector<Leaf> leaves;
  for (long i = 0; i < count; i++) {
    leaves.push_back({call.results[i].size, call.results[i].rank > 1, call.in(1 + i), call.out(i),
                      has_mean ? call.out(count + i) : nullptr,
                      has_square ? call.out((1 + has_mean) * count + i) : nullptr});
  }
  Update(pool_of(call), *call.in<Rule>(0), leaves).apply();
}

}  // namespace rnn7
