/* Reads one step of a series, as in[MODEL_INPUTS], in the units of the training data. NAN is a
 * missing value. */
MODEL_STATIC void model_step(model_state *state, const float *in);

/* Writes out[MODEL_OUTPUTS] for the steps since the reset. More steps may follow. */
MODEL_STATIC void model_result(const model_state *state, float *out);

/* ---- */

/* Adds a step to the features, and runs the network if they are full. A null step is empty. */
MODEL_STATIC void model_append(model_state *state, const float *in) {
  float *values = state->features + state->filled * 2 * MODEL_INPUTS;
  float *masks = values + MODEL_INPUTS;
  for (int i = 0; i < MODEL_INPUTS; i++) {
    int is_missing = !in || model_is_missing(&in[i]);
    values[i] = is_missing ? 0 : model_z_score(in[i], model_means[i], model_deviations[i]);
    masks[i] = (float)is_missing;
  }
  if (++state->filled == MODEL_SEGMENT) {
    model_advance(state);
    state->filled = 0;
  }
}

/* A series ends at its last value, so an empty step is read only once a value follows it. */
MODEL_STATIC void model_step(model_state *state, const float *in) {
  int is_empty = 1;
  for (int i = 0; i < MODEL_INPUTS; i++) is_empty &= model_is_missing(&in[i]);
  if (is_empty) {
    state->empty_steps++;
    return;
  }
  for (; state->empty_steps; state->empty_steps--) model_append(state, 0);
  model_append(state, in);
}

MODEL_STATIC void model_result(const model_state *state, float *out) {
  model_state padded = *state;
  while (padded.filled || !padded.steps) model_append(&padded, 0);
  model_predict(&padded, out);
}

/* ---- */

MODEL_STATIC void model_run_test_inputs(model_state *state, float *out) {
  const unsigned long count = sizeof model_test_inputs / sizeof(float);
  for (unsigned long i = 0; i < count; i += MODEL_INPUTS) model_step(state, &model_test_inputs[i]);
  model_result(state, out);
}
