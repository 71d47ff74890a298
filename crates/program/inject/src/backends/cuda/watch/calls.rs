//! What a wrapper does around a call of the program.

use kernscope_core::calls::{self, Details, Entered};
use kernscope_core::{guard, intern, thread_id, windows};
use kernscope_format::{Action, Call, CallClass, Memory, flags, now_ns};

use super::functions::Functions;
use super::gate::Pass;
use super::memory::Block;
use super::shapes::{Change, Effect};
use super::streams::{Key, Stream};
use super::table::{Arguments, Wrapped};
use super::thread::{self, Cache, Launched};
use crate::backends::cuda::arguments::Role;
use crate::backends::cuda::backend::Cuda;
use crate::backends::cuda::driver::{self, ERROR_UNKNOWN, Handle};
use crate::backends::cuda::overhead::record_overhead;
use crate::backends::cuda::roles;
use crate::watch::{Piece, Plan};
use crate::{collectives, counters};

/// A call of the program that is in progress.
#[derive(Clone, Copy)]
struct WrappedCall<'a> {
    cuda: &'static Cuda,
    functions: &'a Functions,
    wrapped: &'a Wrapped,
    arguments: &'a Arguments,
}

/// What is known of a recorded call as the driver gets it.
struct Begun<'a> {
    /// This is missing for a call that only holds its stream up, and is not recorded itself.
    entered: Option<Entered>,
    /// This is missing also if the stream is being captured, so that nothing runs now.
    stream: Option<&'a Stream>,
    piece: Option<Piece>,
    plan: Plan,
    bytes: u64,
}

/// The program calls the function whose wrapper has this index.
///
/// # Safety
/// The arguments must be those that the wrapper was given.
#[inline]
pub(in crate::backends::cuda) unsafe fn on_call(
    cuda: &'static Cuda,
    index: usize,
    arguments: &Arguments,
) -> i32 {
    // A wrapper is in no slot before the table is known.
    let Some(driver) = cuda.watch.driver() else {
        return ERROR_UNKNOWN;
    };
    let Some(wrapped) = driver.table.get(index) else {
        return ERROR_UNKNOWN;
    };
    // SAFETY: these are the arguments that the function's wrapper was given.
    unsafe { run_in_general(cuda, &driver.functions, wrapped, arguments) }
}

/// Runs any wrapped call, and does all that it needs.
///
/// # Safety
/// The arguments must be those that the function's wrapper was given.
#[inline(never)]
pub(super) unsafe fn run_in_general(
    cuda: &'static Cuda,
    functions: &Functions,
    wrapped: &Wrapped,
    arguments: &Arguments,
) -> i32 {
    let call = WrappedCall {
        cuda,
        functions,
        wrapped,
        arguments,
    };
    call.run_any()
}

impl<'a> WrappedCall<'a> {
    #[inline]
    fn run_any(self) -> i32 {
        let cuda = self.cuda;
        let shape = &self.wrapped.shape;
        if matches!(shape.effect, Effect::Graph) && counters::is_on() {
            return self.run_counted_graph();
        }

        let is_gated = shape.effect.adds_to_stream() && windows::are_possible();
        let is_followed = shape.role.is_some() || matches!(shape.effect, Effect::Change(_));
        if !(is_gated || is_followed || cuda.watch.is_on()) || cuda.is_forked_child() {
            return self.run();
        }

        let status = thread::with_cache(&cuda.watch.streams, |cache| match shape.effect {
            Effect::Change(change) => self.run_change(change),
            _ => {
                let gate = &cuda.watch.gate;
                let _pass =
                    is_gated.then(|| gate.try_pass().unwrap_or_else(|| self.await_gate(cache)));
                self.run_recorded(cache)
            }
        });
        status.unwrap_or_else(|| self.run())
    }

    #[inline(always)]
    fn run(self) -> i32 {
        // SAFETY: these are the arguments that the function's wrapper was given.
        unsafe { self.wrapped.run(self.arguments) }
    }

