//! What a thread has lately learnt of the driver's handles, so that a launch need not ask again.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::rarely;
use kernscope_format::Name;

const STREAM_SLOTS: usize = 8;
const KERNEL_SLOTS: usize = 256;
/// Multiplying by this, which is 2^64 divided by the golden ratio, spreads a handle over all bits.
const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// A number that changes whenever a handle may come to mean something else.
pub(super) struct Generation(AtomicU32);

impl Generation {
    pub(super) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    #[inline]
    pub(super) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub(super) fn advance(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// A stream as a call names it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stream {
    pub(super) context: usize,
    pub(super) handle: usize,
    /// Whether the null handle means the thread's own stream.
    pub(super) is_per_thread: bool,
}

#[derive(Clone, Copy)]
struct KnownStream {
    stream: Stream,
    queue: u64,
}

#[derive(Clone, Copy)]
struct KnownKernel {
    function: u64,
    name: Name,
}

/// The names of a thread's latest kernels. A handle has one slot, and replaces whatever is there.
pub(super) struct Kernels([KnownKernel; KERNEL_SLOTS]);

impl Kernels {
    pub(super) const EMPTY: Self = Self(
        [KnownKernel {
            function: 0,
            name: Name::NONE,
        }; KERNEL_SLOTS],
    );

    /// The name of a function, which `look_up` gives if it is not known.
    #[inline(always)]
    pub(super) fn name(&mut self, function: u64, look_up: impl FnOnce() -> Name) -> Name {
        let known = &mut self.0[hash(function) % KERNEL_SLOTS];
        if known.function != function || known.name == Name::NONE {
            rarely();
            let name = look_up();
            *known = KnownKernel { function, name };
        }
        known.name
    }
}

/// One thread's cache of streams and kernels. A stream has one slot, and replaces whatever is there.
pub(super) struct Handles {
    generation: u32,
    streams: [KnownStream; STREAM_SLOTS],
    pub(super) kernels: Kernels,
}

impl Handles {
    pub(super) const EMPTY: Self = Self {
        generation: 0,
        streams: [KnownStream {
            stream: Stream {
                context: 0,
                handle: 0,
                is_per_thread: false,
            },
            queue: 0,
        }; STREAM_SLOTS],
        kernels: Kernels::EMPTY,
    };

    /// Empties the cache if it is from another generation.
    #[inline]
    pub(super) fn refresh(&mut self, generation: &Generation) {
        let generation = generation.get();
        if self.generation != generation {
            rarely();
            *self = Self::EMPTY;
            self.generation = generation;
        }
    }

    /// The queue id of a stream, which `look_up` gives if it is not known.
    #[inline]
    pub(super) fn queue(&mut self, stream: Stream, look_up: impl FnOnce() -> u64) -> u64 {
        let known = &mut self.streams[hash(stream.handle as u64) % STREAM_SLOTS];
        if known.stream != stream {
            rarely();
            let queue = look_up();
            *known = KnownStream { stream, queue };
        }
        known.queue
    }
}

/// The top byte of the product, which depends on all of the handle.
#[inline]
fn hash(handle: u64) -> usize {
    (handle.wrapping_mul(FIBONACCI_MULTIPLIER) >> (u64::BITS - u8::BITS)) as usize
}
