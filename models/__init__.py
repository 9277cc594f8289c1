"""The networks, as pure functions over pytrees. A network is an input, layers and a head.

Shapes use these letters: T time, S source time, B batch, E embedding, H hidden, G the units of all
gates, V vocabulary, K outputs, N rows. Time comes first. An id below zero is padding.
"""
