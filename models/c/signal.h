/* Reads one row, as in[MODEL_INPUTS], and writes out[MODEL_OUTPUTS]. Both are in the units of the
 * training data. A missing input, such as NAN, repeats the reading before it. */
MODEL_STATIC void model_step(model_state *state, const float *in, float *out);

/* ---- */

MODEL_STATIC void model_step(model_state *state, const float *in, float *out) {
  model_read(state, in);
  model_advance(state);
  model_predict(state, out);
}

/* ---- */

MODEL_STATIC void model_run_test_inputs(model_state *state, float *out) {
  const unsigned long count = sizeof model_test_inputs / sizeof(float);
  for (unsigned long i = 0; i < count; i += MODEL_INPUTS)
    model_step(state, &model_test_inputs[i], out);
}
