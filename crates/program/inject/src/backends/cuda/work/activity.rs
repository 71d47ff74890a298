//! Device times from CUPTI's activity records.
//!
//! The program's threads put what they know of each call in a queue. CUPTI's thread and ours decode
//! the records, and match each with its call.
//!
//! Flushes divide time into epochs. A call's records are in buffers that CUPTI got no later than
//! the epoch in which the call returned. So once those are back, the call can be forgotten.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use foldhash::HashMap;
use kernscope_core::Flush;
use kernscope_core::sync::{ForkSafe, OnceLock, Rank};
use kernscope_format::{Cause, now_ns};

use super::buffers::Buffers;
use super::decode::Decoder;
use super::held::{BUFFER_WORDS, Earlier, Flushes, HeldBuffer, RecordFormat};
use super::launches::{Inbox, Message, Subject};
use super::records::RecordLengths;
use super::source::{Launch, NodeEvent, Work, WorkSource};
use crate::backends::cuda::devices::Devices;
use crate::backends::cuda::driver::Handle;
use crate::backends::cuda::library::{self, Cupti};

/// A periodic look into a buffer stops after this many empty words: about 1,200 kernels.
const PERIODIC_GAP_WORDS: usize = 1 << 15;
/// With this flag CUPTI returns every buffer, and gives up on the work that has not ended.
const FLUSH_FORCED: u32 = 1;

pub(in crate::backends::cuda) struct Activity {
    devices: &'static Devices,
    is_timing: AtomicBool,
    /// Whether CUPTI gives one record for a graph's launch, and none for its nodes.
    has_whole_graphs: AtomicBool,
    inbox: Inbox,
    /// The id of the last call whose work nobody wanted.
    last_ignored_id: AtomicU32,
    epoch: AtomicU64,
    /// How often CUPTI has been asked to flush.
    flushes_begun: AtomicU64,
    buffers: Buffers,
    /// While this is locked, no buffer is recycled. It is never held while CUPTI is flushed.
    reader: ForkSafe<Reader>,
    lengths: OnceLock<RecordLengths>,
}

#[derive(Default)]
struct Reader {
    decoder: Decoder,
    /// What has been seen of each buffer that CUPTI holds, by its address.
    held: HashMap<usize, HeldBuffer>,
}

impl Activity {
    pub(in crate::backends::cuda) const fn new(devices: &'static Devices) -> Self {
        Self {
            devices,
            is_timing: AtomicBool::new(false),
            has_whole_graphs: AtomicBool::new(false),
            inbox: Inbox::new(),
            last_ignored_id: AtomicU32::new(0),
            epoch: AtomicU64::new(0),
            flushes_begun: AtomicU64::new(0),
            buffers: Buffers::new(),
            reader: ForkSafe::new(Rank::CudaDecoder, Reader::default),
            lengths: OnceLock::new(),
        }
    }

    /// Opens or closes a window, which is a stretch of time whose launches are wanted.
    pub(in crate::backends::cuda) fn set_timing(&self, is_timing: bool) {
        if is_timing == self.is_timing() {
            return;
        }

        let time_ns = now_ns();
        self.send(if is_timing {
            let last_ignored_id = self.last_ignored_id.load(Relaxed);
            Message::WindowOpened {
                time_ns,
                last_ignored_id,
            }
        } else {
            Message::WindowClosed { time_ns }
        });
        self.is_timing.store(is_timing, Relaxed);
    }

    /// CUPTI times graphs as wholes from now on.
    pub(in crate::backends::cuda) fn expect_whole_graphs(&self) {
        self.has_whole_graphs.store(true, Relaxed);
    }

    pub(in crate::backends::cuda) fn has_whole_graphs(&self) -> bool {
        self.has_whole_graphs.load(Relaxed)
    }

    /// The records of the stream with this id of CUPTI's are to name another queue.
    pub(in crate::backends::cuda) fn rename_queue(&self, stream: u32, queue: u64) {
        self.send(Message::QueueRenamed { stream, queue });
    }

