//! Records the time that tracing takes from a thread, so that no line of the program is blamed.

use std::ops::Range;

use kernscope_core::intern;
use kernscope_core::work::{self, Origin};
use kernscope_format::{Attrs, Domain, Marker, MarkerKind};

/// Tracing has kept a thread from its own work during this time.
pub(super) fn record_overhead(name: &str, tid: u32, times_ns: Range<u64>) {
    let marker = Marker {
        start_ns: times_ns.start,
        end_ns: times_ns.end,
        tid,
        end_tid: tid,
        name: intern(name),
        kind: MarkerKind::OVERHEAD,
        domain: Domain::CUDA_DRIVER,
        ..Marker::default()
    };
    work::emit(&Origin::unknown(), &marker, Attrs::NONE);
}
