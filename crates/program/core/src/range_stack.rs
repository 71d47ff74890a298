//! The ranges that are open on one thread.

use kernscope_format::{AttrsBuf, Domain, Marker, MarkerKind, Name};

use crate::rarely;
use crate::tools::ToolRange;

/// A set of ranges that nest among themselves: an interface, and a group within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    /// The interface.
    pub domain: Domain,
    /// The group.
    pub group: Name,
}

/// A range that has begun and not ended.
#[derive(Default)]
pub(crate) struct OpenRange {
    pub(crate) marker: Marker,
    pub(crate) attrs: AttrsBuf,
    /// Whether the recording ran when it began.
    pub(crate) is_recorded: bool,
    /// Whether the schedule pauses the recording when it ends.
    pub(crate) stops_recording: bool,
    /// Whether its owner holds a ticket for it. Only the ticket ends such a range, never a pop.
    pub(crate) is_ticketed: bool,
    pub(crate) tools: Option<Box<dyn ToolRange>>,
}

/// A thread's open ranges, the outermost first.
#[derive(Default)]
pub(crate) struct RangeStack {
    /// The first `depth` are open. The rest keep their memory for reuse.
    slots: Vec<OpenRange>,
    depth: usize,
    /// The id of the innermost operator, or zero.
    operator: u64,
    /// How many ticketed ranges had been ended away from their thread when this one last looked.
    pub(crate) foreign_ends_seen: u64,
}

impl RangeStack {
    /// The id of the innermost operator, or zero.
    #[inline]
    pub(crate) fn operator(&self) -> u64 {
        self.operator
    }

    #[inline]
    pub(crate) fn open(&self) -> &[OpenRange] {
        &self.slots[..self.depth]
    }

    #[inline]
    pub(crate) fn open_mut(&mut self) -> &mut [OpenRange] {
        &mut self.slots[..self.depth]
    }

    /// The places of the ranges that a pop in `scope` can end.
    #[inline]
    pub(crate) fn places_in(&self, scope: Scope) -> impl DoubleEndedIterator<Item = usize> {
        self.open()
            .iter()
            .enumerate()
            .filter(move |(_, range)| {
                range.marker.domain == scope.domain
                    && range.marker.group == scope.group
                    && !range.is_ticketed
            })
            .map(|(place, _)| place)
    }

    /// Opens a range, whose slot `fill` must overwrite.
    #[inline(always)]
    pub(crate) fn push(&mut self, fill: impl FnOnce(&mut OpenRange)) -> &OpenRange {
        if self.slots.len() == self.depth {
            rarely();
            self.slots.push(OpenRange::default());
        }

        let range = &mut self.slots[self.depth];
        fill(range);
        if range.marker.kind == MarkerKind::OPERATOR {
            self.operator = range.marker.id;
        }

        self.depth += 1;
        range
    }

    /// Closes the range at `place`. Ranges inside it stay open.
    #[inline(always)]
    pub(crate) fn remove(&mut self, place: usize) {
        let was_operator = self.slots[place].marker.kind == MarkerKind::OPERATOR;
        if place + 1 < self.depth {
            rarely();
            self.slots[place..self.depth].rotate_left(1);
        }
        self.depth -= 1;

        if was_operator {
            let mut markers = self.open().iter().map(|range| &range.marker);
            let innermost = markers.rfind(|marker| marker.kind == MarkerKind::OPERATOR);
            self.operator = innermost.map_or(0, |marker| marker.id);
        }
    }

    /// Takes out the ticketed ranges whose id `is_chosen`.
    pub(crate) fn take_ticketed(
        &mut self,
        mut is_chosen: impl FnMut(u64) -> bool,
    ) -> Vec<OpenRange> {
        let is_taken = |range: &mut OpenRange| range.is_ticketed && is_chosen(range.marker.id);
        let taken: Vec<OpenRange> = self.slots.extract_if(..self.depth, is_taken).collect();
        self.depth -= taken.len();
        taken
    }
}
