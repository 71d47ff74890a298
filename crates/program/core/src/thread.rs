//! What each thread keeps for itself, so that the usual path takes no lock.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_format::spool::{ChunkWriter, MAX_ATTRS_BYTES};
use kernscope_format::{Attrs, AttrsBuf, Cause, Kind, Loss, Record, Thread, now_ns};

use crate::call_stack::Frame;
use crate::os::{self, RaisedFlag, ThreadKey};
use crate::range_stack::RangeStack;
use crate::{rarely, registry, require, status};

/// How many ids a thread takes from the shared counter at once.
const ID_BATCH: u64 = 1024;

/// The end of the latest batch of ids.
static IDS_TAKEN: AtomicU64 = AtomicU64::new(0);

static KEY: ThreadKey = ThreadKey::new(destroy);

thread_local! {
    static SLOT: Slot = const {
        Slot {
            state: Cell::new(std::ptr::null_mut()),
            is_borrowed: Cell::new(false),
            is_quiet: Cell::new(false),
        }
    };
}

/// It has no destructor, so it stays usable while exit handlers run. [`KEY`] frees the state.
struct Slot {
    state: Cell<*mut ThreadState>,
    is_borrowed: Cell<bool>,
    is_quiet: Cell<bool>,
}

pub(crate) struct ThreadState {
    pub(crate) output: Output,
    pub(crate) calls: Vec<Frame>,
    pub(crate) ranges: RangeStack,
    /// Scratch space for the record being made.
    pub(crate) attrs: AttrsBuf,
    last_id: u64,
}

/// A thread's way into the spool.
pub(crate) struct Output {
    pub(crate) tid: u32,
    /// The [`status::generation`] that the writer belongs to.
    generation: u32,
    writer: Option<ChunkWriter>,
}

/// Runs `action` on this thread's state. It must not call a vendor or a tool. Gives nothing if the
/// state is in use, which takes a signal handler that makes traced calls.
#[inline(always)]
pub(crate) fn with<T>(action: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
    ThisThread::get().with(action)
}

/// As [`with`], but gives nothing inside [`quietly`].
#[inline(always)]
pub(crate) fn with_unless_quiet<T>(action: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
    ThisThread::get().with_unless_quiet(action)
}

