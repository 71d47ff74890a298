//! What a thread has learnt of the driver's handles, so that a launch need not ask again.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::Arc;

use foldhash::HashMap;
use kernscope_core::os::{RaisedFlag, ThreadKey};
use kernscope_core::require;
use kernscope_format::Name;

use super::streams::{Key, Stream, Streams};
use crate::backends::cuda::handles::Kernels;
use crate::watch::Piece;

static KEY: ThreadKey = ThreadKey::new(destroy);

thread_local! {
    /// This has no destructor, since CUDA is called from exit handlers. [`KEY`] frees the cache.
    static THREAD: Slot = const {
        Slot {
            cache: Cell::new(std::ptr::null_mut()),
            is_inside: Cell::new(false),
        }
    };
}

struct Slot {
    cache: Cell<*mut Cache>,
    /// Whether the thread is in a wrapper, where any further call is ours or the driver's.
    is_inside: Cell<bool>,
}

/// What a launch runs: a kernel or a graph.
#[derive(Clone, Copy)]
pub(super) struct Launched {
    pub(super) name: Name,
    pub(super) piece: Piece,
}

pub(super) struct Cache {
    all_streams: &'static Streams,
    generation: u32,
    /// Most launches use the stream and often the kernel of the one before.
    last_stream: Option<Arc<Stream>>,
    streams: HashMap<Key, Arc<Stream>>,
    launched: HashMap<u64, Launched>,
    /// A quicker way to those of `launched` that are plain kernels.
    kernels: Kernels,
}

/// Runs `action` with this thread's cache, or gives nothing inside another such call.
#[inline(always)]
pub(super) fn with_cache<T>(
    all_streams: &'static Streams,
    action: impl FnOnce(&mut Cache) -> T,
) -> Option<T> {
    // SAFETY: the slot has no destructor, so it lives for as long as this thread. The action runs
    // outside `with`, which the compiler would otherwise keep as a function of its own.
    let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
    require!(!thread.is_inside.get());
    let _inside = RaisedFlag::new(&thread.is_inside);

    if thread.cache.get().is_null() {
        thread.cache.set(create(all_streams));
    }
    // SAFETY: the cache is this thread's alone, and the flag rules out a second reference.
    Some(action(unsafe { &mut *thread.cache.get() }))
}

#[cold]
fn create(all_streams: &'static Streams) -> *mut Cache {
    let cache = Box::into_raw(Box::new(Cache {
        all_streams,
        generation: 0,
        last_stream: None,
        streams: HashMap::default(),
        launched: HashMap::default(),
        kernels: Kernels::EMPTY,
    }));

    // SAFETY: this is the calling thread's cache, which is what `destroy` takes.
    unsafe { KEY.destroy_with_thread(cache.cast()) };
    cache
}

/// # Safety
/// `cache` must be the calling thread's, and the thread must be ending.
unsafe extern "C" fn destroy(cache: *mut c_void) {
    THREAD.with(|thread| thread.cache.set(std::ptr::null_mut()));
    // SAFETY: `create` made the box, and the slot no longer refers to it.
    let cache = unsafe { Box::from_raw(cache.cast::<Cache>()) };

    kernscope_core::guard(|| {
        for key in cache.streams.keys().filter(|key| key.is_per_thread()) {
            cache.all_streams.retire(*key);
        }
    });
}

impl Cache {
    /// Empties the cache if it is from another generation of handles.
    #[inline]
    pub(super) fn refresh(&mut self, generation: u32) {
        if self.generation != generation {
            self.generation = generation;
            self.last_stream = None;
            self.streams.clear();
            self.launched.clear();
            self.kernels = Kernels::EMPTY;
        }
    }

    #[inline]
    pub(super) fn stream(&mut self, key: Key) -> &Stream {
        self.last_stream.take_if(|last| last.key != key);

        self.last_stream.get_or_insert_with(|| {
            let known = self.streams.entry(key);
            known.or_insert_with(|| self.all_streams.get(key)).clone()
        })
    }

    /// The stream and the kernel of a launch, if this thread has launched both before, and the
    /// kernel is no collective's.
    #[inline(always)]
    pub(super) fn recall(
        &mut self,
        generation: u32,
        key: Key,
        function: u64,
    ) -> Option<(&Stream, Name)> {
        require!(self.generation == generation);
        let look_up = || plain_kernel(&self.launched, function);
        let name = self.kernels.name(function, look_up);
        require!(name != Name::NONE);

        if self.last_stream.as_ref().is_none_or(|last| last.key != key) {
            self.recall_stream(key);
        }
        require!(let Some(stream) = self.last_stream.as_deref());
        require!(stream.context.get().is_some());
        Some((stream, name))
    }

    #[cold]
    #[inline(never)]
    fn recall_stream(&mut self, key: Key) {
        self.last_stream = self.streams.get(&key).cloned();
    }

    /// What a handle launches, which `look_up` gives if it is not known.
    #[inline]
    pub(super) fn launched(&mut self, handle: u64, look_up: impl FnOnce() -> Launched) -> Launched {
        *self.launched.entry(handle).or_insert_with(look_up)
    }
}

/// The name of a handle's kernel, if that is known and only a sample of its launches is timed.
#[inline(never)]
fn plain_kernel(launched: &HashMap<u64, Launched>, handle: u64) -> Name {
    match launched.get(&handle).map(|launched| launched.piece) {
        Some(Piece::Kernel(name)) => name,
        _ => Name::NONE,
    }
}
