//! The state of the `watch` level, and the side of it that asks the driver what has finished.
//!
//! Asking about a stream that is being captured spoils the capture, and asking about one that has
//! been destroyed may crash. So the calls that begin a capture or destroy something announce
//! themselves under the lock that is held while asking.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use foldhash::HashMap;
use kernscope_core::sync::{ForkSafe, Guard, OnceLock, Rank};
use kernscope_core::{Flush, notice, windows};
use kernscope_format::{Cause, Platform, now_ns};

use super::contexts::{Context, Event};
use super::functions::{Functions, NOT_READY};
use super::gate::Gate;
use super::shapes::{Change, LAUNCHERS, Shape};
use super::streams::{Key, Stream, Streams};
use super::table::{Table, Wrapped, Wrapper};
use crate::backends::cuda::calls::unreported;
use crate::backends::cuda::driver::{self, Handle, LEGACY_STREAM, PER_THREAD_STREAM};

/// A stream that has had no call for this long is asked whether its last work has ended.
const QUIET_NS: u64 = 5_000_000;
/// How long the end of the process waits for work that is still running.
const FINAL_WAIT_NS: u64 = 100_000_000;
const FINAL_POLL_INTERVAL: Duration = Duration::from_millis(1);

const WRAPPERS_WERE_REMOVED: &str = "Another tool took Kernscope's wrappers out of the CUDA driver. \
    They are back, but up to 50 ms of calls were not seen.";

pub(in crate::backends::cuda) struct Watch {
    wrappers: &'static Wrappers,
    /// This is set once. A failure says why the driver cannot be wrapped.
    driver: OnceLock<Result<Driver, String>>,
    is_on: AtomicBool,
    pub(super) gate: Gate,
    pub(super) streams: Streams,
    /// The number of each executable graph, by its handle.
    graph_numbers: ForkSafe<HashMap<u64, usize>>,
    asking: ForkSafe<()>,
    /// How many captures are open, and how many contexts or CUPTIs may be ending. Both rise under `asking`.
    captures: AtomicU32,
    endings: AtomicU32,
}

/// What goes into the driver's table.
pub(in crate::backends::cuda) struct Wrappers {
    /// These serve any function, and call `on_call`.
    pub(in crate::backends::cuda) general: &'static [Wrapper],
    /// There is one of these for each of [`LAUNCHERS`], and it calls `on_launch`.
    pub(in crate::backends::cuda) launchers: [Wrapper; LAUNCHERS.len()],
}

/// The wrapped driver.
pub(super) struct Driver {
    pub(super) functions: Functions,
    pub(super) table: Table,
    pub(super) launchers: [Option<Wrapped>; LAUNCHERS.len()],
}

impl Watch {
    pub(in crate::backends::cuda) const fn new(wrappers: &'static Wrappers) -> Self {
        Self {
            wrappers,
            driver: OnceLock::new(),
            is_on: AtomicBool::new(false),
            gate: Gate::new(),
            streams: Streams::new(),
            graph_numbers: ForkSafe::new(Rank::WatchQueues, HashMap::default),
            asking: ForkSafe::new(Rank::WatchAsking, || ()),
            captures: AtomicU32::new(0),
            endings: AtomicU32::new(0),
        }
    }

    /// Whether calls are being recorded through the wrappers.
    #[inline]
    pub(in crate::backends::cuda) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    #[inline]
    pub(super) fn driver(&self) -> Option<&Driver> {
        self.driver.get()?.as_ref().ok()
    }

    /// Whether the wrappers are in the driver.
    pub(in crate::backends::cuda) fn is_wrapped(&self) -> bool {
        self.driver().is_some()
    }

    /// Puts the wrappers into the driver, unless they are there. A failure says why it cannot.
    pub(in crate::backends::cuda) fn wrap(&self) -> Result<(), &str> {
        let driver = self.driver.get_or_init(|| {
            let functions = Functions::bind()?;
            let mut table = Table::find(self.wrappers.general, Shape::of)?;
            let launchers = std::array::from_fn(|index| {
                table.rewrap(LAUNCHERS[index].name, self.wrappers.launchers[index])
            });

            Ok(Driver {
                functions,
                table,
                launchers,
            })
        });

        driver.as_ref().map_err(String::as_str)?.table.install();
        Ok(())
    }

