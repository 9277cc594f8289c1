"""The `rnn7` command. The other files here are links to the scripts at the top of a checkout."""
