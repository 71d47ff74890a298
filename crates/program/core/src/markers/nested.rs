//! Ranges that nest on one thread.

use kernscope_format::{Attrs, MarkerKind, now_ns};

use super::range::{self, NewMarker, Text};
use crate::range_stack::Scope;
use crate::thread::ThisThread;

/// Begins a range that nests on this thread. Returns how many of its scope were open before it.
#[inline]
pub fn push(scope: Scope, kind: MarkerKind, text: Text, attrs: Attrs) -> u32 {
    let this_thread = ThisThread::get();
    let open_before = count_open(this_thread, scope);
    begin(this_thread, scope, kind, text, attrs);
    open_before
}

/// As [`push`], for a caller that has no use for the count.
#[inline(always)]
pub fn push_uncounted(scope: Scope, kind: MarkerKind, text: Text, attrs: Attrs) {
    begin(ThisThread::get(), scope, kind, text, attrs);
}

/// Ends this thread's innermost range of a scope, and returns what its [`push`] did. An end with no
/// beginning is counted, and does no harm.
#[inline]
pub fn pop(scope: Scope) -> Option<u32> {
    let this_thread = ThisThread::get();
    end_nth(this_thread, scope, 0, now_ns())?;
    Some(count_open(this_thread, scope))
}

/// Ends `count` ranges of a scope at one time. The scope's `inner` innermost ranges stay open, and
/// the ones that end lie just around them.
#[inline(always)]
pub fn pop_several(scope: Scope, inner: usize, count: usize) {
    let end_ns = now_ns();
    let this_thread = ThisThread::get();

    for _ in 0..count {
        end_nth(this_thread, scope, inner, end_ns);
    }
}

#[inline(always)]
fn begin(this_thread: ThisThread, scope: Scope, kind: MarkerKind, text: Text, attrs: Attrs) {
    let new = NewMarker::new(scope, kind, text, attrs);
    let pushed = this_thread.with(
        #[inline(always)]
        |thread| _ = new.push(thread, false),
    );

    if pushed.is_some() {
        range::tell_tools_of_push(text);
    }
}

#[inline(always)]
fn end_nth(this_thread: ThisThread, scope: Scope, inner: usize, end_ns: u64) -> Option<()> {
    let ended = this_thread.with(
        #[inline(always)]
        |thread| {
            let place = thread.ranges.places_in(scope).nth_back(inner)?;
            let ended = thread.ranges.open_mut()[place].end(&mut thread.output, end_ns);
            thread.ranges.remove(place);
            Some(ended)
        },
    )?;

    let Some(ended) = ended else {
        range::count_unmatched_end();
        return None;
    };
    ended.finish();
    Some(())
}

#[inline]
fn count_open(this_thread: ThisThread, scope: Scope) -> u32 {
    let count = this_thread.with(|thread| thread.ranges.places_in(scope).count());
    count.unwrap_or(0) as u32
}
