//! Reads a stream's marks before its queue fills up.
//!
//! A launch that blocks on a full queue holds the driver's lock, so that our own thread can read no
//! mark any more. If the device hangs, the marks that were read before are all that show where. So
//! a thread that launches also checks now and then whether the device keeps up, and reads the marks
//! itself if it does not. The host is ahead then, and has time to spare.

use std::sync::atomic::Ordering::Relaxed;

use super::functions::Functions;
use super::state::Watch;
use super::streams::Stream;
use crate::backends::cuda::driver::{self, Handle};

/// A queue holds about 1,000 launches. So two checks fall between any hang and the launch that
/// blocks, and the second finds that the mark of the first has not been reached.
const MOST_PIECES_PER_CHECK: u32 = 400;
/// After so many, a mark that is due anyway serves for the check, which saves placing another.
const FEWEST_PIECES_PER_CHECK: u32 = 200;

impl Stream {
    /// Whether a mark and a check are to come before the next piece of work.
    #[inline(always)]
    pub(super) fn is_check_due(&self) -> bool {
        self.unchecked_pieces.load(Relaxed) >= MOST_PIECES_PER_CHECK
    }

    /// Whether a check is to come with a mark that is placed now for another reason.
    #[inline]
    pub(super) fn is_check_near(&self) -> bool {
        self.unchecked_pieces.load(Relaxed) >= FEWEST_PIECES_PER_CHECK
    }

    #[inline(always)]
    pub(super) fn count_unchecked(&self) {
        let count = self.unchecked_pieces.load(Relaxed);
        self.unchecked_pieces.store(count + 1, Relaxed);
    }
}

impl Watch {
    /// Reads the stream's marks if the device has not come as far as the last check.
    #[cold]
    pub(super) fn check_backlog(&self, stream: &Stream) -> Option<()> {
        stream.unchecked_pieces.store(0, Relaxed);
        let context = stream.context.get()?;

        let check = |functions: &Functions| {
            let mark = stream
                .track
                .latest_mark_followed_by(FEWEST_PIECES_PER_CHECK)?;

            // SAFETY: the program is using the stream, so its context is live. No mark is read or
            // used again by another thread while this one asks.
            functions.beside_captures(|| unsafe {
                if mark.is_pending(functions) {
                    let collect = || context.collect(functions, &stream.track);
                    driver::in_context(context.handle as Handle, collect);
                }
            });
            Some(())
        };
        self.try_ask(check)?
    }
}
