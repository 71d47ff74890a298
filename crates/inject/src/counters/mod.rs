//! Hardware counters: per kernel, and sampled over time.
