//! The `watch` level on CUDA, which loads no CUPTI. [`crate::watch`] has what all vendors share.
//!
//! ```text
//! the program --> libcuda's exported function --> its table --> a wrapper --> the driver's own code
//!                                                 (`table`)     (`calls`, `launch`)
//! ```
//!
//! A mark is a CUDA event. It is only ever recorded from inside a call of the program, on the stream
//! that the call uses, so it orders nothing that the call itself does not. Our own thread only asks
//! about events and streams.

mod backlog;
mod calls;
mod contexts;
mod drain;
mod functions;
mod gate;
mod launch;
mod memory;
mod questions;
mod shapes;
mod state;
mod streams;
mod table;
mod thread;

pub(super) use calls::on_call;
pub(super) use launch::on_launch;
pub(super) use questions::Questions;
pub(super) use state::{Watch, Wrappers};
pub(super) use table::{Arguments, Wrapper, wrappers};
