//! Hardware counters: for each dispatch, and over time.
//!
//! A back end announces each device with [`add_device`], and brackets each kernel launch:
//!
//! ```text
//! let counting = counters::before_launch(|| Dispatch { .. });   // one branch while off
//! let status = launch();
//! if let Some(counting) = counting { counting.after_launch(status == 0, &wait) }
//! ```
//!
//! Where the vendor's library brackets launches itself, as AMD's does, the back end calls
//! [`choose`] and hands the values to [`Ticket::deliver`] whenever they come.
#![allow(dead_code, unused_imports)]

mod source;

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::work::Origin;
use kernscope_format::{Attrs, Device, Name};

pub(crate) use source::{Collected, Outcome, Pass, Program, Running, Source, Values};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// A kernel that is about to be launched. Leave out launches that are captured into a graph.
pub(crate) struct Dispatch<'a> {
    /// The launching call, which is in progress on this thread.
    pub(crate) origin: Origin,
    /// As in the kernel's record.
    pub(crate) device: u32,
    /// As in the kernel's record.
    pub(crate) queue: u64,
    /// As in the kernel's record.
    pub(crate) kernel: Name,
    /// The grid in work-items.
    pub(crate) items: [u64; 3],
    /// The size of a block, or zeros.
    pub(crate) block: [u32; 3],
    /// The `CUcontext`; null for other vendors.
    pub(crate) context: *mut c_void,
    /// The `CUstream` as the program gave it; null for other vendors.
    pub(crate) stream: *mut c_void,
    /// OpenCL: blocks until the queue's earlier work and the launch's wait list are done. It gives
    /// false at once where that could block for ever, as behind an unset user event.
    pub(crate) wait: &'a dyn Fn() -> bool,
}

/// Announces a device with what was given to `describe`. It reads the attributes `ordinal` and
/// `pci`, calls no vendor, and starts sampling over time if that is asked for.
pub(crate) fn add_device(_device: &Device, _attrs: Attrs) {}

/// Gives an announced device its counters. CUDA and CPU devices need no such call.
pub(crate) fn add_source(_device: u32, _source: Arc<dyn Source>) {}

/// Whether anyone counts dispatches. When it changes, back ends are reconfigured.
#[inline]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// A CUDA context is about to be destroyed.
pub(crate) fn context_ending(_context: *mut c_void) {}

/// Call it just before the vendor launches a kernel, inside the launching call.
#[inline]
pub(crate) fn before_launch<'a>(dispatch: impl FnOnce() -> Dispatch<'a>) -> Option<Counting> {
    if is_on() { choose(&dispatch()).map(Counting) } else { None }
}

/// A launch that is being counted. Its kernel's record is to carry `flags::DISTURBED`.
#[must_use = "counting that has begun must be ended"]
pub(crate) struct Counting(Ticket);

impl Counting {
    /// Call it on the same thread, just after the launch. `wait` blocks until an OpenCL kernel has
    /// ended; for CUDA it is not called.
    pub(crate) fn after_launch(self, _is_launched: bool, _wait: &dyn Fn() -> bool) {}
}

/// Decides what to collect for a dispatch, if anything.
pub(crate) fn choose(_dispatch: &Dispatch) -> Option<Ticket> {
    None
}

/// The promise of one dispatch's values. Dropping it counts them as lost.
pub(crate) struct Ticket {
    program: Arc<dyn Program>,
}

impl Ticket {
    /// What to collect, as [`Source::program`] made it.
    pub(crate) fn program<P: Program>(&self) -> Option<&P> {
        (&*self.program as &dyn std::any::Any).downcast_ref()
    }

    /// Hands the values over, from any thread.
    pub(crate) fn deliver(self, _values: Values) {}
}
