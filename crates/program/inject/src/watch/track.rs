//! Follows one queue: decides where its marks go, and turns them into records.
//!
//! The program's threads add calls to the *open* stretch. A mark, or the sight of the drained
//! queue, closes it. The flushing thread then waits for each closed stretch in turn. No lock that
//! the program's threads take is held around a vendor's call.

use std::collections::VecDeque;
use std::mem::take;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::sync::{ForkSafe, Rank};
use kernscope_core::{rarely, recorder};
use kernscope_format::{Attrs, Call, Name, Precision, Progress, flags, now_ns};

use super::clock::{MarkClock, Sighting};
use super::sampling::{self, Piece};
use super::stretch::Stretch;

/// A stretch spans at most this much of the host's time. A mark costs a thread 4 to 9 µs.
const MAX_HOST_NS: u64 = 4_000_000;
/// A stretch is also closed once it holds this much work. A mark takes 3 µs of the device.
const MAX_DEVICE_NS: u64 = 4_000_000;
/// Beyond those marks, a queue may afford one timed piece in this time, and save up for a burst.
const AFFORDABLE_INTERVAL_NS: u64 = 500_000;
const AFFORDABLE_BURST: u64 = 256;
/// A queue that is this many stretches behind gets no more marks until it catches up.
const MAX_CLOSED: usize = 4096;
/// A mark or a wait that took longer than this was held up by the work before it.
const HELD_UP_NS: u64 = 20_000;
/// The device time from the end of a piece of work to its mark, and from a mark to the next piece.
const MARK_GAPS_NS: u64 = 3_000;
/// Marks cannot tell shorter work from none, and hardly any is shorter.
const SHORTEST_WORK_NS: u64 = 1_000;

/// What a back end is to do around a call that submits work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    /// Whether to call [`Track::mark`] before it.
    pub(crate) marks_before: bool,
    /// Whether to call [`Track::mark_timed`] after it.
    pub(crate) is_timed: bool,
}

impl Plan {
    /// What to add to the call's flags. They tell a reader which launches lie between two marks.
    #[inline]
    pub(crate) fn flags(self) -> u32 {
        let before = if self.marks_before {
            flags::MARKED_BEFORE
        } else {
            0
        };
        let after = if self.is_timed {
            flags::MARKED_AFTER
        } else {
            0
        };
        before | after
    }
}

/// What a device says of a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// It has not got there yet. The mark is asked about again.
    Pending,
    /// It got there at this time on its own clock. The mark is not used again.
    Reached(u64),
    /// It will never tell, as after a fault. The mark is not used again.
    Failed,
}

/// One queue, whose marks are `M`s.
pub(crate) struct Track<M> {
    queue: u64,
    /// From this time on the open stretch may need a mark. Until then, planning takes no lock.
    due_ns: AtomicU64,
    submitted: ForkSafe<Submitted<M>>,
    awaited: ForkSafe<Awaited<M>>,
}

/// The side of the program's threads.
struct Submitted<M> {
    open: Stretch,
    closed: Vec<Closed<M>>,
    /// How many stretches, and how many pieces in them, the flushing thread is waiting for.
    awaited_stretches: usize,
    awaited_pieces: u64,
    /// The time up to which the allowance for further marks is spent.
    spent_until_ns: u64,
}

/// The side of the flushing thread.
struct Awaited<M> {
    closed: VecDeque<Closed<M>>,
    /// When the latest recorded stretch ended.
    reached_ns: u64,
    /// How long after its placing the latest mark was reached, if nothing held it up.
    idle_lag_ns: u64,
}

struct Closed<M> {
    stretch: Stretch,
    end: End<M>,
}

/// How a stretch was closed.
enum End<M> {
    Mark {
        mark: M,
        /// The time during which it was put on the queue.
        placed_ns: Range<u64>,
        /// When the mark was last known not to have been reached.
        pending_ns: u64,
        is_timed: bool,
    },
    Drained {
        time_ns: u64,
        precision: Precision,
    },
}

