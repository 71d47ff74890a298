//! ROCm, through the hooks of its runtimes.