    /// Turns the level on, which needs the wrappers, or off. They then only pass calls on.
    pub(in crate::backends::cuda) fn switch(&self, is_on: bool) {
        if is_on {
            crate::watch::follow_recording();
        }
        if is_on && !self.is_on() {
            for stream in self.streams.matching(|_| true) {
                stream.track.blocked(now_ns());
            }
        }
        self.is_on.store(is_on, Relaxed);
    }

    /// The queue id of a stream that the program has named, if the recording uses our numbers.
    pub(in crate::backends::cuda) fn queue(
        &self,
        stream: Handle,
        is_per_thread: bool,
    ) -> Option<u64> {
        let uses_our_numbers = self.is_on() || windows::are_possible();
        let functions = &self.driver().filter(|_| uses_our_numbers)?.functions;
        let handle = match stream as u64 {
            0 if is_per_thread => PER_THREAD_STREAM,
            0 => LEGACY_STREAM,
            handle => handle,
        };
        Some(self.streams.get(Key::new(functions, handle)).track.queue())
    }

    /// Runs `action` while our own thread stays out of the driver, unless it is in there now.
    pub(in crate::backends::cuda) fn without_asking(&self, action: impl FnOnce()) {
        let Some(asking) = self.asking.try_lock() else {
            return;
        };
        self.endings.fetch_add(1, SeqCst);
        drop(asking);

        kernscope_core::guard(action);
        self.endings.fetch_sub(1, SeqCst);
    }

    /// Numbers the graphs from one, in the order of their first launches.
    pub(super) fn graph_number(&self, executable: u64) -> usize {
        let mut numbers = self.graph_numbers.lock();
        let next = numbers.len() + 1;
        *numbers.entry(executable).or_insert(next)
    }

    #[inline]
    pub(super) fn may_be_capturing(&self) -> bool {
        self.captures.load(Relaxed) > 0
    }

    /// Puts a mark on a stream, unless that could disturb the program.
    ///
    /// # Safety
    /// This thread must be in a call of the program that uses the stream.
    #[cold]
    pub(super) unsafe fn place(&self, functions: &Functions, stream: &Stream) -> Option<Event> {
        let context = stream.context.get()?;
        if self.endings.load(SeqCst) > 0 || context.is_gone.load(Relaxed) {
            return None;
        }

        // SAFETY: the program is using the stream, so it and its context are live.
        unsafe {
            let is_capturing = functions.is_capturing(stream.handle())?;
            (!is_capturing).then(|| context.place(functions, stream.handle()))?
        }
    }

    /// The program is about to make a change to `object`. Gives the context that may end.
    ///
    /// # Safety
    /// `object` must be the first argument of the call that is in progress.
    pub(super) unsafe fn before_change(
        &self,
        functions: &Functions,
        change: Change,
        object: u64,
    ) -> Option<usize> {
        let context = match change {
            Change::EndCapture => return None,
            Change::BeginCapture => {
                let _asking = self.asking.lock();
                self.captures.fetch_add(1, SeqCst);
                return None;
            }
            Change::DestroyStream => {
                let asking = self.asking.lock();
                let stream = self.streams.retire(Key::new(functions, object))?;
                drop(asking);

                stream.track.unmarked_since()?;
                // SAFETY: the program is passing the stream to the driver.
                let place = || unsafe { self.place(functions, &stream) };
                stream.track.mark(place);
                return None;
            }
            Change::DestroyContext => object as Handle,
            Change::DestroyGreenContext => {
                let mut context: Handle = std::ptr::null_mut();
                let arguments = [(&raw mut context).cast(), object as Handle];
                // SAFETY: the function takes the place for a context, and a green context.
                unsafe { driver::call(c"cuCtxFromGreenCtx", arguments) };
                context
            }
            Change::ReleasePrimaryContext | Change::ResetPrimaryContext => {
                functions.primary_context(object as i32)
            }
        };

        self.collect(Flush::Requested);
        let _asking = self.asking.lock();
        self.endings.fetch_add(1, SeqCst);
        Some(context as usize)
    }

    /// That change has been made, or has failed. `context` is what was given before it.
    pub(super) fn after_change(&self, change: Change, context: Option<usize>, is_made: bool) {
        // A capture is over even if ending it fails. It may have begun before we came.
        if change == Change::EndCapture || change == Change::BeginCapture && !is_made {
            let decrease = |open: u32| open.checked_sub(1);
            _ = self.captures.fetch_update(SeqCst, SeqCst, decrease);
        }
        let Some(context) = context else {
            return;
        };

        if is_made {
            let time_ns = now_ns();
            let is_sound = |own: &std::sync::Arc<Context>| !own.has_failed.load(Relaxed);

            for stream in self.streams.end_context(context) {
                if stream.context.get().is_some_and(is_sound) {
                    stream.track.drained(time_ns..time_ns, false);
                }
            }
        }
        self.endings.fetch_sub(1, SeqCst);
    }

