//! What counters are and what they mean, for both sides of the process boundary.

mod info;

pub use info::{Dimension, Info};
