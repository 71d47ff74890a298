//! The two ways in which CUPTI counts a launch, and when each can be used.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::host::Config;
use crate::backends::cuda::driver::Handle;
use crate::backends::cuda::layout::kind;
use crate::backends::cuda::library;
use crate::counters::{self, Dispatch};

/// The context of the process's first launch, and whether a launch has had another.
static FIRST_CONTEXT: AtomicUsize = AtomicUsize::new(0);
static HAS_SEVERAL_CONTEXTS: AtomicBool = AtomicBool::new(false);

/// The values of `CUpti_ProfilerReplayMode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// CUPTI runs the kernel once for each pass and waits for it, which takes over 10 ms even for
    /// one pass. The kernel's record has no times.
    Replayed = 2,
    /// Launches queue up, and the values of a whole batch are collected at once.
    ///
    /// The code that CUPTI adds to a kernel in order to time it would be counted too. So meanwhile
    /// kernels get serial records, which add none. That holds for the whole process, and so this
    /// mode is only for one that uses a single context.
    Batched = 3,
}

impl Mode {
    pub(super) fn choose(config: &Config, dispatch: &Dispatch) -> Self {
        let counts_batches = library::loaded().is_some_and(|cupti| cupti.counts_batches);
        let is_plain = config.passes == 1 && !config.patches_code();

        // Records of kernels are known to be on only while the launch is recorded.
        let has_records = dispatch.origin.is_recorded();

        if counts_batches && is_plain && has_records && !HAS_SEVERAL_CONTEXTS.load(SeqCst) {
            Self::Batched
        } else {
            Self::Replayed
        }
    }
}

/// Kernels get serial records for as long as this lives.
pub(super) struct SerialRecords(());

impl SerialRecords {
    pub(super) fn begin() -> Self {
        swap_records(kind::CONCURRENT_KERNEL, kind::SERIAL_KERNEL);
        Self(())
    }
}

impl Drop for SerialRecords {
    fn drop(&mut self) {
        swap_records(kind::SERIAL_KERNEL, kind::CONCURRENT_KERNEL);
    }
}

/// If this fails, the launches are reported as having no record.
fn swap_records(off: u32, on: u32) {
    if let Some(cupti) = library::loaded() {
        // SAFETY: neither function takes a pointer.
        unsafe {
            (cupti.disable)(off);
            (cupti.enable)(on);
        }
    }
}

/// A kernel or a graph is about to be launched while counting is on, whether it is counted or not.
pub(in crate::backends::cuda) fn note_launch(context: Handle) {
    let context = context as usize;
    let first = FIRST_CONTEXT.compare_exchange(0, context, SeqCst, SeqCst);

    if first.is_err_and(|first| first != context) && !HAS_SEVERAL_CONTEXTS.swap(true, SeqCst) {
        counters::before_other_work();
    }
}
