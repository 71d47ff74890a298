//! Finds the call behind each record, and forgets a call once no more of its records can come.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use kernscope_core::recorder;
use kernscope_core::sync::{ForkSafe, Rank};
use kernscope_core::work::Origin;
use kernscope_format::Platform;

use super::source::{Launch, Work};
use super::window::Window;

/// This is more than a thread can launch between two flushes.
const INBOX_CAPACITY: usize = 1 << 15;
/// The most calls that are remembered while a long kernel keeps us from knowing that they are done.
const MAX_REMEMBERED: usize = 1 << 16;
/// Where queues are renamed, this is added to the id of any other, such as a graph's own stream.
const OTHER_QUEUES: u64 = 1_000_000;

const IDS_ARE_STUCK: &str = "CUPTI stopped numbering a thread's calls when tracing began or \
    resumed. Its kernels are matched to their launches by order, and its copies and graphs to none.";

/// What the program's threads tell the decoder.
pub(super) enum Message {
    Entered { id: u32, launch: Launch },
    Ended { subject: Subject, epoch: u64 },
    NodeBuilt { node: u64, by_call: u64 },
    NodeCloned { node: u64, original: u64 },
    QueueRenamed { stream: u32, queue: u64 },
    WindowOpened { time_ns: u64, last_ignored_id: u32 },
    WindowClosed { time_ns: u64 },
}

/// Something that records refer to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Call(u32),
    Node(u64),
}

/// The messages that the decoder has not read yet. It takes them all at once.
pub(super) struct Inbox(ForkSafe<Vec<Message>>);

impl Inbox {
    pub(super) const fn new() -> Self {
        Self(ForkSafe::new(Rank::CudaInbox, Vec::new))
    }

    /// Gives the message back if there is no room for it.
    #[inline(always)]
    pub(super) fn push(&self, message: Message) -> Result<(), Message> {
        let mut messages = self.0.lock();
        if messages.len() >= INBOX_CAPACITY {
            return Err(message);
        }
        messages.push(message);

        // The decoder's core had this memory last, and fetching it takes longer than all the rest.
        let ahead = messages.as_ptr().wrapping_add(messages.len() + 1);
        prefetch_for_writing(ahead.cast());
        prefetch_for_writing(ahead.wrapping_add(1).cast::<u8>().wrapping_sub(1));
        Ok(())
    }
}

