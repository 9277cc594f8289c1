/* Reads mono samples in [-1, 1] at MODEL_SAMPLE_RATE, in pieces of any size. */
MODEL_STATIC void model_push(model_state *state, const float *samples, unsigned long count);

/* Writes out[MODEL_OUTPUTS] for the samples since the reset. More samples may follow. */
MODEL_STATIC void model_result(const model_state *state, float *out);

/* ---- */

typedef struct {
  float re, im;
} model_complex;

/* Returns z * exp(-2 pi i k / MODEL_WINDOW), for k up to half of the window. */
MODEL_INLINE model_complex model_rotate(model_complex z, int k) {
  const int quarter = MODEL_WINDOW / 4;
  float cosine = model_cosines[k], sine = model_cosines[k < quarter ? quarter - k : k - quarter];
  model_complex rotated = {z.re * cosine + z.im * sine, z.im * cosine - z.re * sine};
  return rotated;
}

MODEL_INLINE float model_hann(int n) {
  return 0.5f - 0.5f * model_cosines[n <= MODEL_WINDOW / 2 ? n : MODEL_WINDOW - n];
}

/* Computes a radix-2 FFT of half the window's size. Each two samples are one complex number. */
MODEL_STATIC void model_fft(model_complex *z, const float *samples) {
  const int size = MODEL_WINDOW / 2;
  for (int n = 0; n < size; n++) {
    int reversed = 0;
    for (int mask = 1; mask < size; mask *= 2) reversed = 2 * reversed + ((n & mask) != 0);
    z[reversed].re = samples[2 * n] * model_hann(2 * n);
    z[reversed].im = samples[2 * n + 1] * model_hann(2 * n + 1);
  }
  for (int span = 1; span < size; span *= 2) {
    for (int start = 0; start < size; start += 2 * span) {
      for (int k = 0; k < span; k++) {
        model_complex *low = &z[start + k], *high = low + span;
        model_complex rotated = model_rotate(*high, k * (size / span));
        high->re = low->re - rotated.re;
        high->im = low->im - rotated.im;
        low->re += rotated.re;
        low->im += rotated.im;
      }
    }
  }
}

/* Adds a frame's power to the mel bands. A bin is shared by the two whose centres are around it.
 * The first and the last place of `power` stand for the two ends of the scale, and are no bands. */
MODEL_STATIC void model_add_frame(float *power, const float *samples) {
  model_complex z[MODEL_WINDOW / 2];
  model_fft(z, samples);
  for (int k = 1; k < MODEL_WINDOW / 2; k++) {
    model_complex mirror = z[MODEL_WINDOW / 2 - k];
    model_complex even = {z[k].re + mirror.re, z[k].im - mirror.im};
    model_complex odd = {z[k].im + mirror.im, mirror.re - z[k].re};
    odd = model_rotate(odd, k);
    float re = (even.re + odd.re) / 2, im = (even.im + odd.im) / 2;
    float bin_power = re * re + im * im;
    power[model_lower_bands[k]] += bin_power * (1 - model_upper_shares[k]);
    power[model_lower_bands[k] + 1] += bin_power * model_upper_shares[k];
  }
}

/* The features are the log-mel spectrum less its level, its change, and the level. */
MODEL_STATIC void model_read(model_state *state) {
  float *features = state->features, level = 0;
  for (int i = 0; i < MODEL_BANDS; i++) {
    float value = logf(state->power[i + 1] / MODEL_FRAMES_PER_STEP + MODEL_POWER_FLOOR);
    features[MODEL_BANDS + i] = state->steps ? value - state->spectrum[i] : 0;
    state->spectrum[i] = value;
    level += value;
  }
  level /= MODEL_BANDS;
  for (int i = 0; i < MODEL_BANDS; i++) features[i] = state->spectrum[i] - level;
  features[2 * MODEL_BANDS] = level;
  for (int i = 0; i <= 2 * MODEL_BANDS; i++)
    features[i] = (features[i] - model_means[i]) / model_deviations[i];
}

MODEL_STATIC void model_push(model_state *state, const float *samples, unsigned long count) {
  for (; count; count--, samples++) {
    state->samples[state->filled++] = model_is_finite(samples) ? *samples : 0;
    if (state->filled < MODEL_WINDOW) continue;

    model_add_frame(state->power, state->samples);
    state->filled -= MODEL_HOP;
    for (int n = 0; n < state->filled; n++) state->samples[n] = state->samples[n + MODEL_HOP];
    if (++state->frames < MODEL_FRAMES_PER_STEP) continue;

    model_read(state);
    model_advance(state);
    model_zero(state->power, MODEL_BANDS + 2);
    state->frames = 0;
  }
}

/* A clip that is shorter than one step is padded with silence. */
MODEL_STATIC void model_result(const model_state *state, float *out) {
  const float silence = 0;
  model_state padded = *state;
  while (!padded.steps) model_push(&padded, &silence, 1);
  model_predict(&padded, out);
}

/* ---- */

MODEL_STATIC void model_run_test_inputs(model_state *state, float *out) {
  const unsigned long count = sizeof model_test_inputs / sizeof(float);
  for (int i = 0; i < MODEL_TEST_REPEATS; i++) model_push(state, model_test_inputs, count);
  model_result(state, out);
}
