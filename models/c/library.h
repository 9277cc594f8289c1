/* The functions that the parts of a model call. A header gets only those that it needs.
 * Each loop is short and has no branch, so that compilers vectorise it. */

/* Reads the bits, because -ffast-math removes isfinite. Those of 1 and 2 together are the bits of
 * the exponent, in any byte order. */
MODEL_INLINE int model_is_finite(const float *value) {
  static const float exponent[2] = {1.0f, 2.0f};
  const unsigned char *one = (const unsigned char *)exponent, *two = one + sizeof(float);
  const unsigned char *bytes = (const unsigned char *)value;
  int unset = 0;
  for (unsigned i = 0; i < sizeof(float); i++) unset |= (one[i] | two[i]) & ~bytes[i];
  return unset != 0;
}

/* Tells whether a value is a whole number from 0 to count - 1. */
MODEL_STATIC int model_is_index(const float *value, int count) {
  if (!model_is_finite(value) || *value < 0 || *value >= (float)count) return 0;
  return (float)(int)*value == *value;
}

MODEL_INLINE void model_one_hot(float *out, int count, int index) {
  for (int i = 0; i < count; i++) out[i] = (float)(i == index);
}

MODEL_INLINE float model_clip(float value, float limit) {
  value = value < limit ? value : limit;
  return value > -limit ? value : -limit;
}

MODEL_INLINE float model_z_score(float value, float mean, float deviation) {
  return model_clip((value - mean) / deviation, MODEL_MAX_Z_SCORE);
}

MODEL_INLINE void model_copy(float *MODEL_RESTRICT out, const float *in, int count) {
  for (int i = 0; i < count; i++) out[i] = in[i];
}

MODEL_INLINE void model_zero(float *out, int count) {
  for (int i = 0; i < count; i++) out[i] = 0;
}

MODEL_INLINE void model_add(float *MODEL_RESTRICT out, const float *in, int count) {
  for (int i = 0; i < count; i++) out[i] += in[i];
}

/* Computes in @ weights. Taking four rows at once saves most of the loads and stores of out. */
MODEL_INLINE void model_product(
    float *MODEL_RESTRICT out, const float *in, const float *weights, int rows, int columns) {
  model_zero(out, columns);
  for (int i = 0; i < rows / 4; i++, in += 4) {
    const float *a = weights, *b = a + columns, *c = b + columns, *d = c + columns;
    for (int j = 0; j < columns; j++)
      out[j] = out[j] + in[0] * a[j] + in[1] * b[j] + in[2] * c[j] + in[3] * d[j];
    weights = d + columns;
  }
  for (int i = 0; i < rows % 4; i++, weights += columns)
    for (int j = 0; j < columns; j++) out[j] += in[i] * weights[j];
}

/* Computes in @ weights, where each column of the weights is its bytes times its scale. */
MODEL_INLINE void model_product_int8(float *MODEL_RESTRICT out, const float *in,
    const signed char *weights, const float *scales, int rows, int columns) {
  model_zero(out, columns);
  for (int i = 0; i < rows / 4; i++, in += 4) {
    const signed char *a = weights, *b = a + columns, *c = b + columns, *d = c + columns;
    for (int j = 0; j < columns; j++)
      out[j] = out[j] + in[0] * a[j] + in[1] * b[j] + in[2] * c[j] + in[3] * d[j];
    weights = d + columns;
  }
  for (int i = 0; i < rows % 4; i++, weights += columns)
    for (int j = 0; j < columns; j++) out[j] += in[i] * weights[j];
  for (int j = 0; j < columns; j++) out[j] *= scales[j];
}

/* Replaces each x by sigmoid(gain * x), to 2e-7. Unlike expf, this vectorises: exp(z) is about
 * (p(z / 4) / p(-z / 4)) ** 4, where p is the numerator of its Pade approximant of degree 5. */
MODEL_INLINE void model_sigmoid(float *values, int count, float gain) {
  for (int i = 0; i < count; i++) values[i] = model_clip(values[i] * (gain / 4), 6);
  for (int i = 0; i < count; i++) {
    float z = values[i], square = z * z;
    float even = 1 + square * (1.0f / 9 + square * (1.0f / 1008));
    float odd = z * (0.5f + square * (1.0f / 72 + square * (1.0f / 30240)));
    float up = (even + odd) * (even + odd), down = (even - odd) * (even - odd);
    values[i] = up * up / (up * up + down * down);
  }
}

MODEL_INLINE void model_tanh(float *values, int count) {
  model_sigmoid(values, count, 2);
  for (int i = 0; i < count; i++) values[i] = 2 * values[i] - 1;
}

/* `gates` has the input's share of the gates, and `recurrent` has that of the hidden state.
 * An LSTM has an input gate, a forget gate, a candidate and an output gate. */
MODEL_INLINE void model_lstm(float *MODEL_RESTRICT hidden, float *MODEL_RESTRICT cell, float *gates,
    const float *recurrent, int units) {
  float *forget = gates + units, *candidate = forget + units, *output = candidate + units;
  model_add(gates, recurrent, 4 * units);
  model_sigmoid(gates, 2 * units, 1);
  model_tanh(candidate, units);
  model_sigmoid(output, units, 1);
  for (int i = 0; i < units; i++) cell[i] = forget[i] * cell[i] + gates[i] * candidate[i];
  model_copy(hidden, cell, units);
  model_tanh(hidden, units);
  for (int i = 0; i < units; i++) hidden[i] *= output[i];
}

/* `gates` has the input's share of the gates, and `recurrent` has that of the hidden state.
 * A GRU has an update gate, a reset gate and a candidate. */
MODEL_INLINE void model_gru(
    float *MODEL_RESTRICT hidden, float *MODEL_RESTRICT gates, const float *recurrent, int units) {
  float *reset = gates + units, *candidate = reset + units;
  model_add(gates, recurrent, 2 * units);
  model_sigmoid(gates, 2 * units, 1);
  for (int i = 0; i < units; i++) candidate[i] += reset[i] * recurrent[2 * units + i];
  model_tanh(candidate, units);
  for (int i = 0; i < units; i++) hidden[i] = gates[i] * hidden[i] + (1 - gates[i]) * candidate[i];
}

MODEL_INLINE void model_rnn(
    float *MODEL_RESTRICT hidden, const float *gates, const float *recurrent, int units) {
  for (int i = 0; i < units; i++) hidden[i] = gates[i] + recurrent[i];
  model_tanh(hidden, units);
}

MODEL_INLINE void model_max_pool(
    float *MODEL_RESTRICT pooled, const float *hidden, int units, int is_first) {
  if (is_first) model_copy(pooled, hidden, units);
  for (int i = 0; i < units; i++) pooled[i] = hidden[i] > pooled[i] ? hidden[i] : pooled[i];
}

/* Averages the logits with those of a bag of words, which come from a sum over the steps. */
MODEL_INLINE void model_average_with_bag(
    float *logits, const float *bag, const float *bias, int count, unsigned long steps) {
  float scale = 1 / sqrtf((float)steps);
  for (int i = 0; i < count; i++) logits[i] = (logits[i] + bag[i] * scale + bias[i]) / 2;
}

MODEL_INLINE void model_softmax(float *values, int count, float temperature) {
  float largest = values[0], sum = 0;
  for (int i = 1; i < count; i++) largest = values[i] > largest ? values[i] : largest;
  for (int i = 0; i < count; i++) {
    values[i] = expf((values[i] - largest) / temperature);
    sum += values[i];
  }
  for (int i = 0; i < count; i++) values[i] /= sum;
}
