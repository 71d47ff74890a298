//! Reads the host clock from the processor's cycle counter, which is quicker than asking the system.
//!
//! Where the kernel's clock source is `tsc`, it has found that all cores count alike, and
//! `CLOCK_MONOTONIC_RAW` is a straight line over that counter. A [`Calibration`] measures the line,
//! with a slope that is never too steep. So a time from here is less than 0.1 µs behind the
//! system's, and each correction moves it forward.
//!
//! The line holds only for a short while after it was last checked. In a process that has no
//! calibration, or whose calibration has stopped, the system is asked.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::system_clock::system_now_ns;

const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

/// A slope is in nanoseconds per cycle, with so many bits behind the point.
const FRACTION_BITS: u32 = 32;
/// The slope is too shallow by at most one part in so many, which is about 25 ns in 50 ms.
const PRECISION: u64 = 1 << 21;
/// Times are rounded down to a multiple of this. Reading the counter takes about as long, so the
/// lower bits are noise, which does not compress.
const STEP_NS: u64 = 8;
/// The line holds for so many cycles after a check, which is 0.07 to 0.13 seconds.
const VALID_CYCLES: u64 = 1 << 28;
/// A sample that took more cycles than this was interrupted.
const LONGEST_SAMPLE_CYCLES: u64 = 500;
/// A line that is further off than this, and than its slope explains, is given up.
const MAX_ERROR_NS: u64 = 1_000;

static LINE: Line = Line::new();

/// Gives the time for a count of cycles. One thread at a time changes it.
#[repr(align(32))]
struct Line {
    /// This is zero while the line is not in use. Otherwise it stays the same, so a reader cannot
    /// pair one slope with the offset of another.
    slope: AtomicU64,
    offset_ns: AtomicU64,
    checked_cycles: AtomicU64,
}

/// The system's time, between two readings of the counter.
#[derive(Clone, Copy)]
struct Sample {
    before_cycles: u64,
    time_ns: u64,
    after_cycles: u64,
}

/// Keeps the line up to date. A process has at most one.
pub struct Calibration(Stage);

enum Stage {
    Unsampled,
    /// The slope is being measured from this sample on.
    Measuring(Sample),
    InUse,
    /// The counter does not follow the clock, or has stopped doing so, as after a suspension.
    Unusable,
}

/// The host clock, if the line holds.
#[inline(always)]
pub(crate) fn now_ns() -> Option<u64> {
    LINE.time_ns(read_cycles)
}

#[inline(always)]
fn read_cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction only reads the counter, as the system's own clock does.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    return 0;
}

/// Reads the counter after all that comes before, and before all that comes after.
fn read_cycles_in_order() -> u64 {
    let fence = || {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the instruction only waits.
        unsafe {
            std::arch::x86_64::_mm_lfence();
        }
    };

    fence();
    let cycles = read_cycles();
    fence();
    cycles
}

#[inline(always)]
fn scale(cycles: u64, slope: u64) -> u64 {
    ((u128::from(cycles) * u128::from(slope)) >> FRACTION_BITS) as u64
}

impl Line {
    const fn new() -> Self {
        Self {
            slope: AtomicU64::new(0),
            offset_ns: AtomicU64::new(0),
            checked_cycles: AtomicU64::new(0),
        }
    }

    /// The counter is read only if the line is in use, since elsewhere that may be slow.
    #[inline(always)]
    fn time_ns(&self, read_cycles: impl FnOnce() -> u64) -> Option<u64> {
        let slope = self.slope.load(Acquire);
        if slope == 0 {
            return None;
        }

        let cycles = read_cycles();
        let is_valid = cycles.wrapping_sub(self.checked_cycles.load(Acquire)) < VALID_CYCLES;
        let time_ns = scale(cycles, slope).wrapping_add(self.offset_ns.load(Relaxed));
        is_valid.then_some(time_ns - time_ns % STEP_NS)
    }

    /// Puts the line in use, with this slope and through this sample.
    fn begin(&self, slope: u64, sample: Sample) {
        let offset_ns = (sample.time_ns).wrapping_sub(scale(sample.after_cycles, slope));
        self.offset_ns.store(offset_ns, Relaxed);
        self.checked_cycles.store(sample.after_cycles, Release);
        self.slope.store(slope, Release);
    }

    /// Moves the line up to a sample. Returns whether that is near enough for it to stay in use.
    fn check(&self, sample: Sample) -> bool {
        let slope = self.slope.load(Relaxed);
        let offset_ns = self.offset_ns.load(Relaxed);
        let time_ns = scale(sample.after_cycles, slope).wrapping_add(offset_ns);

        let unchecked = (sample.after_cycles).saturating_sub(self.checked_cycles.load(Relaxed));
        let drift_ns = scale(unchecked, slope) / (PRECISION / 2);
        if time_ns.abs_diff(sample.time_ns) > MAX_ERROR_NS + drift_ns {
            self.slope.store(0, Release);
            return false;
        }

        let lag_ns = sample.time_ns.saturating_sub(time_ns);
        self.offset_ns
            .store(offset_ns.wrapping_add(lag_ns), Relaxed);
        self.checked_cycles.store(sample.after_cycles, Release);
        true
    }
}

impl Sample {
    fn take() -> Self {
        Self {
            before_cycles: read_cycles_in_order(),
            time_ns: system_now_ns(),
            after_cycles: read_cycles_in_order(),
        }
    }

    fn cycles(&self) -> u64 {
        self.after_cycles.wrapping_sub(self.before_cycles)
    }

