//! Kernscope's records, and the shared memory that carries them out of a program.
//!
//! This crate is linked into the traced program, so it holds only what both sides of the process
//! boundary must agree on:
//!
//! - [`records`]: every kind of record, described once. Calls, kernels and copies mean the same
//!   for every vendor.
//! - [`attrs`]: named values that may follow any record, for what has no column.
//! - [`spool`]: the memory that threads append to and a collector drains.

pub mod attrs;
mod clock;
mod codes;
pub mod cycles;
pub mod environment;
mod meanings;
mod numbering;
pub mod options;
pub mod records;
mod schema;
pub mod spool;
mod system_clock;
pub mod windows;

pub use attrs::{Attrs, AttrsBuf, Value};
pub use clock::{now_ns, wall_clock};
pub use codes::*;
pub use meanings::{CollectiveOperation, KnownMark};
pub use numbering::Sequences;
pub use records::*;
pub use schema::{Class, Column, Name, Record, Role};
