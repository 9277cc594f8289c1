"""Keeps the names of earlier releases working. Nothing in the living code depends on it."""

import sys

from released.finder import AliasFinder

sys.meta_path.insert(0, AliasFinder(__name__.removesuffix("released")))
