//! The core's one thread in the program. It fetches finished device work even while the program
//! hangs, keeps the schedule, and keeps the cycle counter in step with the clock.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::time::Duration;

use kernscope_format::cycles::Calibration;
use kernscope_format::{Attrs, Ending, Platform, now_ns, spool, wall_clock};

use crate::backend::{self, Flush};
use crate::losses::guard;
use crate::schedule::{self, NEVER, Timer};
use crate::{notices, os, recorder, thread};

/// The time between two beats, and so the most finished device work that a kill can lose.
const BEAT_NS: u64 = 50_000_000;
/// The wall clock is sampled on every so many beats.
const BEATS_PER_CLOCK_SAMPLE: u64 = 20;
/// The longest that a process is kept from `_exit` or `exec`.
const LEAVING_TIMEOUT_NS: u64 = 150_000_000;
/// The value of [`Pulse::request`] while no thread is leaving.
const NO_REQUEST: u32 = 0;

/// What the thread shares with a thread that is leaving by `_exit` or `exec`. That one may be in a
/// signal handler or in the child of a `vfork`, so these are atomics and not a lock.
struct Pulse {
    /// The process that the thread runs in, or zero.
    pid: AtomicU32,
    /// The leaving thread's [`Ending`], until it has been recorded. Both threads sleep on this.
    request: AtomicU32,
    exit_code: AtomicI32,
    /// Whether a thread is leaving now.
    is_leaving: AtomicBool,
}

static PULSE: Pulse = Pulse {
    pid: AtomicU32::new(0),
    request: AtomicU32::new(NO_REQUEST),
    exit_code: AtomicI32::new(0),
    is_leaving: AtomicBool::new(false),
};

/// Starts the thread, unless this process has it.
pub(crate) fn start() {
    let pid = std::process::id();
    if PULSE.pid.swap(pid, AcqRel) == pid {
        return;
    }
    PULSE.request.store(NO_REQUEST, Release);
    PULSE.is_leaving.store(false, Release);

    let calibration = Calibration::start();
    if let Err(error) = os::spawn(spool::THREAD, || PULSE.run(calibration)) {
        PULSE.pid.store(0, Release);
        let text = format!(
            "Kernscope could not start its thread ({error}), so a hang or a kill may lose device \
             work."
        );
        notices::notice(Platform::OTHER, &text);
    }
}

/// Has the thread flush and record the ending, and waits a short while for it. It uses only atomics
/// and system calls, so it is sound in a signal handler and in the child of a `vfork`.
pub(crate) fn flush_for_leaving(ending: Ending, code: i32) {
    if PULSE.pid.load(Acquire) != std::process::id() {
        // With no thread there is no device work either.
        return thread::write_if_ready(&recorder::exit_record(ending, code));
    }
    if PULSE.is_leaving.swap(true, AcqRel) {
        return;
    }

    PULSE.exit_code.store(code, Release);
    PULSE.set_request(ending.0);

    let deadline_ns = now_ns() + LEAVING_TIMEOUT_NS;
    while PULSE.request.load(Acquire) != NO_REQUEST
        && let Some(left_ns) = deadline_ns.checked_sub(now_ns())
    {
        os::futex_wait(&PULSE.request, ending.0, Duration::from_nanos(left_ns));
    }
    PULSE.is_leaving.store(false, Release);
}

impl Pulse {
    fn run(&self, mut calibration: Calibration) {
        let mut timer = Timer::default();
        let mut beats = 0;
        let mut next_beat_ns = now_ns() + BEAT_NS;

        loop {
            let due_ns = guard(|| timer.tick()).unwrap_or(NEVER).min(next_beat_ns);
            let sleep = Duration::from_nanos(due_ns.saturating_sub(now_ns()));
            os::futex_wait(&self.request, NO_REQUEST, sleep);

            let request = self.request.load(Acquire);
            if request != NO_REQUEST {
                guard(|| self.record_leaving(Ending(request)));
                self.set_request(NO_REQUEST);
            } else if now_ns() >= next_beat_ns {
                next_beat_ns = now_ns() + BEAT_NS;
                guard(|| calibration.update());
                guard(|| beat(beats));
                beats += 1;
            }
        }
    }

    fn record_leaving(&self, ending: Ending) {
        backend::flush(Flush::Requested);
        if ending == Ending::EXITED {
            schedule::report_unreached_steps();
        }
        recorder::write_exit(ending, self.exit_code.load(Acquire));
    }

    fn set_request(&self, request: u32) {
        self.request.store(request, Release);
        os::futex_wake(&self.request);
    }
}

fn beat(number: u64) {
    backend::flush(Flush::Periodic);
    if number.is_multiple_of(BEATS_PER_CLOCK_SAMPLE) {
        thread::write(&wall_clock(), Attrs::NONE);
    }
}
