//! What every way into this library does first.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use kernscope_core::api::Api;
use kernscope_core::sync::OnceLock;

use crate::{leaving, tools};

/// The parts of the library that the first entry sets up. They call [`first_entry`] themselves, so
/// they are handed in when the library is loaded, and are not imported here.
pub(crate) struct Parts {
    /// Lists the interfaces of every back end.
    pub(crate) apis: fn() -> Vec<&'static Api>,
    /// Has stacks and frameworks follow the options.
    pub(crate) configure_context: fn(),
    /// Starts the back end of MPI, which has no hook of its own.
    pub(crate) follow_mpi: fn(),
    /// Tells the user of a runtime that was loaded, and whose hook another tool holds.
    pub(crate) report_if_kept_out: fn(),
}

struct Setup {
    parts: OnceLock<Parts>,
    has_begun: AtomicBool,
}

static SETUP: Setup = Setup {
    parts: OnceLock::new(),
    has_begun: AtomicBool::new(false),
};

/// Says what the first entry is to set up.
pub(crate) fn provide(parts: Parts) {
    _ = SETUP.parts.set(parts);
}

/// Runs `action` for a C caller that may be the first: sets the core up, and lets no panic out.
pub fn first_entry<T>(action: impl FnOnce() -> T) -> Option<T> {
    kernscope_core::guard(|| {
        set_up();
        action()
    })
}

fn set_up() {
    kernscope_tools::install();
    kernscope_core::start();

    // Another library's constructor can call a preloaded copy before ours has run.
    let Some(parts) = SETUP.parts.get() else {
        return;
    };
    kernscope_tools::names::declare(parts.apis);

    // The rest needs the dynamic loader, whose lock a second caller may hold, and a tool comes back
    // here through the C ABI. So nobody waits for the first caller to finish.
    if SETUP.has_begun.load(Acquire) || SETUP.has_begun.swap(true, AcqRel) {
        return;
    }
    (parts.configure_context)();
    tools::load();
    if !cfg!(test) {
        leaving::watch();
        (parts.follow_mpi)();
        kernscope_core::at_exit(parts.report_if_kept_out);
    }
}