    pub(in crate::backends::cuda) fn flush(&self, why: Flush) {
        let Some(driver) = self.driver() else {
            return;
        };
        if self.is_on() && driver.table.install() {
            notice(Platform::CUDA, WRAPPERS_WERE_REMOVED);
        }

        self.collect(why);
        if why == Flush::Final {
            self.finish();
        }
    }

    /// How many pieces of work have not been seen to end.
    pub(in crate::backends::cuda) fn unfinished(&self) -> u64 {
        let streams = self.streams.matching(|_| true);
        streams.iter().map(|stream| stream.track.unfinished()).sum()
    }

    /// Waits briefly for running work, and counts what is then unfinished.
    fn finish(&self) {
        let deadline_ns = now_ns() + FINAL_WAIT_NS;
        while self.unfinished() > 0 && now_ns() < deadline_ns {
            std::thread::sleep(FINAL_POLL_INTERVAL);
            self.collect(Flush::Final);
        }

        let unfinished = self.unfinished();
        if unfinished > 0 {
            kernscope_core::lose(None, Cause::UNFINISHED, unfinished);
        }
    }

    /// Runs `action`, during which no context ends, no stream is destroyed and no capture begins.
    pub(super) fn ask<T>(&self, action: impl FnOnce(&Functions) -> T) -> Option<T> {
        self.ask_holding(self.asking.lock(), action)
    }

    /// As [`ask`](Self::ask), unless another thread is asking.
    pub(super) fn try_ask<T>(&self, action: impl FnOnce(&Functions) -> T) -> Option<T> {
        self.ask_holding(self.asking.try_lock()?, action)
    }

    fn ask_holding<T>(
        &self,
        _asking: Guard<()>,
        action: impl FnOnce(&Functions) -> T,
    ) -> Option<T> {
        let functions = &self.driver()?.functions;
        if self.endings.load(SeqCst) > 0 {
            return None;
        }

        // CUPTI leaves only a driver that the program's one thread seems to have to itself.
        Some(unreported(|| action(functions)))
    }

    /// Records how far each stream has come.
    pub(super) fn collect(&self, why: Flush) {
        // SAFETY: `ask` keeps contexts from ending.
        self.ask(|functions| unsafe { self.collect_streams(functions, why) });
    }

    /// # Safety
    /// `asking` must be locked, and no context may be ending.
    unsafe fn collect_streams(&self, functions: &Functions, why: Flush) {
        for stream in self.streams.matching(|stream| !stream.track.is_settled()) {
            let Some(context) = stream.context.get() else {
                continue;
            };

            // SAFETY: while the lock is held no context begins to end, and none is ending now.
            unsafe {
                if context.is_gone.load(Relaxed) {
                    context.collect(functions, &stream.track);
                    continue;
                }
                driver::in_context(context.handle as Handle, || {
                    functions.beside_captures(|| {
                        self.ask_if_drained(functions, &stream, why);
                        context.collect(functions, &stream.track);
                    });
                });
            }
        }
        self.streams.forget_settled();
    }

    /// Work that no mark follows, and that the program does not wait for, is found to end here.
    ///
    /// # Safety
    /// `asking` must be locked, and the stream's context must be current.
    unsafe fn ask_if_drained(&self, functions: &Functions, stream: &Stream, why: Flush) {
        let asked_ns = now_ns();
        let is_quiet = |since_ns| why != Flush::Periodic || asked_ns > since_ns + QUIET_NS;
        let can_ask = stream.key.is_reachable()
            && !stream.is_retired.load(Relaxed)
            && self.captures.load(SeqCst) == 0;
        if !can_ask || !stream.track.unmarked_since().is_some_and(is_quiet) {
            return;
        }

        // SAFETY: the stream is not retired, so it is live for as long as the lock is held.
        let status = unsafe {
            // A capture may have begun before we came.
            match functions.is_capturing(stream.handle()) {
                Some(false) => Some((functions.stream_query)(stream.handle())),
                Some(true) => return,
                None => None,
            }
        };

        match (status, stream.context.get()) {
            (Some(0), _) => stream.track.drained(asked_ns..now_ns(), false),
            (Some(NOT_READY), _) | (_, None) => {}
            (_, Some(context)) => context.has_failed.store(true, Relaxed),
        }
    }
}