impl<M> Track<M> {
    /// Starts to follow the queue with this id, which may have earlier work.
    pub(crate) fn new(queue: u64) -> Self {
        let submitted = || Submitted {
            open: Stretch::default(),
            closed: Vec::new(),
            awaited_stretches: 0,
            awaited_pieces: 0,
            spent_until_ns: 0,
        };
        let awaited = || Awaited {
            closed: VecDeque::new(),
            reached_ns: 0,
            idle_lag_ns: 0,
        };

        let track = Self {
            queue,
            due_ns: AtomicU64::new(0),
            submitted: ForkSafe::new(Rank::WatchSubmitted, submitted),
            awaited: ForkSafe::new(Rank::WatchAwaited, awaited),
        };
        track.blocked(now_ns());
        track
    }

    #[inline]
    pub(crate) fn queue(&self) -> u64 {
        self.queue
    }

    /// A call that was entered at `now_ns` is about to submit a piece of work.
    #[inline]
    pub(crate) fn plan(&self, piece: Piece, now_ns: u64) -> Plan {
        let is_drawn = piece.is_drawn();
        if !is_drawn && now_ns < self.due_ns.load(Relaxed) {
            return Plan::default();
        }
        self.plan_marks(is_drawn.then_some(piece), now_ns)
    }

    /// Whether the plan for a launch at `now_ns` would be empty. A back end may then call
    /// [`skip_plan`](Self::skip_plan) instead.
    #[inline(always)]
    pub(crate) fn needs_no_plan(&self, kernel: Name, now_ns: u64) -> bool {
        now_ns < self.due_ns.load(Relaxed) && !sampling::is_next_drawn(kernel)
    }

    /// Counts a launch that needs no plan.
    #[inline(always)]
    pub(crate) fn skip_plan(&self, kernel: Name) {
        sampling::count_launch(kernel);
    }

    #[cold]
    #[inline(never)]
    fn plan_marks(&self, drawn: Option<Piece>, now_ns: u64) -> Plan {
        let mut submitted = self.submitted.lock();
        let open = submitted.open;
        // If no mark comes of this plan, the next try waits.
        self.due_ns.store(now_ns + MAX_HOST_NS, Relaxed);
        if submitted.is_full() {
            return Plan::default();
        }

        let is_timed = drawn.is_some() && submitted.afford(now_ns);
        if let Some(piece) = drawn.filter(|_| is_timed) {
            piece.draw_next(now_ns);
        }
        if open.is_empty() {
            return Plan {
                marks_before: false,
                is_timed,
            };
        }

        let due_ns = open.first_ns + MAX_HOST_NS;
        let marks_before = is_timed
            || now_ns >= due_ns
            || open.expected_ns >= MAX_DEVICE_NS
            || open.is_blocked && submitted.afford(now_ns);
        if !marks_before {
            self.due_ns.store(due_ns, Relaxed);
        }

        Plan {
            marks_before,
            is_timed,
        }
    }

    /// A call has submitted a piece of work, and has returned.
    #[inline(always)]
    pub(crate) fn submitted(&self, piece: Piece, call: &Call) {
        let open = &mut self.submitted.lock().open;
        if open.is_empty() {
            rarely();
            self.due_ns.store(call.start_ns + MAX_HOST_NS, Relaxed);
        }

        open.absorb(&Stretch::of_call(call, piece.expected_ns()));
        if open.expected_ns >= MAX_DEVICE_NS {
            rarely();
            self.due_ns.store(0, Relaxed);
        }
    }

    /// From this time the queue may be held up by something that is not followed here: a wait for
    /// another queue, or work that was submitted during a pause.
    pub(crate) fn blocked(&self, time_ns: u64) {
        let open = &mut self.submitted.lock().open;
        open.absorb(&Stretch::of_blockage(time_ns));
        self.due_ns.store(0, Relaxed);
    }

    /// Closes the open stretch with the mark that `place` puts on the queue, if it can.
    pub(crate) fn mark(&self, place: impl FnOnce() -> Option<M>) {
        self.close(false, place);
    }

    /// As [`mark`](Self::mark), right after a piece that is to be timed.
    pub(crate) fn mark_timed(&self, place: impl FnOnce() -> Option<M>) {
        self.close(true, place);
    }

