//! The path from a back end to its consumers, inside the traced program.
//!
//! There are two consumers: the [`recorder`], which appends to the spool, and the tools of the SDK,
//! which another crate serves through the traits in [`tools`]. A back end calls [`start`],
//! [`register`]s itself, and then reports what it sees:
//!
//! | What | Through |
//! |---|---|
//! | a call of the vendor's interface | [`calls::enter`] and [`calls::Entered::exit`] |
//! | device work, allocations, modules | [`work::emit`], with the call's [`work::Origin`] |
//! | ranges and marks | [`markers`] |
//! | devices, queues, libraries, symbols | [`describe`] |
//! | what is missing, and why | [`lose`] and [`notice`] |
//!
//! Code here runs on the program's threads. It does not wait for another process or let a panic
//! out: every entry from C goes through [`guard`]. Every lock comes from [`sync`].

pub mod api;
mod backend;
mod budget;
mod call_stack;
pub mod calls;
pub mod clock;
mod descriptions;
mod hints;
mod interest;
mod leaf;
mod lifecycle;
mod losses;
pub mod markers;
mod notices;
mod options;
mod origin;
pub mod os;
mod process;
mod pulse;
mod range_stack;
pub mod recorder;
mod registry;
mod schedule;
mod status;
pub mod sync;
mod thread;
pub mod tools;
pub mod windows;
pub mod work;

pub use backend::{Backend, Flush, describe_devices, flush, is_loaded, reconfigure};
pub use budget::{count_switch, count_unwanted, want_few_windows};
pub use clock::ClockFit;
pub use descriptions::{describe, new_device_id};
pub use hints::rarely;
pub use leaf::Leaf;
pub use lifecycle::{at_exit, flush_first_at_exit, leaving, on_flush, register, start};
pub use losses::{guard, lose};
pub use notices::{notice, notice_or_print};
pub use options::options;
pub use os::spawn;
pub use registry::{c_text, intern, text};
pub use thread::{quietly, thread_id};
