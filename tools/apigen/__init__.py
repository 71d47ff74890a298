"""Generates the operation tables (`*.ops`) of the back ends from the vendors' headers."""
