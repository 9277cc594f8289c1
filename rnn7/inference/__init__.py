"""Model files, and putting a model to work. Nothing here knows of training."""
