"""The files that rnn7 writes: models, checkpoints, exports and run folders."""