    fn close(&self, is_timed: bool, place: impl FnOnce() -> Option<M>) {
        // The stretch is taken first, so that it has only calls whose work is ahead of the mark.
        let mut submitted = self.submitted.lock();
        if submitted.open.is_empty() || submitted.is_full() {
            return;
        }
        let stretch = take(&mut submitted.open);
        drop(submitted);

        let began_ns = now_ns();
        let mark = place();
        let placed_ns = began_ns..now_ns();

        let mut submitted = self.submitted.lock();
        let Some(mark) = mark else {
            return submitted.open.absorb(&stretch);
        };
        let end = End::Mark {
            mark,
            placed_ns,
            pending_ns: began_ns,
            is_timed,
        };
        submitted.closed.push(Closed { stretch, end });
    }

    /// During `wait_ns` the host saw the end of all that was submitted before. If the wait was
    /// `for_this_queue` alone, a long one also tells when that was.
    pub(crate) fn drained(&self, wait_ns: Range<u64>, for_this_queue: bool) {
        let mut submitted = self.submitted.lock();
        let open = submitted.open;

        // Another thread may have submitted more meanwhile.
        let is_covered = open.last.end_ns <= wait_ns.start || open.last.start_ns == wait_ns.start;
        if !is_covered || submitted.is_settled() || submitted.closed.len() >= 16 * MAX_CLOSED {
            return;
        }

        let was_held_up = wait_ns.end.saturating_sub(wait_ns.start) > HELD_UP_NS;
        let end = End::Drained {
            time_ns: wait_ns.end,
            precision: precision(for_this_queue && was_held_up, &open),
        };
        let stretch = take(&mut submitted.open);
        submitted.closed.push(Closed { stretch, end });
    }

    /// When the latest call returned, if there is work that no mark follows.
    pub(crate) fn unmarked_since(&self) -> Option<u64> {
        let open = self.submitted.lock().open;
        (open.pieces > 0).then_some(open.last.end_ns)
    }

    /// How many pieces of work have not been recorded as finished.
    pub(crate) fn unfinished(&self) -> u64 {
        let submitted = self.submitted.lock();
        let closed = submitted.closed.iter().map(|closed| &closed.stretch);
        let stretches = closed.chain([&submitted.open]);

        let pieces: u64 = stretches.map(|stretch| u64::from(stretch.pieces)).sum();
        pieces + submitted.awaited_pieces
    }

    /// The latest unread mark that has at least so many pieces of work behind it. The open stretch
    /// does not count.
    pub(crate) fn latest_mark_followed_by(&self, pieces: u32) -> Option<M>
    where
        M: Copy,
    {
        let awaited = self.awaited.lock();
        let submitted = self.submitted.lock();
        let mut later_pieces = 0;

        for closed in awaited.closed.iter().chain(&submitted.closed).rev() {
            match closed.end {
                End::Mark { mark, .. } if later_pieces >= pieces => return Some(mark),
                End::Mark { .. } => later_pieces += closed.stretch.pieces,
                End::Drained { .. } => break,
            }
        }
        None
    }

    /// Since when the queue has had work, and has not been seen to get any further.
    pub(crate) fn stuck_since(&self) -> Option<u64> {
        let awaited = self.awaited.lock();
        let submitted = self.submitted.lock();

        let closed = awaited.closed.iter().chain(&submitted.closed);
        let mut stretches = closed
            .map(|closed| &closed.stretch)
            .chain([&submitted.open]);
        let oldest = stretches.find(|stretch| stretch.pieces > 0)?;
        Some(oldest.last.start_ns.max(awaited.reached_ns))
    }

    /// Whether there is nothing for [`collect`](Self::collect) to wait for, now or later.
    pub(crate) fn is_settled(&self) -> bool {
        self.submitted.lock().is_settled()
    }

