//! Each thread's own state, and the way from CUPTI's callback to it.

use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;

use kernscope_core::{rarely, require};

use super::call::Call;
use super::in_progress::InProgress;
use super::unreported::IS_IN_CALLBACK;
use crate::backends::cuda::apis::{DRIVER, RUNTIME};
use crate::backends::cuda::backend::Cuda;
use crate::backends::cuda::layout::{CallData, domain};

/// The value of `CUpti_ApiCallbackSite` as a call is entered.
const SITE_ENTER: u32 = 0;

/// This has no destructor, since CUDA is called from exit handlers. It owns nothing between calls.
struct ThreadState {
    calls: UnsafeCell<ManuallyDrop<InProgress>>,
    /// Whether the driver call in progress has added a node to a graph.
    has_built_node: Cell<bool>,
}

thread_local! {
    static THREAD: ThreadState = const {
        ThreadState {
            calls: UnsafeCell::new(ManuallyDrop::new(InProgress::NONE)),
            has_built_node: Cell::new(false),
        }
    };
}

/// The call in progress on this thread went into a graph.
pub(in crate::backends::cuda) fn note_node_built() {
    THREAD.with(|thread| thread.has_built_node.set(true));
}

/// This thread enters or leaves a call of the driver or of the runtime.
///
/// # Safety
/// `data` must be what CUPTI has passed, with this domain and id, to the callback in progress.
#[inline]
pub(in crate::backends::cuda) unsafe fn on_call(
    cuda: &'static Cuda,
    domain: u32,
    id: u32,
    data: &CallData,
) {
    // SAFETY: the state has no destructor, so it lives for as long as this thread. The call is
    // followed outside `with`, which the compiler would otherwise keep as a function of its own.
    let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
    // Calls that a tool or we ourselves make from a callback are not the program's.
    if IS_IN_CALLBACK.replace(true) {
        rarely();
        return;
    }

    kernscope_core::guard(
        #[inline(always)]
        || {
            let is_driver = domain == domain::DRIVER;
            let api = if is_driver { &DRIVER } else { &RUNTIME };
            require!(let Some(op) = api.op(id));

            // SAFETY: CUPTI's data is that of the function with this id.
            let call = unsafe { Call::new(op, data) };
            // SAFETY: the state is this thread's, and `IS_IN_CALLBACK` rules out a second reference.
            let calls = unsafe { &mut **thread.calls.get() };
            let site = Site {
                is_entry: data.site == SITE_ENTER,
                has_built_node: &thread.has_built_node,
            };

            // Most calls are launches, so they have their own copy of the code, in one straight run.
            match call.as_launch().filter(|_| is_driver) {
                Some(launch) => site.follow_driver(cuda, calls, launch),
                None => site.follow_any(cuda, calls, call, is_driver),
            }
            Some(())
        },
    );

    IS_IN_CALLBACK.set(false);
}

/// The entry or the exit of a call.
#[derive(Clone, Copy)]
struct Site<'a> {
    is_entry: bool,
    has_built_node: &'a Cell<bool>,
}

impl Site<'_> {
    #[inline(never)]
    fn follow_any(self, cuda: &'static Cuda, calls: &mut InProgress, call: Call, is_driver: bool) {
        match (is_driver, self.is_entry) {
            (true, _) => self.follow_driver(cuda, calls, call),
            (false, true) => calls.enter_runtime(cuda, call),
            (false, false) => calls.exit_runtime(call),
        }
    }

    #[inline(always)]
    fn follow_driver(self, cuda: &'static Cuda, calls: &mut InProgress, call: Call) {
        if self.is_entry {
            self.has_built_node.set(false);
            calls.enter_driver(cuda, call);
        } else {
            calls.exit_driver(cuda, call, self.has_built_node.get());
        }
    }
}
