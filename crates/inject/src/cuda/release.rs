//! Picks the moment at which to take CUPTI out of a program that is no longer traced.
//!
//! Once enabled, CUPTI slows every launch until `cuptiFinalize`, and that is known to crash a
//! thread that is inside CUDA meanwhile. So it is called only as a wait for the device returns,
//! with no graph being captured, no other thread in the driver, and none there lately. A program
//! that never has such a moment keeps CUPTI.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use kernscope_format::{CallClass, now_ns};

/// How long one thread must have been the driver's only user.
const ALONE_NS: u64 = 10_000_000;

static IS_IDLE: AtomicBool = AtomicBool::new(false);
/// Whether every call of the driver is reported.
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
static CALLS_RUNNING: AtomicU32 = AtomicU32::new(0);
static CAPTURES: AtomicU32 = AtomicU32::new(0);
/// The thread that last entered the driver while idle, and since when no other has.
static LAST_THREAD: AtomicU32 = AtomicU32::new(0);
static ALONE_SINCE_NS: AtomicU64 = AtomicU64::new(0);

/// Says whether CUPTI is attached with nothing wanted of it.
pub(super) fn set_idle(is_idle: bool) {
    IS_WATCHING.store(false, SeqCst);
    LAST_THREAD.store(0, SeqCst);
    IS_IDLE.store(is_idle, SeqCst);
}

/// A stream capture has begun or ended.
pub(super) fn count_capture(is_beginning: bool) {
    _ = CAPTURES.try_update(SeqCst, SeqCst, |open| {
        open.checked_add_signed(if is_beginning { 1 } else { -1 })
    });
}

pub(super) fn is_capturing() -> bool {
    CAPTURES.load(SeqCst) > 0
}

/// A driver call that is running.
pub(super) struct Running(());

/// A thread enters the driver. Launches are short and many, so they count only while idle.
#[inline]
pub(super) fn enter(class: CallClass) -> Option<Running> {
    if IS_IDLE.load(Relaxed) {
        let thread = kernscope_core::thread_id();
        if LAST_THREAD.swap(thread, SeqCst) != thread {
            ALONE_SINCE_NS.store(now_ns(), SeqCst);
        }
    } else if matches!(class, CallClass::LAUNCH | CallClass::OTHER) {
        return None;
    }
    CALLS_RUNNING.fetch_add(1, SeqCst);
    Some(Running(()))
}

impl Running {
    /// The call has ended.
    pub(super) fn end(self) {
        CALLS_RUNNING.fetch_sub(1, SeqCst);
    }
}

/// A wait for the device has succeeded, and this is its exit callback.
pub(super) fn after_wait() {
    let is_safe = || {
        IS_IDLE.load(SeqCst)
            && CALLS_RUNNING.load(SeqCst) == 0
            && CAPTURES.load(SeqCst) == 0
            && LAST_THREAD.load(SeqCst) == kernscope_core::thread_id()
            && now_ns().saturating_sub(ALONE_SINCE_NS.load(SeqCst)) >= ALONE_NS
    };
    if is_safe() {
        match IS_WATCHING.load(SeqCst) {
            true => super::session::detach(|| is_safe() && IS_WATCHING.load(SeqCst)),
            false => IS_WATCHING.store(super::session::watch_all_calls(), SeqCst),
        }
        // A try costs a flush, so the next one waits.
        ALONE_SINCE_NS.store(now_ns(), SeqCst);
    }
}
