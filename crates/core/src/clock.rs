//! Gathers what a back end sees of the offset between a device's clock and the host's.

use kernscope_format::{Attrs, ClockBound};

use crate::recorder;

/// Narrows the bounds of one device's offset, period by period. A reader does the correcting.
#[derive(Debug)]
pub struct ClockFit {
    bound: ClockBound,
    /// Whether the spool lacks something that is known.
    is_new: bool,
}

impl ClockFit {
    /// Starts with nothing known.
    pub fn new(device: u32) -> Self {
        Self {
            bound: ClockBound { period: u64::MAX, device, ..ClockBound::default() },
            is_new: false,
        }
    }

    /// Notes that the device's clock read `device_ns` no earlier than the host's read `after_ns`
    /// (such as the launch), and no later than it read `before_ns`.
    #[inline]
    pub fn observe(&mut self, device_ns: u64, after_ns: Option<u64>, before_ns: Option<u64>) {
        let period = device_ns / ClockBound::PERIOD_NS;
        if period != self.bound.period {
            self.publish();
            self.bound = ClockBound {
                period,
                low_ns: i64::MIN,
                high_ns: i64::MAX,
                samples: 0,
                ..self.bound
            };
        }
        let offset = |host_ns: u64| host_ns.wrapping_sub(device_ns) as i64;
        let low_ns = after_ns.map_or(i64::MIN, offset).max(self.bound.low_ns);
        let high_ns = before_ns.map_or(i64::MAX, offset).min(self.bound.high_ns);
        self.is_new |= (low_ns, high_ns) != (self.bound.low_ns, self.bound.high_ns);
        self.bound = ClockBound {
            low_ns,
            high_ns,
            samples: self.bound.samples.saturating_add(1),
            ..self.bound
        };
    }

    /// Records what is new. Call it with each batch of work, so that a kill cannot part the two.
    #[inline]
    pub fn publish(&mut self) {
        if std::mem::take(&mut self.is_new) {
            recorder::write(&self.bound, Attrs::NONE);
        }
    }
}
