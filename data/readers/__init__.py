"""Readers that turn files into conversations, running text, labelled texts or tagged sentences."""