    #[cold]
    fn run_counted_graph(self) -> i32 {
        let is_counted = self.cuda.session.is_subscribed() && !self.cuda.is_forked_child();
        let Some(stream) = self.stream_handle().filter(|_| is_counted) else {
            return self.run();
        };

        let graphs = &self.cuda.counted_graphs;
        // SAFETY: these are the graph and the stream of the launch that is in progress.
        unsafe { graphs.launch(self.arguments[0], stream as Handle, || self.run()) }
    }

    #[cold]
    fn run_change(self, change: Change) -> i32 {
        let watch = &self.cuda.watch;
        let generation = &self.cuda.handle_generation;
        let object = self.arguments[0];

        // SAFETY: the object is the first argument of this call.
        let context = guard(|| unsafe { watch.before_change(self.functions, change, object) });
        // Another thread may be given the same handle before the call returns.
        if change == Change::DestroyStream {
            generation.advance();
        }
        let status = self.run();

        guard(|| {
            let is_kept = change == Change::ReleasePrimaryContext
                && self.functions.has_primary_context(object as i32);
            watch.after_change(change, context.flatten(), status == 0 && !is_kept);

            if context.flatten().is_some() {
                generation.advance();
            }
        });
        status
    }

    #[cold]
    fn await_gate(self, cache: &mut Cache) -> Pass<'static> {
        // Only a mark can show our own thread that a per-thread stream has drained.
        guard(|| {
            let key = self.stream_key().filter(|key| key.is_per_thread())?;
            cache.refresh(self.cuda.handle_generation.get());
            self.mark(cache.stream(key));
            Some(())
        });

