//! Limits how many launches get a stack when the user has not asked for stacks.
//!
//! The first launches of each period get one. They follow each other, so they cover whole steps,
//! and the forward work of a step together with its backward work.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use kernscope_core::recorder;
use kernscope_format::Level;

/// A stack takes from 0.3 to 1.6 µs, so these take up to 7 ms of each period.
const STACKS_PER_PERIOD: u32 = 4096;
/// Once they are used, only one launch in so many reads the clock to see if the period is over.
const LAUNCHES_PER_LOOK: u32 = 16;

/// The stacks of one period. Threads that race may each be granted the same one.
pub(super) struct Quota {
    period: AtomicU64,
    launches: AtomicU32,
}

impl Quota {
    pub(super) const fn new() -> Self {
        Self {
            period: AtomicU64::new(0),
            launches: AtomicU32::new(0),
        }
    }

    /// Returns whether a launch may have a stack. `period` numbers the current one.
    #[inline]
    pub(super) fn take(&self, period: impl FnOnce() -> u64) -> bool {
        let launches = self.launches.load(Relaxed);
        self.launches.store(launches.wrapping_add(1), Relaxed);

        launches < STACKS_PER_PERIOD
            || launches.is_multiple_of(LAUNCHES_PER_LOOK) && self.renew(period)
    }

    #[cold]
    fn renew(&self, period: impl FnOnce() -> u64) -> bool {
        let period = period();
        let is_new = self.period.swap(period, Relaxed) != period;
        if is_new {
            self.launches.store(1, Relaxed);
        }
        is_new
    }
}

/// A period is a second. At the `watch` level, which must cost less, it is eight.
pub(super) fn current_period() -> u64 {
    match recorder::level() {
        Some(Level::WATCH) => current_second() / 8,
        _ => current_second(),
    }
}

/// The second of the system's cheapest clock.
fn current_second() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call only stores the time.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    time.tv_sec as u64
}

#[cfg(test)]
mod tests {
    use super::{Quota, STACKS_PER_PERIOD};

    #[test]
    fn each_period_has_its_own_stacks() {
        let quota = Quota::new();
        for period in [0, 1, 5] {
            let granted = (0..10_000).filter(|_| quota.take(|| period)).count();
            assert_eq!(granted, STACKS_PER_PERIOD as usize);
        }
    }
}
