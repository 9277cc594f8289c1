"""Reads run folders, and sets them side by side."""
