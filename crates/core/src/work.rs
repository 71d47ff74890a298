//! What calls cause: device work, allocations, collectives, modules and counter values.

use kernscope_format::{Attrs, Record};

use crate::recorder;

/// Ties a record to the call that caused it, and to who was listening then.
///
/// A back end keeps it, or a clone, until it has emitted the last record for that call. So work
/// launched before a pause is recorded when it ends, and work launched during one is not.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// The call's id, or zero.
    pub correlation_id: u64,
    /// When the call was entered, or zero.
    pub start_ns: u64,
    is_recorded: bool,
}

impl Origin {
    /// The origin of a call of which the back end kept no more than this.
    #[inline]
    pub fn new(correlation_id: u64, start_ns: u64, is_recorded: bool) -> Self {
        Self { correlation_id, start_ns, is_recorded }
    }

    /// For what no known call caused. It goes to whoever listens now.
    #[inline]
    pub fn unknown() -> Self {
        Self::new(0, 0, recorder::level().is_some())
    }

    /// Whether the recorder wants what comes of it.
    #[inline]
    pub fn is_recorded(&self) -> bool {
        self.is_recorded
    }

    /// Whether anyone does.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.is_recorded
    }
}

/// Whether anyone wants device work that is launched now.
#[inline]
pub fn is_wanted() -> bool {
    recorder::level().is_some()
}

/// Hands a finished record to those who want it, from any thread.
#[inline]
pub fn emit<R: Record>(origin: &Origin, record: &R, attrs: Attrs) {
    if origin.is_recorded {
        recorder::write(record, attrs);
    }
}