    /// Records the stretches that have ended. `read` asks the device about a mark.
    pub(crate) fn collect(
        &self,
        device: u32,
        clock: &mut MarkClock,
        read: impl FnMut(&M) -> Reading,
    ) {
        let mut awaited = self.awaited.lock();
        self.submitted.lock().hand_over(&mut awaited.closed);

        let mut unproven = Stretch::default();
        let ended = awaited.take_ended(read, &mut unproven);
        clock.adjust(ended.iter().filter_map(|ended| ended.sighting), now_ns());

        for ended in ended {
            let progress = Progress {
                queue: self.queue,
                device,
                ..awaited.advance(&ended, clock)
            };

            if progress.precision == Precision::TIMED && progress.name != Name::NONE {
                sampling::learn(progress.name, progress.span_ns);
            }
            if sampling::is_of_this_recording(progress.start_ns) {
                recorder::write(&progress, Attrs::NONE);
            }
        }

        let mut submitted = self.submitted.lock();
        submitted.open.absorb(&unproven);
        submitted.hand_over(&mut awaited.closed);
    }
}

impl<M> Submitted<M> {
    fn is_full(&self) -> bool {
        self.closed.len() + self.awaited_stretches >= MAX_CLOSED
    }

    fn is_settled(&self) -> bool {
        self.open.pieces == 0 && self.closed.is_empty() && self.awaited_stretches == 0
    }

    /// Spends the allowance for one timed piece, if there is any.
    fn afford(&mut self, now_ns: u64) -> bool {
        if self.spent_until_ns > now_ns {
            return false;
        }

        let saved_from_ns = now_ns.saturating_sub(AFFORDABLE_BURST * AFFORDABLE_INTERVAL_NS);
        self.spent_until_ns = self.spent_until_ns.max(saved_from_ns) + AFFORDABLE_INTERVAL_NS;
        true
    }

    /// Moves the closed stretches to the flushing thread's list, and notes what that then holds.
    fn hand_over(&mut self, awaited: &mut VecDeque<Closed<M>>) {
        awaited.extend(self.closed.drain(..));

        let pieces = awaited.iter().map(|closed| closed.stretch.pieces);
        self.awaited_pieces = pieces.map(u64::from).sum();
        self.awaited_stretches = awaited.len();
    }
}

/// A stretch whose work is known to have ended.
struct Ended<M> {
    closed: Closed<M>,
    sighting: Option<Sighting>,
}

impl<M> Awaited<M> {
    /// Takes the stretches up to the first whose mark is pending. One whose mark has failed joins
    /// the next, or is left in `unproven`.
    fn take_ended(
        &mut self,
        mut read: impl FnMut(&M) -> Reading,
        unproven: &mut Stretch,
    ) -> Vec<Ended<M>> {
        let mut ended = Vec::new();

        while let Some(mut closed) = self.closed.pop_front() {
            closed.stretch.absorb(&take(unproven));
            let mut sighting = None;

            if let End::Mark {
                mark, pending_ns, ..
            } = &mut closed.end
            {
                let asked_ns = now_ns();
                match read(mark) {
                    Reading::Pending => {
                        *pending_ns = asked_ns;
                        self.closed.push_front(closed);
                        break;
                    }
                    Reading::Failed => {
                        *unproven = closed.stretch;
                        continue;
                    }
                    Reading::Reached(device_ns) => {
                        sighting = Some(Sighting {
                            device_ns,
                            after_ns: *pending_ns,
                        });
                    }
                }
            }

            if !closed.stretch.is_empty() {
                ended.push(Ended { closed, sighting });
            }
        }
        ended
    }