        let began_ns = now_ns();
        let pass = self.cuda.watch.gate.pass();
        let name = "Waiting for a full window to open or close";
        guard(|| record_overhead(name, thread_id(), began_ns..now_ns()));
        pass
    }

    #[inline]
    fn run_recorded(self, cache: &'a mut Cache) -> i32 {
        let begun = guard(move || self.begin(cache)).flatten();
        let status = self.run();

        guard(|| {
            if let Some(role) = self.wrapped.shape.role {
                self.finish_role(role, status);
            }
            if let Some(begun) = begun {
                self.end(begun, status);
            }
        });
        status
    }

    #[cold]
    fn finish_role(self, role: Role, status: i32) {
        // CUPTI's callbacks see to the roles while it is in.
        if !self.cuda.session.is_subscribed() {
            let arguments = self.arguments.as_ptr().cast();
            // SAFETY: the arguments that a role reads are words, so they lie as in CUPTI's struct.
            unsafe { roles::after_call(self.cuda, role, arguments, status == 0) };
        }

        if matches!(role, Role::SwitchNode | Role::DestroyGraph) {
            self.cuda.handle_generation.advance();
        }
    }

    #[inline]
    fn begin(self, cache: &'a mut Cache) -> Option<Begun<'a>> {
        if !self.cuda.watch.is_on() {
            return None;
        }
        self.cuda.devices.describe();
        cache.refresh(self.cuda.handle_generation.get());

        let mut details = Details {
            flags: flags::WATCHED,
            ..Details::default()
        };
        let mut bytes = 0;
        let piece = self.describe_work(cache, &mut details, &mut bytes);

        let mut stream = self.stream_key().map(|key| cache.stream(key));
        details.queue = stream.map_or(0, |stream| stream.track.queue());
        if stream.take_if(|stream| self.is_captured(stream)).is_some() && piece.is_some() {
            details.flags |= flags::CAPTURED;
            details.launches = 0;
        }

        // SAFETY: no arguments are given, so none are read.
        let entered = unsafe { calls::enter(self.wrapped.op, std::ptr::null(), details) };
        let mut plan = Plan::default();

        if let (Some(entered), Some(piece)) = (&entered, piece) {
            let origin = entered.origin();
            if self.wrapped.op.class == CallClass::LAUNCH {
                let device = || driver::current_device().unwrap_or(0);
                self.cuda
                    .nccl
                    .kernel_launched(&origin, details.subject, device);
            }

            if let Some(stream) = stream {
                plan = self.before_work(stream, piece, origin.start_ns);
            }
        }

        Some(Begun {
            entered,
            stream,
            piece,
            plan,
            bytes,
        })
    }

    /// Places the mark that is due before a piece of work, if any, and says what is to follow it.
    #[inline]
    fn before_work(self, stream: &Stream, piece: Piece, start_ns: u64) -> Plan {
        let mut plan = stream.track.plan(piece, start_ns);
        let is_checked = stream.is_check_due() || plan.marks_before && stream.is_check_near();
        plan.marks_before |= is_checked;

        if plan.marks_before {
            self.mark(stream);
        }
        if is_checked {
            self.cuda.watch.check_backlog(stream);
        }
        stream.count_unchecked();
        plan
    }

    /// The work that the call submits, if any.
    #[inline]
    fn describe_work(
        self,
        cache: &mut Cache,
        details: &mut Details,
        bytes: &mut u64,
    ) -> Option<Piece> {
        let launched = match self.wrapped.shape.effect {
            Effect::Kernel { function } => {
                let function = self.arguments[function];
                cache.launched(function, || self.look_up_kernel(function))
            }
            Effect::Graph => cache.launched(self.arguments[0], || self.look_up_graph()),
            Effect::Copy(transfer) => {
                // SAFETY: these are the arguments of the function that makes this transfer.
                unsafe {
                    *bytes = transfer.size.bytes(self.arguments);
                    details.flags |= transfer.flags(self.functions, self.arguments);
                }
                return Some(Piece::of_transfer(*bytes, details.flags));
            }
            Effect::Fill(size) => {
                // SAFETY: these are the arguments of the function that has this size.
                *bytes = unsafe { size.bytes(self.arguments) };
                return Some(Piece::of_transfer(*bytes, details.flags));
            }
            _ => return None,
        };

        details.subject = launched.name;
        details.launches = 1;
        Some(launched.piece)
    }

    #[cold]
    fn look_up_kernel(self, function: u64) -> Launched {
        // SAFETY: the program is passing this handle to a launch.
        let name = unsafe { self.functions.name(function as Handle) };
        let piece = if collectives::is_their_kernel(name) {
            Piece::Large
        } else {
            Piece::Kernel(name)
        };
        Launched { name, piece }
    }

    #[cold]
    fn look_up_graph(self) -> Launched {
        let executable = self.arguments[0];
        let number = self.cuda.watch.graph_number(executable);

        let name = match self.cuda.graphs.kernels(executable) {
            0 => format!("CUDA graph {number}"),
            1 => format!("CUDA graph {number} of 1 kernel"),
            kernels => format!("CUDA graph {number} of {kernels} kernels"),
        };
        Launched {
            name: intern(name),
            piece: Piece::Large,
        }
    }

    #[inline(always)]
    fn stream_key(self) -> Option<Key> {
        Some(Key::new(self.functions, self.stream_handle()?))
    }

    /// The handle of the call's stream, which is never null.
    #[inline(always)]
    fn stream_handle(self) -> Option<u64> {
        let at = self.wrapped.shape.stream?;
        // SAFETY: these are the function's own arguments, and its own place for a stream.
        unsafe { self.wrapped.stream_handle(at, self.arguments) }
    }

    /// Whether the call's stream is being captured. If it is not, its context is known afterwards.
    #[inline]
    fn is_captured(self, stream: &Stream) -> bool {
        let is_new = stream.context.get().is_none();
        if !is_new && !self.cuda.watch.may_be_capturing() {
            return false;
        }

        // SAFETY: the program is passing the stream to the driver.
        unsafe {
            let is_capturing = self.functions.is_capturing(stream.handle());
            if is_new && is_capturing == Some(false) {
                let streams = &self.cuda.watch.streams;
                streams.resolve(self.functions, stream, &self.cuda.devices);
            }
            is_capturing == Some(true)
        }
    }

    #[cold]
    #[inline(never)]
    fn mark(self, stream: &Stream) {
        // SAFETY: this call of the program uses the stream.
        let place = || unsafe { self.cuda.watch.place(self.functions, stream) };
        stream.track.mark(place);
    }

    #[cold]
    fn mark_timed(self, stream: &Stream) {
        // SAFETY: this call of the program has used the stream, and has not returned to it.
        let place = || unsafe { self.cuda.watch.place(self.functions, stream) };
        stream.track.mark_timed(place);
    }

    #[inline]
    fn end(self, begun: Begun, status: i32) {
        let mut call = None;
        if let Some(entered) = begun.entered {
            if status == 0 && begun.piece.is_none() {
                self.record_memory(&entered, begun.stream);
            }

            let finish = |record: &mut Call| {
                record.bytes = begun.bytes;
                record.flags |= begun.plan.flags();
                call = Some(*record);
            };
            // SAFETY: no arguments are given, so none are read.
            unsafe { entered.exit_with(std::ptr::null(), status, finish) };
        }
        if status != 0 {
            return;
        }

        if let (Some(stream), Some(piece), Some(call)) = (begun.stream, begun.piece, &call) {
            stream.track.submitted(piece, call);

            if begun.plan.is_timed {
                self.mark_timed(stream);
            }
            if call.launches > 0 {
                return;
            }
        }
        self.follow_order(begun.stream, call.as_ref());
    }

    /// Notes what a call that has succeeded says of the order and the end of work.
    fn follow_order(self, stream: Option<&Stream>, call: Option<&Call>) {
        match (self.wrapped.shape.effect, stream, call) {
            (Effect::BlockStream, Some(stream), _) => stream.track.blocked(now_ns()),
            // Our own thread cannot ask about this stream, and the program may wait for the event.
            (Effect::RecordEvent, Some(stream), _) if stream.key.is_per_thread() => {
                self.mark(stream);
            }
            (Effect::WaitForStream, Some(stream), Some(call)) => {
                stream.track.drained(call.start_ns..call.end_ns, true);
            }
            (Effect::Copy(transfer), Some(stream), Some(call)) => {
                // Such a copy returns once the host has the data.
                let ends = call.flags & (flags::READS_HOST | flags::WRITES_HOST);
                let blocks = !transfer.is_async || call.flags & flags::PAGEABLE != 0;
                if ends == flags::WRITES_HOST && blocks && call.bytes > 0 {
                    stream.track.drained(call.start_ns..call.end_ns, true);
                }
            }
            (Effect::WaitForContext { context }, _, Some(call)) => {
                let named = context.map(|at| self.arguments[at] as usize);
                let current = || self.functions.context() as usize;
                self.drain_context(
                    named.filter(|named| *named != 0).unwrap_or_else(current),
                    call,
                );
            }
            _ => {}
        }
    }

    fn drain_context(self, context: usize, wait: &Call) {
        let is_busy = |stream: &Stream| stream.is_in(context) && !stream.track.is_settled();
        let streams = self.cuda.watch.streams.matching(is_busy);

        for stream in &streams {
            let is_alone = streams.len() == 1;
            stream.track.drained(wait.start_ns..wait.end_ns, is_alone);
        }
    }

    /// Records the memory that a call has allocated or freed, if any.
    fn record_memory(self, entered: &Entered, stream: Option<&Stream>) {
        // What a captured call allocates belongs to its graph.
        if self.wrapped.shape.stream.is_some() && stream.is_none() {
            return;
        }

        let block = match self.wrapped.shape.effect {
            // SAFETY: the call has stored the address through its first argument.
            Effect::Allocate { size, memory } => unsafe {
                Block {
                    action: Action::ACQUIRE,
                    address: (self.arguments[0] as *const u64)
                        .as_ref()
                        .map_or(0, |at| *at),
                    bytes: size.bytes(self.arguments),
                    memory,
                }
            },
            Effect::Free => Block {
                action: Action::RELEASE,
                address: self.arguments[0],
                bytes: 0,
                memory: Memory::OTHER,
            },
            _ => return,
        };

        if block.address != 0 {
            let device = self.cuda.devices.id(driver::current_device().unwrap_or(0));
            let queue = stream.map_or(0, |stream| stream.track.queue());
            block.record(&entered.origin(), device, queue);
        }
    }
}
