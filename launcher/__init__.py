"""A released name, which a program may import before any other. See released/aliases.py."""

import released

released.stand_in(__name__)
