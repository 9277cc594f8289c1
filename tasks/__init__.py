"""Where data meets a model: the dialog and language-model tasks, and the model file."""
