//! The host's clock.

use crate::cycles;
use crate::records::WallClock;
use crate::system_clock::{system_now_ns, unix_now_ns};

/// Reads the host clock of every record: nanoseconds of `CLOCK_MONOTONIC_RAW`, which neither
/// steps nor slews.
#[inline(always)]
pub fn now_ns() -> u64 {
    cycles::now_ns().unwrap_or_else(system_now_ns)
}

/// Pairs the host clock with the wall clock, as closely as three tries allow.
pub fn wall_clock() -> WallClock {
    let mut best = WallClock::default();
    let mut shortest_ns = u64::MAX;

    for _ in 0..3 {
        let before_ns = now_ns();
        let wall_ns = unix_now_ns();
        let after_ns = now_ns();

        if after_ns - before_ns < shortest_ns {
            shortest_ns = after_ns - before_ns;
            let start_ns = before_ns.midpoint(after_ns);
            best = WallClock { start_ns, wall_ns };
        }
    }
    best
}