    /// The least slope that fits this sample and a later one, if they are far enough apart.
    fn slope_to(self, later: Self) -> Option<u64> {
        let most_cycles = later.after_cycles.checked_sub(self.before_cycles)?;
        if most_cycles <= (self.cycles() + later.cycles()) * PRECISION {
            return None;
        }

        let time_ns = u128::from(later.time_ns.checked_sub(self.time_ns)?);
        u64::try_from((time_ns << FRACTION_BITS) / u128::from(most_cycles)).ok()
    }
}

impl Calibration {
    /// Starts one, which does nothing unless the system's clock is the cycle counter.
    pub fn start() -> Self {
        let source = std::fs::read_to_string(CLOCK_SOURCE).unwrap_or_default();

        if !cfg!(target_arch = "x86_64") || source.trim() != "tsc" {
            Self(Stage::Unusable)
        } else if LINE.slope.load(Relaxed) == 0 {
            Self(Stage::Unsampled)
        } else {
            // A forked child goes on with its parent's line.
            Self(Stage::InUse)
        }
    }

    /// Compares the counter with the system's clock. Call it about every 50 ms.
    pub fn update(&mut self) {
        if matches!(self.0, Stage::Unusable) {
            return;
        }

        // The first sample of a thread that has slept finds the caches cold.
        let samples = [Sample::take(), Sample::take(), Sample::take()];
        if let Some(quickest) = samples.into_iter().min_by_key(Sample::cycles) {
            self.follow(&LINE, quickest);
        }
    }

    fn follow(&mut self, line: &Line, sample: Sample) {
        if sample.cycles() > LONGEST_SAMPLE_CYCLES {
            return;
        }

        match self.0 {
            Stage::Unsampled => self.0 = Stage::Measuring(sample),
            Stage::Measuring(first) => {
                if let Some(slope) = first.slope_to(sample) {
                    line.begin(slope, sample);
                    self.0 = Stage::InUse;
                }
            }
            Stage::InUse => {
                if !line.check(sample) {
                    self.0 = Stage::Unusable;
                }
            }
            Stage::Unusable => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::{Calibration, Line, Sample, Stage, VALID_CYCLES, now_ns, system_now_ns};

    /// A counter of 2.7 GHz, on a machine that has been up for a year.
    const FIRST_CYCLES: u64 = 85_000_000_000_000_000;
    const BEAT_CYCLES: u64 = 135_000_000;

    fn true_ns(cycles: u64) -> u64 {
        cycles * 10 / 27 - 7_000_000_000
    }

    /// The clock is read somewhere within the 100 cycles before `cycles`.
    fn sample(cycles: u64) -> Sample {
        Sample {
            before_cycles: cycles - 100,
            time_ns: true_ns(cycles - cycles % 97),
            after_cycles: cycles,
        }
    }

    /// A calibration whose line is in use, and the count at its last check.
    fn calibrated(line: &Line) -> (Calibration, u64) {
        let mut calibration = Calibration(Stage::Unsampled);
        let mut cycles = FIRST_CYCLES;

        while !matches!(calibration.0, Stage::InUse) {
            assert_eq!(line.time_ns(|| unreachable!()), None);
            cycles += BEAT_CYCLES;
            calibration.follow(line, sample(cycles));
        }
        (calibration, cycles)
    }

    #[test]
    fn for_an_hour_the_time_never_goes_back_and_is_never_ahead_or_far_behind() {
        let line = Line::new();
        let (mut calibration, mut cycles) = calibrated(&line);

        for _ in 0..72_000 {
            cycles += BEAT_CYCLES;
            let before_ns = line.time_ns(|| cycles).unwrap();
            calibration.follow(&line, sample(cycles));
            let after_ns = line.time_ns(|| cycles).unwrap();

            assert!(before_ns <= after_ns && after_ns <= true_ns(cycles) + 1);
            assert!(before_ns + 100 > true_ns(cycles));
        }
    }

    #[test]
    fn a_process_that_was_stopped_asks_the_system_until_the_next_check() {
        let line = Line::new();
        let (mut calibration, cycles) = calibrated(&line);
        assert_eq!(line.time_ns(|| cycles + VALID_CYCLES), None);

        let later = cycles + 72_000 * BEAT_CYCLES;
        calibration.follow(&line, sample(later));

        assert!(line.time_ns(|| later).unwrap().abs_diff(true_ns(later)) < 100);
    }

    #[test]
    fn a_counter_that_jumps_is_not_used_again() {
        for jump_cycles in [-30_000_000_000, -10_000, 10_000, 30_000_000_000] {
            let line = Line::new();
            let (mut calibration, cycles) = calibrated(&line);

            for beat in 1..20 {
                let unjumped = cycles + beat * BEAT_CYCLES;
                let jumped = unjumped.wrapping_add_signed(jump_cycles);
                let time_ns = true_ns(unjumped);
                let sample = Sample {
                    time_ns,
                    ..sample(jumped)
                };

                calibration.follow(&line, sample);
                assert_eq!(line.time_ns(|| jumped), None);
            }
        }
    }

    #[test]
    fn this_machines_counter_gives_the_systems_time_or_none() {
        let mut calibration = Calibration::start();
        if matches!(calibration.0, Stage::Unusable) {
            return assert_eq!(now_ns(), None);
        }
        let began = Instant::now();
        let mut compared = 0;

        while compared < 10 {
            assert!(began.elapsed() < Duration::from_secs(20));
            calibration.update();
            std::thread::sleep(Duration::from_millis(20));

            let earliest_ns = system_now_ns() - 200;
            if let Some(time_ns) = now_ns() {
                assert!((earliest_ns..=system_now_ns()).contains(&time_ns));
                compared += 1;
            }
        }
    }
}
