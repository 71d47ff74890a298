//! Chooses the work that is timed alone, between two marks.
//!
//! A kernel's launches are drawn at random, whatever the host was doing, so their mean is that of
//! all its launches. A new kernel is timed at once, and then ever more rarely, until it is timed in
//! proportion to the device time that it takes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use kernscope_core::recorder;
use kernscope_format::{Name, flags, now_ns};

/// A kernel is timed once for each stretch of this much of its own device time. Two marks take
/// about 7 µs of the device, which is then under 0.1%.
const DEVICE_NS_PER_SAMPLE: u32 = 8_000_000;
/// Even the shortest kernel is timed once in so many launches.
const MAX_INTERVAL: u32 = 2048;
/// The interval grows by this fraction of itself with each sample.
const GROWTH_DIVISOR: u32 = 4;
/// The running mean moves by this fraction of the way to each sample.
const MEAN_DIVISOR: u32 = 4;
/// Kernels whose names are this far apart share a pace, which costs only some accuracy.
const PACES: usize = 4096;
/// Multiplying by this, which is 2^64 divided by the golden ratio, scrambles a time.
const SCRAMBLER: u64 = 0x9e37_79b9_7f4a_7c15;
/// From these sizes on, a copy or a fill takes tens of microseconds, and is worth timing.
const LARGE_HOST_COPY_BYTES: u64 = 1 << 20;
const LARGE_DEVICE_COPY_BYTES: u64 = 64 << 20;

/// One piece of work that a call submits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Piece {
    /// A kernel, of whose launches a sample is timed.
    Kernel(Name),
    /// A graph, a collective or a large copy, which is timed whenever that is affordable.
    Large,
    /// A small copy or fill, which is never timed.
    Small,
}

/// How one kernel is sampled. Threads update it without a lock: a lost update moves one sample.
struct Pace {
    /// How many launches go by before the next is timed.
    countdown: AtomicU32,
    interval: AtomicU32,
    mean_ns: AtomicU32,
}

struct Sampling {
    paces: [Pace; PACES],
    /// The recording that the paces belong to, and when that was first seen.
    generation: AtomicU32,
    began_ns: AtomicU64,
}

static SAMPLING: Sampling = Sampling {
    paces: [const {
        Pace {
            countdown: AtomicU32::new(0),
            interval: AtomicU32::new(0),
            mean_ns: AtomicU32::new(0),
        }
    }; PACES],
    generation: AtomicU32::new(0),
    began_ns: AtomicU64::new(0),
};

/// Starts afresh if a new recording has begun, so that it gets its own samples of every kernel.
pub(crate) fn follow_recording() {
    let generation = recorder::generation();
    if SAMPLING.generation.swap(generation, Relaxed) == generation {
        return;
    }

    SAMPLING.began_ns.store(now_ns(), Relaxed);
    for pace in &SAMPLING.paces {
        pace.countdown.store(0, Relaxed);
        pace.interval.store(0, Relaxed);
    }
}

/// Whether a call that was entered at this time belongs to the recording that is on.
pub(super) fn is_of_this_recording(time_ns: u64) -> bool {
    time_ns >= SAMPLING.began_ns.load(Relaxed)
}

/// A run of this kernel was timed.
pub(super) fn learn(kernel: Name, duration_ns: u64) {
    let mean = &pace(kernel).mean_ns;
    let duration_ns = u32::try_from(duration_ns).unwrap_or(u32::MAX);

    let mean_ns = match mean.load(Relaxed) {
        0 => duration_ns,
        old_ns => old_ns - old_ns / MEAN_DIVISOR + duration_ns / MEAN_DIVISOR,
    };
    mean.store(mean_ns, Relaxed);
}

/// Whether a kernel's next launch is to be timed.
#[inline(always)]
pub(super) fn is_next_drawn(kernel: Name) -> bool {
    pace(kernel).countdown.load(Relaxed) == 0
}

/// Counts a launch of a kernel towards the next one that is timed.
#[inline(always)]
pub(super) fn count_launch(kernel: Name) {
    let countdown = &pace(kernel).countdown;
    countdown.store(countdown.load(Relaxed).saturating_sub(1), Relaxed);
}

#[inline]
fn pace(kernel: Name) -> &'static Pace {
    &SAMPLING.paces[kernel.0 as usize % PACES]
}

impl Piece {
    /// A copy or a fill of this size, by a call that has these flags.
    pub(crate) fn of_transfer(bytes: u64, call_flags: u32) -> Self {
        let large_bytes = match call_flags & (flags::READS_HOST | flags::WRITES_HOST) {
            0 => LARGE_DEVICE_COPY_BYTES,
            _ => LARGE_HOST_COPY_BYTES,
        };

        if bytes >= large_bytes {
            Self::Large
        } else {
            Self::Small
        }
    }

    /// Counts a launch, and says whether it should be timed. That stays so until one is.
    #[inline]
    pub(super) fn is_drawn(self) -> bool {
        let Self::Kernel(kernel) = self else {
            return self == Self::Large;
        };

        let is_drawn = is_next_drawn(kernel);
        count_launch(kernel);
        is_drawn
    }

    /// This launch is being timed. Draws the next one.
    pub(super) fn draw_next(self, now_ns: u64) {
        let Self::Kernel(kernel) = self else {
            return;
        };
        let pace = pace(kernel);

        let settled = DEVICE_NS_PER_SAMPLE / pace.mean_ns.load(Relaxed).max(1);
        let last = pace.interval.load(Relaxed);
        let interval = (last + last / GROWTH_DIVISOR + 1).min(settled.clamp(1, MAX_INTERVAL));
        pace.interval.store(interval, Relaxed);

        // A fixed interval could fall in step with the program's loop, and always see one shape.
        let random = (now_ns.wrapping_mul(SCRAMBLER) >> u32::BITS) as u32;
        pace.countdown.store(random % (2 * interval - 1), Relaxed);
    }

    /// The device time that it is likely to take, or zero.
    #[inline]
    pub(super) fn expected_ns(self) -> u64 {
        match self {
            Self::Kernel(kernel) => pace(kernel).mean_ns.load(Relaxed).into(),
            Self::Large | Self::Small => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Name, Piece, learn};

    /// The launches that are timed, of so many of a kernel that takes `duration_ns`.
    fn timed(kernel: Name, duration_ns: u64, launches: u64) -> Vec<u64> {
        let piece = Piece::Kernel(kernel);
        let is_timed = |launch: &u64| {
            let is_drawn = piece.is_drawn();
            if is_drawn {
                piece.draw_next(launch * 7919);
                learn(kernel, duration_ns);
            }
            is_drawn
        };
        (0..launches).filter(is_timed).collect()
    }

    #[test]
    fn a_kernel_is_timed_at_once_and_then_in_proportion_to_its_device_time() {
        let short = timed(Name(4001), 2_000, 1_000_000);
        let medium = timed(Name(4002), 400_000, 20_000);
        let long = timed(Name(4003), 9_000_000, 100);

        assert_eq!(short[0], 0);
        assert!((450..600).contains(&short.len()), "{}", short.len());
        assert!((900..1100).contains(&medium.len()), "{}", medium.len());
        assert_eq!(long.len(), 100);
    }

    #[test]
    fn samples_do_not_fall_in_step_with_a_loop() {
        let samples = timed(Name(4004), 400_000, 40_000);

        for phase in 0..4 {
            let count = samples.iter().filter(|launch| *launch % 4 == phase).count();
            assert!((400..600).contains(&count), "{phase}: {count}");
        }
    }
}