    /// Whether any call's records have yet to come.
    pub(in crate::backends::cuda) fn awaits_records(&self) -> bool {
        self.reader.lock().decoder.launches.has_calls()
    }

    /// How many kernels that nobody wanted have been timed since CUPTI was put in.
    pub(in crate::backends::cuda) fn unwanted_kernels(&self) -> u64 {
        self.reader.lock().decoder.unwanted_kernels
    }

    /// CUPTI has been taken out, and its ids and addresses mean nothing any more.
    pub(in crate::backends::cuda) fn forget_session(&self) {
        self.buffers.forget_loans();
        self.last_ignored_id.store(0, Relaxed);

        let mut reader = self.reader.lock();
        reader.held.clear();
        reader.decoder.launches.receive(&self.inbox);
        reader.decoder.forget_session();
    }

    pub(in crate::backends::cuda) fn lend_buffer(&self) -> Option<NonNull<[u8]>> {
        self.buffers.lend(|| self.epoch.load(SeqCst))
    }

    /// Decodes a buffer that CUPTI returns.
    ///
    /// # Safety
    /// CUPTI must be done with the buffer, and have filled `valid_bytes` of it with records.
    pub(in crate::backends::cuda) unsafe fn take_back(
        &self,
        context: Handle,
        stream: u32,
        buffer: *mut u8,
        valid_bytes: usize,
    ) {
        let address = buffer as usize;
        // Another client of CUPTI may have supplied the buffer.
        let Some(cupti) = library::loaded().filter(|_| self.buffers.is_lent(address)) else {
            return;
        };
        let lengths = self.lengths(cupti);

        let mut reader = self.reader.lock();
        let held = reader.held.remove(&address).unwrap_or_default();
        let mut spoilt = 0;

        let mut record = std::ptr::null_mut();
        // SAFETY: CUPTI steps through its own records, each of which is whole, aligned to a word,
        // and as long as its kind was measured to be.
        unsafe {
            while valid_bytes > 0 && (cupti.next_record)(buffer, valid_bytes, &mut record) == 0 {
                let words = || {
                    let length = lengths.length(*record.cast()).unwrap_or(0);
                    std::slice::from_raw_parts(record.cast(), length)
                };

                match held.earlier(record as usize - address, words) {
                    Earlier::NotTaken => reader.decoder.decode(record, self.devices, &self.inbox),
                    Earlier::Taken => {}
                    Earlier::TakenTooEarly => spoilt += 1,
                }
            }
        }
        reader.decoder.end_batch();

        if spoilt > 0 {
            kernscope_core::lose(None, Cause::INTERNAL, spoilt);
        }
        let dropped = cupti.dropped_records(context, stream);
        if dropped > 0 {
            kernscope_core::lose(None, Cause::VENDOR, dropped as u64);
        }

        // SAFETY: the buffer is lent, CUPTI is done with it, and the reader's lock keeps us out.
        unsafe { self.buffers.recycle(address, valid_bytes) };
    }

    #[inline(always)]
    fn send(&self, message: Message) {
        if let Err(refused) = self.inbox.push(message) {
            self.send_to_full_inbox(refused);
        }
    }

    #[cold]
    #[inline(never)]
    fn send_to_full_inbox(&self, mut message: Message) {
        loop {
            self.reader.lock().decoder.launches.receive(&self.inbox);
            match self.inbox.push(message) {
                Ok(()) => return,
                Err(refused) => message = refused,
            }
        }
    }

    fn send_end(&self, subject: Subject) {
        let epoch = self.epoch.load(SeqCst);
        self.send(Message::Ended { subject, epoch });
    }

    fn lengths(&self, cupti: &Cupti) -> &RecordLengths {
        self.lengths.get_or_init(|| RecordLengths::of(cupti))
    }