#[inline]
fn prefetch_for_writing(_address: *const u8) {
    // SAFETY: a prefetch reads nothing and never faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// What a record says of where it came from.
#[derive(Clone, Copy)]
pub(super) struct Clue {
    /// CUPTI's number for the call.
    pub(super) id: u32,
    /// When the work began, or zero if it never did.
    pub(super) start_ns: u64,
    /// The queue, if the record is of a kernel that is no graph's node.
    pub(super) kernel_queue: Option<u64>,
}

struct KnownCall {
    launch: Launch,
    has_record: bool,
}

struct Ended {
    subject: Subject,
    epoch: u64,
}

/// The calls and graph nodes whose records may still come.
#[derive(Default)]
pub(super) struct Launches {
    calls: HashMap<u32, KnownCall>,
    /// The ids that a thread has had for several calls. CUPTI may stop giving a thread new ones if
    /// it is reconfigured while that thread is in a call.
    stuck_ids: HashSet<u32>,
    /// By id and queue, the kernel launches that have such an id, oldest first.
    stuck_launches: HashMap<(u32, u64), VecDeque<Launch>>,
    /// The call that built each graph node.
    builders: HashMap<u64, u64>,
    /// By CUPTI's id, the queues that have another in the recording.
    renamed_queues: HashMap<u32, u64>,
    /// Oldest first.
    ended: VecDeque<Ended>,
    window: Window,
    /// This is empty. It takes turns with the inbox's list, so that neither is allocated again.
    spare_messages: Vec<Message>,
}

impl Launches {
    /// Takes in what the program's threads have sent.
    pub(super) fn receive(&mut self, inbox: &Inbox) {
        let mut messages = std::mem::take(&mut self.spare_messages);
        std::mem::swap(&mut messages, &mut inbox.0.lock());

        for message in messages.drain(..) {
            self.handle(message);
        }
        self.spare_messages = messages;
    }

    #[inline]
    fn handle(&mut self, message: Message) {
        match message {
            Message::Entered { id, launch } => {
                self.window.note_call(id);
                self.add(id, launch);
            }
            Message::Ended { subject, epoch } => self.ended.push_back(Ended { subject, epoch }),
            Message::NodeBuilt { node, by_call } => {
                self.builders.insert(node, by_call);
            }
            Message::NodeCloned { node, original } => {
                self.builders.insert(node, self.built_by(original));
            }
            Message::QueueRenamed { stream, queue } => {
                self.renamed_queues.insert(stream, queue);
            }
            Message::WindowOpened {
                time_ns,
                last_ignored_id,
            } => self.window.open(time_ns, last_ignored_id),
            Message::WindowClosed { time_ns } => self.window.close(time_ns),
        }
    }

    #[inline]
    fn add(&mut self, id: u32, launch: Launch) {
        if launch.repeats_id && self.stuck_ids.insert(id) {
            kernscope_core::notice(Platform::CUDA, IDS_ARE_STUCK);
            if let Some(first) = self.calls.remove(&id) {
                self.add_stuck(id, first.launch);
            }
        }
        if self.stuck_ids.contains(&id) {
            return self.add_stuck(id, launch);
        }

        let call = KnownCall {
            launch,
            has_record: false,
        };
        if self.calls.insert(id, call).is_some() {
            // One runtime call may load a module and then launch, under one id.
            self.ended
                .pop_back_if(|ended| ended.subject == Subject::Call(id));
        }
    }

    fn add_stuck(&mut self, id: u32, launch: Launch) {
        if launch.work == Work::Kernel {
            let waiting = self.stuck_launches.entry((id, launch.queue)).or_default();
            waiting.drain(..waiting.len().saturating_sub(MAX_REMEMBERED));
            waiting.push_back(launch);
        }
    }

    /// The call behind a record, or a blank one if the work is wanted and its call is not known.
    /// Gives nothing for work that was launched while nobody listened.
    #[inline]
    pub(super) fn find(&mut self, clue: Clue, inbox: &Inbox) -> Option<Launch> {
        if !self.calls.contains_key(&clue.id) {
            self.receive(inbox);
        }
        if self.stuck_ids.contains(&clue.id) {
            return self.find_by_order(clue);
        }

        let Some(call) = self.calls.get_mut(&clue.id) else {
            let is_wanted = self.window.holds_unknown_call(clue.id, clue.start_ns);
            return is_wanted.then(|| without_call(Origin::unknown()));
        };

        if clue.kernel_queue.is_some() && call.launch.work == Work::Kernel {
            return self.calls.remove(&clue.id).map(|call| call.launch);
        }
        call.has_record = true;
        Some(call.launch.clone())
    }

    /// A queue runs its kernels in the order of their launches.
    #[cold]
    fn find_by_order(&mut self, clue: Clue) -> Option<Launch> {
        let came_first =
            |launch: &mut Launch| clue.start_ns == 0 || launch.origin.start_ns <= clue.start_ns;

        if let Some(queue) = clue.kernel_queue
            && let Some(waiting) = self.stuck_launches.get_mut(&(clue.id, queue))
            && let Some(launch) = waiting.pop_front_if(came_first)
        {
            return Some(launch);
        }

        let is_wanted = self.window.was_open_until(clue.start_ns);
        is_wanted.then(|| without_call(Origin::new(0, 0, recorder::is_attached())))
    }

    /// Our id of the call that built a graph's node, or zero.
    #[inline]
    pub(super) fn built_by(&self, node: u64) -> u64 {
        match node {
            0 => 0,
            _ => self.builders.get(&node).copied().unwrap_or(0),
        }
    }

    /// The queue that stands for a stream of CUPTI's.
    #[inline]
    pub(super) fn queue(&self, stream: u32) -> u64 {
        if self.renamed_queues.is_empty() {
            return stream.into();
        }
        let renamed = self.renamed_queues.get(&stream).copied();
        renamed.unwrap_or(OTHER_QUEUES + u64::from(stream))
    }

    /// Whether a call's records are awaited.
    pub(super) fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether a record may be on its way.
    pub(super) fn is_waiting(&self) -> bool {
        self.has_calls() || !self.ended.is_empty() || !self.stuck_ids.is_empty()
    }

    /// How many recorded calls have work that has not been seen to end.
    pub(super) fn unfinished(&self) -> u64 {
        let mut without_record = 0;
        let mut has_running_graph = false;

        for KnownCall { launch, has_record } in self.calls.values() {
            match launch.work {
                _ if !launch.origin.is_recorded() => {}
                Work::Kernel | Work::Graph { .. } | Work::CopyOrFill if !has_record => {
                    without_record += 1;
                }
                // A graph may have further records until its call is forgotten.
                Work::Graph { .. } => has_running_graph = true,
                Work::Kernel | Work::CopyOrFill | Work::None => {}
            }
        }

        let stuck = self.stuck_launches.values().flatten();
        without_record += stuck.filter(|launch| launch.origin.is_recorded()).count() as u64;

        without_record + u64::from(has_running_graph)
    }

    /// Forgets what ended before `epoch`, all of whose records have been decoded.
    pub(super) fn forget_ended_before(&mut self, epoch: u64) {
        while let Some(&Ended {
            subject,
            epoch: ended_in,
        }) = self.ended.front()
            && (ended_in < epoch || self.ended.len() > MAX_REMEMBERED)
        {
            self.ended.pop_front();
            match subject {
                Subject::Call(id) => _ = self.calls.remove(&id),
                Subject::Node(node) => _ = self.builders.remove(&node),
            }
        }

        // Launches whose kernel never gets a record would otherwise stay for ever.
        if self.calls.len() > 2 * MAX_REMEMBERED {
            self.forget_older_half();
        }
    }

    fn forget_older_half(&mut self) {
        let start_ns = |call: &KnownCall| call.launch.origin.start_ns;

        let mut starts: Vec<_> = self.calls.values().map(start_ns).collect();
        let (_, &mut median_ns, _) = starts.select_nth_unstable(self.calls.len() / 2);

        self.calls.retain(|_, call| start_ns(call) > median_ns);
    }
}

fn without_call(origin: Origin) -> Launch {
    Launch {
        origin,
        ..Launch::default()
    }
}

#[cfg(test)]
mod tests {
    use super::{Clue, Inbox, Launch, Launches, Message, Origin, Subject, Work};

    fn launch(correlation_id: u64, work: Work) -> Launch {
        Launch {
            origin: Origin::new(correlation_id, 100 * correlation_id, true),
            work,
            ..Launch::default()
        }
    }

    /// Our id of the call that a record is matched with.
    fn find(launches: &mut Launches, id: u32, queue: Option<u64>, start_ns: u64) -> Option<u64> {
        let clue = Clue {
            id,
            start_ns,
            kernel_queue: queue,
        };
        let found = launches.find(clue, &Inbox::new());
        found.map(|launch| launch.origin.correlation_id)
    }

    #[test]
    fn kernels_that_share_an_id_go_to_their_queues_launches_in_order() {
        let mut launches = Launches::default();
        for (correlation_id, queue) in [(1, 7), (2, 8), (3, 7)] {
            let mut launch = launch(correlation_id, Work::Kernel);
            launch.queue = queue;
            launch.repeats_id = correlation_id > 1;
            launches.add(5, launch);
        }

        assert_eq!(find(&mut launches, 5, Some(7), 150), Some(1));
        // This kernel began before any launch that waits.
        assert_eq!(find(&mut launches, 5, Some(7), 160), Some(0));
        assert_eq!(find(&mut launches, 5, Some(7), 350), Some(3));
        assert_eq!(find(&mut launches, 5, Some(8), 400), Some(2));

        // A copy is kept without its call if it began before the window closed.
        launches.handle(Message::WindowClosed { time_ns: 500 });
        assert_eq!(find(&mut launches, 5, None, 450), Some(0));
        assert_eq!(find(&mut launches, 5, None, 550), None);
    }

    #[test]
    fn unfinished_work_falls_with_each_call_and_lasts_until_the_graphs_are_forgotten() {
        let mut launches = Launches::default();
        let graph = Work::Graph { kernels: 2 };
        for (id, work) in (1..).zip([Work::Kernel, Work::CopyOrFill, graph, graph, Work::None]) {
            launches.add(id, launch(id.into(), work));
        }
        for id in 2..=5 {
            let subject = Subject::Call(id);
            launches.handle(Message::Ended { subject, epoch: 0 });
        }
        assert_eq!(launches.unfinished(), 4);

        for (id, queue, left) in [(1, Some(7), 3), (2, None, 2), (3, None, 2), (4, None, 1)] {
            find(&mut launches, id, queue, 900);
            assert_eq!(launches.unfinished(), left);
        }

        launches.forget_ended_before(1);
        assert_eq!(launches.unfinished(), 0);
    }
}
