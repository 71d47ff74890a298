//! Each format, as its real readers see it.

mod filters;
mod perfetto;
mod samples;