    /// Flushes CUPTI, and then looks into the buffers from before `epoch` that it has kept.
    /// Returns whether there were none.
    fn flush_and_look(&self, cupti: &Cupti, why: Flush, epoch: u64) -> bool {
        let flushes = Flushes {
            ended: self.flushes_begun.fetch_add(1, SeqCst) + 1,
            begun: &|| self.flushes_begun.load(SeqCst),
        };
        let flags = if why == Flush::Final { FLUSH_FORCED } else { 0 };
        // SAFETY: the function takes no pointer, and no lock that `take_back` needs is held.
        unsafe { (cupti.flush)(flags) };

        let max_gap = match why {
            Flush::Requested => BUFFER_WORDS,
            Flush::Periodic | Flush::Final => PERIODIC_GAP_WORDS,
        };
        let lengths = self.lengths(cupti);

        let Reader { decoder, held } = &mut *self.reader.lock();
        let kept = self.buffers.lent_before(epoch);
        for &address in &kept {
            // SAFETY: a lent buffer stays mapped while the reader is locked. CUPTI may be writing
            // to it, so its words are only ever read atomically.
            let buffer = unsafe { std::slice::from_raw_parts(address as *const _, BUFFER_WORDS) };

            let held = held.entry(address).or_default();
            held.look(buffer, max_gap, &flushes, lengths, |record| {
                // SAFETY: this is a copy of a whole record that CUPTI has finished.
                unsafe { decoder.decode(record.as_ptr().cast(), self.devices, &self.inbox) };
            });
        }
        decoder.end_batch();

        kept.is_empty()
    }
}

impl WorkSource for Activity {
    #[inline]
    fn is_timing(&self) -> bool {
        self.is_timing.load(Relaxed)
    }

    #[inline]
    fn kernel_records(&self, work: Work) -> u32 {
        match work {
            Work::Kernel => 1,
            Work::Graph { .. } if self.has_whole_graphs() => 1,
            Work::Graph { kernels } => kernels,
            Work::CopyOrFill | Work::None => 0,
        }
    }

    #[inline(always)]
    fn call_entered(&self, id: u32, launch: Launch) {
        self.send(Message::Entered { id, launch });
    }

    fn call_returned(&self, id: u32) {
        self.send_end(Subject::Call(id));
    }

    #[inline]
    fn call_ignored(&self, id: u32) {
        self.last_ignored_id.store(id, Relaxed);
    }

    fn graph_changed(&self, event: NodeEvent) {
        match event {
            NodeEvent::Built { node, by_call } => self.send(Message::NodeBuilt { node, by_call }),
            NodeEvent::Cloned { node, original } => {
                self.send(Message::NodeCloned { node, original });
            }
            NodeEvent::Ended { node } => self.send_end(Subject::Node(node)),
        }
    }

    fn flush(&self, why: Flush) -> bool {
        let Some(cupti) = library::loaded() else {
            return true;
        };

        let mut reader = self.reader.lock();
        reader.decoder.launches.receive(&self.inbox);
        if why == Flush::Periodic && !reader.decoder.launches.is_waiting() {
            return true;
        }
        drop(reader);

        // A record in a buffer that CUPTI keeps is taken on the second look. Someone who waits for
        // it gets both looks now.
        let epoch = self.epoch.fetch_add(1, SeqCst) + 1;
        if !self.flush_and_look(cupti, why, epoch) && why == Flush::Requested {
            self.flush_and_look(cupti, why, epoch);
        }

        let launches = &mut self.reader.lock().decoder.launches;
        launches.receive(&self.inbox);
        let oldest_epoch = self.buffers.oldest_epoch(epoch);
        launches.forget_ended_before(oldest_epoch);
        if why == Flush::Final {
            *launches = Default::default();
        }

        oldest_epoch == epoch
    }

    fn unfinished(&self) -> u64 {
        let launches = &mut self.reader.lock().decoder.launches;
        launches.receive(&self.inbox);
        launches.unfinished()
    }
}
