//! The clocks as the system gives them.

/// Nanoseconds of `CLOCK_MONOTONIC_RAW`. It is cold so that its callers are laid out for the cycle
/// counter.
#[cold]
#[inline(never)]
pub(crate) fn system_now_ns() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC_RAW)
}

/// Nanoseconds since 1970.
pub(crate) fn unix_now_ns() -> u64 {
    read_clock(libc::CLOCK_REALTIME)
}

#[inline]
fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec as u64)
        .wrapping_mul(1_000_000_000)
        .wrapping_add(time.tv_nsec as u64)
}
