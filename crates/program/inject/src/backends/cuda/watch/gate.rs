//! Keeps the program's threads from submitting work while a window opens or closes.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use kernscope_core::os::system_thread_id;
use kernscope_core::require;

/// No thread has this id.
const NOBODY: u32 = 0;
/// A thread goes on after this time, in case it holds a lock that the switch is waiting for.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
pub(super) const POLL_INTERVAL: Duration = Duration::from_micros(200);

pub(super) struct Gate {
    /// The thread that has closed it.
    closed_by: AtomicU32,
    /// How many calls have passed it and have not returned.
    passing: AtomicU32,
}

/// A call is past the gate for as long as this lives.
pub(super) struct Pass<'a>(&'a Gate);

/// The gate is closed for as long as this lives.
pub(in crate::backends::cuda) struct Closure<'a>(&'a Gate);

impl Gate {
    pub(super) const fn new() -> Self {
        Self {
            closed_by: AtomicU32::new(NOBODY),
            passing: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn try_pass(&self) -> Option<Pass<'_>> {
        let pass = self.force();
        require!(self.closed_by.load(SeqCst) == NOBODY);
        Some(pass)
    }

    /// Waits for the gate to open.
    #[cold]
    pub(super) fn pass(&self) -> Pass<'_> {
        let began = Instant::now();
        let thread = system_thread_id();

        while self.closed_by.load(SeqCst) != thread && began.elapsed() < LONGEST_WAIT {
            if let Some(pass) = self.try_pass() {
                return pass;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        self.force()
    }

    /// Only one thread at a time may close it.
    pub(super) fn close(&self) -> Closure<'_> {
        self.closed_by.store(system_thread_id(), SeqCst);
        Closure(self)
    }

    #[inline]
    fn force(&self) -> Pass<'_> {
        self.passing.fetch_add(1, SeqCst);
        Pass(self)
    }
}

impl Closure<'_> {
    /// Whether all the calls that had passed have returned.
    pub(super) fn is_clear(&self) -> bool {
        self.0.passing.load(SeqCst) == 0
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.passing.fetch_sub(1, SeqCst);
    }
}

impl Drop for Closure<'_> {
    fn drop(&mut self) {
        self.0.closed_by.store(NOBODY, SeqCst);
    }
}