    /// Moves past a stretch, and gives its record but for the queue and the device.
    fn advance(&mut self, ended: &Ended<M>, clock: &MarkClock) -> Progress {
        let stretch = &ended.closed.stretch;
        let mut idle_lag_ns = 0;

        let (end_ns, precision) = match &ended.closed.end {
            End::Drained { time_ns, precision } => (*time_ns, *precision),
            End::Mark {
                placed_ns,
                is_timed,
                ..
            } => {
                let marked_ns = ended
                    .sighting
                    .map_or(0, |mark| clock.to_host(mark.device_ns));
                let was_held_up = marked_ns > placed_ns.end + HELD_UP_NS;
                if !was_held_up {
                    idle_lag_ns = marked_ns.saturating_sub(placed_ns.start).min(HELD_UP_NS);
                }

                // A thread that lost its core may have placed the mark long after the work ended.
                let is_prompt = was_held_up || placed_ns.end < stretch.last.end_ns + HELD_UP_NS;
                if *is_timed && is_prompt && stretch.pieces == 1 && !stretch.is_blocked {
                    (marked_ns, Precision::TIMED)
                } else {
                    (marked_ns, precision(was_held_up, stretch))
                }
            }
        };
        let end_ns = end_ns.max(self.reached_ns).max(stretch.last.start_ns);

        let mut progress = Progress {
            start_ns: stretch.last.start_ns,
            end_ns,
            correlation_id: stretch.last.correlation_id,
            span_ns: end_ns - self.reached_ns.max(stretch.first_ns),
            launches: stretch.launches,
            precision,
            ..Progress::default()
        };
        if precision == Precision::TIMED {
            let ready_ns = stretch.last.ready_ns + self.idle_lag_ns;
            let began_ns = ready_ns.max(self.reached_ns + MARK_GAPS_NS);
            progress.span_ns = end_ns.saturating_sub(began_ns).max(SHORTEST_WORK_NS);
            progress.name = stretch.last.subject;
        }

        self.reached_ns = end_ns;
        self.idle_lag_ns = idle_lag_ns;
        progress
    }
}

/// How well the end of a stretch is known, if whatever closed it `was_held_up`.
fn precision(was_held_up: bool, stretch: &Stretch) -> Precision {
    if was_held_up && !stretch.is_blocked {
        Precision::EXACT
    } else {
        Precision::BOUND
    }
}

#[cfg(test)]
mod tests {
    use super::{
        AFFORDABLE_BURST, Call, MAX_HOST_NS, MarkClock, Piece, Plan, Reading, Track, now_ns,
    };

    /// A track of a queue that is known to be idle, and the time.
    fn idle_track() -> (Track<u32>, u64) {
        let track = Track::new(1);
        track.mark(|| Some(0));
        track.collect(0, &mut MarkClock::default(), |_| Reading::Reached(0));
        (track, now_ns())
    }

    /// Submits a piece as a back end does, and gives the plan.
    fn submit(track: &Track<u32>, piece: Piece, time_ns: u64) -> Plan {
        let plan = track.plan(piece, time_ns);
        if plan.marks_before {
            track.mark(|| Some(1));
        }

        let call = Call {
            start_ns: time_ns,
            end_ns: time_ns + 1,
            ..Call::default()
        };
        track.submitted(piece, &call);
        if plan.is_timed {
            track.mark_timed(|| Some(2));
        }
        plan
    }

    #[test]
    fn marks_follow_the_time_and_not_the_number_of_launches() {
        let (track, began_ns) = idle_track();
        let times = (0..1000).map(|index| began_ns + index * MAX_HOST_NS / 100);

        let plans = times.map(|time_ns| submit(&track, Piece::Small, time_ns));

        assert_eq!(plans.filter(|plan| plan.marks_before).count(), 9);
    }

    #[test]
    fn a_flood_of_graphs_is_timed_only_as_far_as_it_is_affordable() {
        let (track, began_ns) = idle_track();

        let plans = (0..5000).map(|index| submit(&track, Piece::Large, began_ns + index));
        let timed: Vec<_> = plans.filter(|plan| plan.is_timed).collect();

        assert_eq!(timed.len() as u64, AFFORDABLE_BURST + 1);
        assert!(timed.iter().all(|plan| !plan.marks_before));
    }

    #[test]
    fn work_is_unfinished_until_a_mark_or_a_wait_proves_its_end() {
        let (track, began_ns) = idle_track();
        let unfinished_after = |reading| {
            track.collect(0, &mut MarkClock::default(), |_| reading);
            track.unfinished()
        };

        submit(&track, Piece::Large, began_ns);
        submit(&track, Piece::Small, began_ns + 10);
        assert_eq!(unfinished_after(Reading::Pending), 2);
        assert_eq!(unfinished_after(Reading::Failed), 2);

        // This wait began before the last call, as another thread's may.
        track.drained(began_ns + 5..began_ns + 20, true);
        assert_eq!(unfinished_after(Reading::Failed), 2);

        track.drained(began_ns + 20..began_ns + 30, true);
        assert_eq!(unfinished_after(Reading::Failed), 0);
        assert!(track.is_settled());
    }
}
