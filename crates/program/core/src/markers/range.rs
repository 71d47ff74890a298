//! What all kinds of marker do as they begin and end.

use kernscope_format::{Attrs, Cause, Kind, Marker, MarkerKind, Name, Value, flags, now_ns};

use crate::range_stack::{OpenRange, Scope};
use crate::thread::{self, Output, ThreadState};
use crate::tools::{self, ToolRange};
use crate::{losses, rarely, registry, schedule, status};

/// Longer text is cut, and counted as such.
const MAX_TEXT_BYTES: usize = 4096;

/// What a marker is called.
#[derive(Clone, Copy, Debug)]
pub enum Text<'a> {
    /// A text that was interned.
    Name(Name),
    /// Any other. It is copied into the record, so a new one each time costs no memory.
    Bytes(&'a [u8]),
}

impl<'a> Text<'a> {
    /// Its bytes.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Name(name) => registry::text(name),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// Whether anyone may come to want a marker that is made now.
#[inline]
pub fn are_wanted() -> bool {
    status::is_attached() || tools::want_markers()
}

/// A marker that is about to begin.
pub(super) struct NewMarker<'a> {
    scope: Scope,
    kind: MarkerKind,
    text: Text<'a>,
    attrs: Attrs<'a>,
    pub(super) stops_recording: bool,
}

impl<'a> NewMarker<'a> {
    /// Shows the marker to the schedule, which may resume the recording for it.
    #[inline(always)]
    pub(super) fn new(scope: Scope, kind: MarkerKind, text: Text<'a>, attrs: Attrs<'a>) -> Self {
        Self {
            scope,
            kind,
            text,
            attrs,
            stops_recording: schedule::at_marker(kind, || text.bytes()),
        }
    }

    /// Begins it in `range`, which is not on the thread's stack.
    #[inline]
    pub(super) fn begin_in(&self, range: &mut OpenRange, thread: &mut ThreadState) {
        let marker = self.marker(thread);
        self.fill(range, marker, &mut thread.output);
    }

    /// Begins it on top of the thread's stack.
    #[inline(always)]
    pub(super) fn push<'t>(&self, thread: &'t mut ThreadState, is_ticketed: bool) -> &'t OpenRange {
        let marker = self.marker(thread);
        thread.ranges.push(
            #[inline(always)]
            |range| {
                range.is_ticketed = is_ticketed;
                self.fill(range, marker, &mut thread.output);
            },
        )
    }

    #[inline(always)]
    fn marker(&self, thread: &mut ThreadState) -> Marker {
        Marker {
            id: thread.new_id(),
            tid: thread.output.tid,
            group: self.scope.group,
            kind: self.kind,
            domain: self.scope.domain,
            depth: thread.ranges.open().len() as u32,
            ..Marker::default()
        }
    }

    #[inline(always)]
    fn fill(&self, range: &mut OpenRange, marker: Marker, output: &mut Output) {
        range.marker = marker;
        range.is_recorded = status::level().is_some();
        range.stops_recording = self.stops_recording;

        range.attrs.clear();
        match self.text {
            Text::Name(name) => range.marker.name = name,
            Text::Bytes(bytes) => {
                range.set_text(bytes);
                if bytes.len() > MAX_TEXT_BYTES && range.is_recorded {
                    output.count_truncated(Kind::Marker);
                }
            }
        }
        if !self.attrs.0.is_empty() {
            range.attrs.0.extend_from_slice(self.attrs.0);
        }

        range.marker.start_ns = now_ns();
        if range.is_recorded && self.kind != MarkerKind::MARK {
            let open = Marker {
                flags: flags::OPEN,
                ..range.marker
            };
            output.write_open(&open, range.attrs.view());
        }
    }
}

/// What is left to do for a range that has ended, once the thread's state is free again.
#[must_use = "the tools and the schedule have yet to hear of the end"]
pub(super) struct Ended {
    stops_recording: bool,
    listened: Option<Box<Listened>>,
}

struct Listened {
    tools: Box<dyn ToolRange>,
    marker: Marker,
}

impl OpenRange {
    /// A text that is not interned is the first attribute, and has no name.
    #[inline]
    pub(super) fn set_text(&mut self, bytes: &[u8]) {
        let kept = &bytes[..bytes.len().min(MAX_TEXT_BYTES)];
        self.attrs.push("", Value::Text(kept));
    }

    /// Records the range's end. A range that was open at either end of a pause is kept, since
    /// recorded work may lie in it.
    #[inline(always)]
    pub(super) fn end(&mut self, output: &mut Output, end_ns: u64) -> Ended {
        self.marker.end_ns = end_ns;
        self.marker.end_tid = output.tid;
        if self.is_recorded || status::level().is_some() {
            output.write(&self.marker, self.attrs.view());
        }

        let marker = &self.marker;
        let listened = self.tools.take().map(|tools| {
            rarely();
            Box::new(Listened {
                tools,
                marker: *marker,
            })
        });
        Ended {
            stops_recording: self.stops_recording,
            listened,
        }
    }
}

impl Ended {
    #[inline(always)]
    pub(super) fn finish(self) {
        if let Some(listened) = self.listened {
            rarely();
            listened.tools.end(&listened.marker);
        }
        if self.stops_recording {
            rarely();
            schedule::stop_after_marker();
        }
    }
}

/// Tells the tools of the range that this thread has just pushed.
#[inline]
pub(super) fn tell_tools_of_push(text: Text) {
    /// Tools run while the thread's state is free, since they may make markers themselves.
    #[cold]
    fn tell(text: Text) -> Option<()> {
        let marker = thread::with(|thread| Some(thread.ranges.open().last()?.marker))??;
        let kept = tools::get()?.begin_range(&marker, text.bytes());

        thread::with(|thread| {
            let mut ranges = thread.ranges.open_mut().iter_mut();
            ranges.rfind(|range| range.marker.id == marker.id)?.tools = kept;
            Some(())
        })?
    }

    if tools::want_markers() {
        tell(text);
    }
}

/// Counts an end that has no beginning.
#[cold]
pub(super) fn count_unmatched_end() {
    losses::lose(Some(Kind::Marker), Cause::UNMATCHED_END, 1);
}
