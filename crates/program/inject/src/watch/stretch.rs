//! The calls that a queue got between two marks, summed up.

use kernscope_format::{Call, CallClass, Name, flags};

/// What was submitted to one queue since its last mark.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stretch {
    /// How many kernels, graphs, copies and fills it has.
    pub(super) pieces: u32,
    /// The sum of its calls' [`Call::launches`].
    pub(super) launches: u32,
    /// Whether the queue may be held up by something else, such as a wait for another queue.
    pub(super) is_blocked: bool,
    /// The device time that its kernels are likely to take.
    pub(super) expected_ns: u64,
    /// When its first call was entered, or zero.
    pub(super) first_ns: u64,
    pub(super) last: LastCall,
}

/// The latest call of a stretch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LastCall {
    pub(super) correlation_id: u64,
    pub(super) subject: Name,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    /// The earliest that its work can start.
    pub(super) ready_ns: u64,
}

impl Stretch {
    /// A stretch of one call that submitted work.
    #[inline]
    pub(super) fn of_call(call: &Call, expected_ns: u64) -> Self {
        // A copy to or from the host may be carried out during its call.
        let touches_host = call.flags & (flags::READS_HOST | flags::WRITES_HOST) != 0;
        let may_block = call.class == CallClass::COPY && touches_host;

        Self {
            pieces: 1,
            launches: call.launches,
            is_blocked: false,
            expected_ns,
            first_ns: call.start_ns,
            last: LastCall {
                correlation_id: call.correlation_id,
                subject: call.subject,
                start_ns: call.start_ns,
                end_ns: call.end_ns,
                ready_ns: if may_block {
                    call.start_ns
                } else {
                    call.end_ns
                },
            },
        }
    }

    /// A stretch in which, from this time, the queue may be held up.
    pub(super) fn of_blockage(time_ns: u64) -> Self {
        Self {
            is_blocked: true,
            first_ns: time_ns,
            last: LastCall {
                start_ns: time_ns,
                end_ns: time_ns,
                ..LastCall::default()
            },
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first_ns == 0
    }

    /// Takes in another stretch of the same queue, earlier or later.
    #[inline(always)]
    pub(super) fn absorb(&mut self, other: &Self) {
        if self.is_empty() {
            *self = *other;
        } else if !other.is_empty() {
            self.pieces = self.pieces.saturating_add(other.pieces);
            self.launches = self.launches.saturating_add(other.launches);
            self.is_blocked |= other.is_blocked;
            self.expected_ns += other.expected_ns;
            self.first_ns = self.first_ns.min(other.first_ns);

            if other.last.start_ns >= self.last.start_ns {
                self.last = other.last;
            }
        }
    }
}
