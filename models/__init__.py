"""The networks, as pure functions over pytrees.

Axes: T time, S source time, B batch, E embedding, H hidden, G all gates' units, V vocabulary,
N packed tokens. Time comes first. An id below zero is padding.
"""
