//! Counter presets, derived metrics and what they say of a kernel.