/// The way to this thread's state. Finding it is a call of the loader's `__tls_get_addr`, which
/// whoever keeps this makes only once. It cannot leave its thread.
#[derive(Clone, Copy)]
pub(crate) struct ThisThread(&'static Slot);

impl ThisThread {
    /// The reference is taken out of `SLOT.with`, since the compiler would keep an action that runs
    /// in there as a function of its own.
    #[inline(always)]
    pub(crate) fn get() -> Self {
        // SAFETY: the slot has no destructor, and a reference to it cannot leave this thread.
        Self(unsafe { &*SLOT.with(std::ptr::from_ref) })
    }

    #[inline(always)]
    pub(crate) fn with<T>(self, action: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
        self.0.borrow(action)
    }

    #[inline(always)]
    pub(crate) fn with_unless_quiet<T>(
        self,
        action: impl FnOnce(&mut ThreadState) -> T,
    ) -> Option<T> {
        require!(!self.0.is_quiet.get());
        self.with(action)
    }
}

/// Runs `action` without tracing the calls that it makes.
#[inline]
pub fn quietly<T>(action: impl FnOnce() -> T) -> T {
    SLOT.with(|slot| {
        let _quiet = RaisedFlag::new(&slot.is_quiet);
        action()
    })
}

/// Whether this thread is inside [`quietly`], as it is while a tool runs.
pub(crate) fn is_quiet() -> bool {
    SLOT.with(|slot| slot.is_quiet.get())
}

/// The calling thread's id, without a system call.
#[inline]
pub fn thread_id() -> u32 {
    with(|thread| thread.output.tid).unwrap_or(0)
}

/// Appends a record to the spool, paused or not, and to no other consumer.
#[inline]
pub fn write<R: Record>(record: &R, attrs: Attrs) {
    with(|thread| thread.output.write(record, attrs));
}

/// Writes a record if that takes no lock or allocation. It is sound in a signal handler, and does
/// nothing in the child of a `vfork`, whose state is its parent's.
pub(crate) fn write_if_ready<R: Record>(record: &R) {
    with_existing(|thread| {
        if thread.output.tid == os::system_thread_id()
            && let Some(writer) = &mut thread.output.writer
        {
            writer.try_append(record, Attrs::NONE);
        }
    });
}

/// In a forked child: keeps the open calls and ranges, which are the child's too, and lets go of
/// the parent's spool without touching it.
pub(crate) fn forked() {
    with_existing(|thread| {
        std::mem::forget(thread.output.writer.take());
        thread.output.tid = os::system_thread_id();
    });
}

/// As [`with`], but does nothing if the thread has no state yet.
fn with_existing(action: impl FnOnce(&mut ThreadState)) {
    if !SLOT.with(|slot| slot.state.get().is_null()) {
        with(action);
    }
}

/// # Safety
/// `state` must be the calling thread's state, and the thread must be ending.
unsafe extern "C" fn destroy(state: *mut c_void) {
    SLOT.with(|slot| slot.state.set(std::ptr::null_mut()));
    // SAFETY: `Slot::create` made the box, and the slot no longer refers to it.
    drop(unsafe { Box::from_raw(state.cast::<ThreadState>()) });
}

impl Slot {
    #[inline(always)]
    fn borrow<T>(&self, action: impl FnOnce(&mut ThreadState) -> T) -> Option<T> {
        require!(!self.is_borrowed.get());
        let _borrowed = RaisedFlag::new(&self.is_borrowed);

        if self.state.get().is_null() {
            self.create();
        }
        // SAFETY: the state is this thread's alone, and the flag rules out a second reference.
        Some(action(unsafe { &mut *self.state.get() }))
    }

    #[cold]
    fn create(&self) {
        let state = Box::into_raw(Box::new(ThreadState {
            output: Output {
                tid: os::system_thread_id(),
                generation: 0,
                writer: None,
            },
            calls: Vec::with_capacity(8),
            ranges: RangeStack::default(),
            attrs: AttrsBuf::default(),
            last_id: 0,
        }));

        self.state.set(state);
        // SAFETY: this is the calling thread's state, which is what `destroy` takes.
        unsafe { KEY.destroy_with_thread(state.cast()) };
    }
}

impl ThreadState {
    /// A new id for a call or marker. These are even, and rise on each thread. Odd ones are a back
    /// end's to give.
    #[inline]
    pub(crate) fn new_id(&mut self) -> u64 {
        if self.last_id.is_multiple_of(ID_BATCH) {
            rarely();
            self.last_id = IDS_TAKEN.fetch_add(ID_BATCH, Relaxed);
        }
        self.last_id += 1;
        2 * self.last_id
    }
}

impl Output {
    #[inline(always)]
    pub(crate) fn write<R: Record>(&mut self, record: &R, mut attrs: Attrs) {
        if attrs.0.len() > MAX_ATTRS_BYTES {
            attrs = attrs.truncated(MAX_ATTRS_BYTES);
            self.count_truncated(R::KIND);
        }
        if let Some(writer) = self.writer() {
            writer.append(record, attrs);
        }
    }

    /// Writes the beginning of something whose end repeats all of it, if there is room.
    #[inline(always)]
    pub(crate) fn write_open<R: Record>(&mut self, record: &R, attrs: Attrs) {
        if let Some(writer) = self.writer() {
            writer.try_append(record, attrs);
        }
    }

    /// Counts a record whose text or attributes were shortened.
    #[cold]
    pub(crate) fn count_truncated(&mut self, kind: Kind) {
        let loss = Loss {
            start_ns: now_ns(),
            count: 1,
            kind: kind as u32,
            cause: Cause::TRUNCATED,
        };
        if let Some(writer) = self.writer() {
            writer.append(&loss, Attrs::NONE);
        }
    }

    #[inline]
    fn writer(&mut self) -> Option<&mut ChunkWriter> {
        if self.generation != status::generation() {
            self.follow_recording();
        }
        self.writer.as_mut()
    }

    /// Moves to the spool of the recording that is on now, and describes this thread to it.
    #[cold]
    fn follow_recording(&mut self) {
        os::keeping_errno(|| {
            let current = registry::current_spool();
            self.writer = current.spool.map(ChunkWriter::new);
            self.generation = current.generation;

            if self.writer.is_some() {
                let thread = Thread {
                    tid: self.tid,
                    name: registry::intern(os::thread_name()),
                };
                registry::define(&thread, Attrs::NONE);
            }
        });
    }
}
