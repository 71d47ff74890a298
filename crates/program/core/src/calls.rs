//! Calls of a vendor's interface, from entry to exit.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_format::{Attrs, AttrsBuf, Call, CallClass, Name, flags, now_ns};

use crate::api::{Interest, Op};
use crate::call_stack::{Frame, outermost_with_class};
use crate::origin::Origin;
use crate::thread::{self, ThreadState};
use crate::{rarely, tools};

/// Numbers the calling thread's stack, for a call of this class. Zero stands for no stack.
pub type StackReader = fn(CallClass) -> u64;

/// The [`StackReader`] of [`read_stacks_by_class`], or null.
static STACK_READER: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

/// What a back end knows of a call as it is entered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Details {
    /// An odd id of the back end's choice, or zero to be given one.
    pub correlation_id: u64,
    /// See [`Call::queue`].
    pub queue: u64,
    /// See [`Call::subject`].
    pub subject: Name,
    /// See [`Call::launches`]. It counts as zero if the call fails.
    pub launches: u32,
    /// See [`Call::flags`].
    pub flags: u32,
}

/// A call in progress. It holds how deep its thread's stack of calls is with it on top.
#[must_use = "a call that is entered must be exited"]
#[derive(Debug)]
#[repr(transparent)]
pub struct Entered(NonZeroUsize);

/// Sets the function that numbers the calling thread's stack, for calls that submit, wait or
/// allocate. It runs while the thread's state is in use.
pub fn read_stacks_by_class(reader: Option<StackReader>) {
    let address = reader.map_or(std::ptr::null_mut(), |reader| reader as *mut ());
    STACK_READER.store(address, Relaxed);
}

/// As [`read_stacks_by_class`], for a function that treats all classes alike.
pub fn read_stacks(reader: Option<fn() -> u64>) {
    static PLAIN: crate::sync::OnceLock<fn() -> u64> = crate::sync::OnceLock::new();
    read_stacks_by_class(reader.map(|reader| {
        _ = PLAIN.set(reader);
        (|_| PLAIN.get().map_or(0, |reader| reader())) as StackReader
    }));
}

/// The number of this thread's stack for something that is no call, or zero.
#[inline]
pub fn stack() -> u64 {
    stack_for(CallClass::OTHER)
}

#[inline]
fn stack_for(class: CallClass) -> u64 {
    // SAFETY: only a `StackReader` is stored there, and null is `None`.
    let reader: Option<StackReader> = unsafe { std::mem::transmute(STACK_READER.load(Relaxed)) };
    reader.map_or(0, |reader| reader(class))
}

/// Begins a call on this thread, unless nobody wants it.
///
/// # Safety
/// `args` must be null, or point to a C struct of the arguments as [`Op::params`] describes it.
#[inline(always)]
pub unsafe fn enter(op: &'static Op, args: *const u8, details: Details) -> Option<Entered> {
    let interest = op.interest();
    if interest == Interest::NONE {
        return None;
    }
    if interest.has(Interest::LISTENED) {
        rarely();
        // SAFETY: `args` is null or holds the arguments of `op`.
        return unsafe { enter_with_tools(op, interest, args, details) };
    }

    thread::with_unless_quiet(
        #[inline(always)]
        |thread| {
            let frame = Frame {
                call: new_call(thread, op, details),
                op,
                interest,
                tools: None,
            };
            // SAFETY: `args` is null or holds the arguments of the frame's function.
            unsafe { push(thread, frame, args) }
        },
    )
}

/// Tools run before the clock is read, and while the thread's state is free for their markers.
///
/// # Safety
/// `args` is as for [`enter`].
#[inline(never)]
unsafe fn enter_with_tools(
    op: &'static Op,
    interest: Interest,
    args: *const u8,
    details: Details,
) -> Option<Entered> {
    let mut is_origin = false;
    let call = thread::with_unless_quiet(|thread| {
        is_origin = outermost_with_class(&thread.calls).is_none();
        new_call(thread, op, details)
    })?;

    // SAFETY: `args` is null or holds the arguments of `op`.
    let tools = unsafe { tools::get()?.enter_call(op, &call, args, is_origin) };
    let frame = Frame {
        call,
        op,
        interest,
        tools,
    };

    // SAFETY: `args` is null or holds the arguments of the frame's function.
    thread::with(|thread| unsafe { push(thread, frame, args) })
}

#[inline(always)]
pub(crate) fn new_call(thread: &mut ThreadState, op: &Op, details: Details) -> Call {
    let correlation_id = match details.correlation_id {
        0 => thread.new_id(),
        chosen => chosen,
    };
    let outer = thread.calls.last();

    Call {
        correlation_id,
        parent_id: outer.map_or(0, |outer| outer.call.correlation_id),
        external_id: thread.ranges.operator(),
        queue: details.queue,
        tid: thread.output.tid,
        name: op.interned(),
        domain: op.domain,
        class: op.class,
        launches: details.launches,
        subject: details.subject,
        flags: details.flags,
        ..Call::default()
    }
}

/// Reads the clock, and puts the call on its thread's stack.
///
/// # Safety
/// `args` is as for [`enter`].
#[inline(always)]
unsafe fn push(thread: &mut ThreadState, mut frame: Frame, args: *const u8) -> Entered {
    // Any call that submits, waits or allocates may block, so a hang or a kill must find it.
    let may_block = frame.interest.has(Interest::RECORDED) && frame.op.class != CallClass::OTHER;
    if may_block {
        frame.call.stack = match thread.calls.last() {
            Some(outer) if outer.call.stack != 0 => outer.call.stack,
            _ => stack_for(frame.op.class),
        };
    }

    frame.call.start_ns = now_ns();
    if may_block {
        let open = Call {
            flags: frame.call.flags | flags::OPEN,
            ..frame.call
        };
        // SAFETY: `args` is null or holds the arguments of the frame's function.
        let attrs = unsafe { arguments(&frame, args, false, &mut thread.attrs) };
        thread.output.write_open(&open, attrs);
    }

    let depth = NonZeroUsize::MIN.saturating_add(thread.calls.len());
    thread.calls.push(frame);
    Entered(depth)
}

impl Entered {
    /// Ends the call. `result` is its status, where zero is success.
    ///
    /// # Safety
    /// `args` is as for [`enter`].
    #[inline(always)]
    pub unsafe fn exit(self, args: *const u8, result: i32) {
        // SAFETY: `args` is null or holds the arguments of this call.
        unsafe { self.exit_with(args, result, |_| {}) }
    }

    /// Ends the call, after `amend` has added what was learnt meanwhile.
    ///
    /// # Safety
    /// `args` is as for [`enter`].
    #[inline(always)]
    pub unsafe fn exit_with(self, args: *const u8, result: i32, amend: impl FnOnce(&mut Call)) {
        let end_ns = now_ns();
        let has_succeeded = result == 0;
        let depth = self.0.get();

        let listened = thread::with(
            #[inline(always)]
            |thread| {
                // Inner calls that an exception or a jump left stay on record as open.
                if thread.calls.len() != depth {
                    rarely();
                    thread.calls.truncate(depth);
                }
                let frame = thread.calls.get_mut(depth - 1)?;

                frame.call.end_ns = end_ns;
                frame.call.result = result;
                if !has_succeeded {
                    frame.call.launches = 0;
                }
                amend(&mut frame.call);

                if frame.interest.has(Interest::RECORDED) {
                    // SAFETY: `args` is null or holds the arguments of the frame's function.
                    let attrs = unsafe { arguments(frame, args, has_succeeded, &mut thread.attrs) };
                    thread.output.write(&frame.call, attrs);
                }
                thread.calls.pop().filter(|frame| frame.tools.is_some())
            },
        );

        if let Some(Some(frame)) = listened
            && let Some(tools) = frame.tools
        {
            rarely();
            // SAFETY: `args` is null or holds the arguments of the frame's function.
            unsafe { tools.exit(frame.op, &frame.call, args) };
        }
    }

    /// A number for a vendor to carry from its entry callback to its exit callback. Never zero.
    #[inline]
    pub fn into_raw(self) -> u64 {
        self.0.get() as u64
    }

    /// The reverse of [`into_raw`](Self::into_raw), on the same thread. Zero gives nothing.
    #[inline]
    pub fn from_raw(raw: u64) -> Option<Self> {
        NonZeroUsize::new(raw as usize).map(Self)
    }

    /// The origin of what this call causes.
    #[inline(always)]
    pub fn origin(&self) -> Origin {
        thread::with(|thread| thread.calls.get_mut(self.0.get() - 1).map(origin_of))
            .flatten()
            .unwrap_or_default()
    }
}

/// The origin of what this thread causes now: the outermost call in progress that submits, waits
/// or allocates, or else the outermost of any class. Outside a call it has no id.
#[inline]
pub fn origin() -> Origin {
    let origin = thread::with(|thread| {
        let place = outermost_with_class(&thread.calls).unwrap_or(0);
        thread.calls.get_mut(place).map(origin_of)
    });
    origin.flatten().unwrap_or_else(Origin::unknown)
}

/// The class of the outermost call in progress that submits, waits or allocates.
pub fn class() -> Option<CallClass> {
    thread::with(|thread| {
        let place = outermost_with_class(&thread.calls)?;
        Some(thread.calls[place].call.class)
    })?
}

/// Changes the record of the call with this id, if it is in progress on this thread.
#[inline]
pub fn amend(correlation_id: u64, change: impl FnOnce(&mut Call)) {
    thread::with(|thread| {
        let mut calls = thread.calls.iter_mut().map(|frame| &mut frame.call);
        if let Some(call) = calls.rfind(|call| call.correlation_id == correlation_id) {
            change(call);
        }
    });
}

#[inline(always)]
fn origin_of(frame: &mut Frame) -> Origin {
    let is_recorded = frame.interest.has(Interest::RECORDED);
    let mut origin = Origin::new(frame.call.correlation_id, frame.call.start_ns, is_recorded);
    if let Some(tools) = &mut frame.tools {
        rarely();
        origin.followers = tools.followers(&frame.call);
    }
    origin
}

/// The call's arguments as attributes in `buffer`, if the recorder wants them.
///
/// # Safety
/// `args` is as for [`enter`].
#[inline(always)]
unsafe fn arguments<'a>(
    frame: &Frame,
    args: *const u8,
    has_succeeded: bool,
    buffer: &'a mut AttrsBuf,
) -> Attrs<'a> {
    if !frame.interest.has(Interest::ARGUMENTS) || args.is_null() {
        return Attrs::NONE;
    }
    // SAFETY: `args` is not null, so it holds the arguments of the frame's function.
    unsafe { read_arguments(frame.op, args, has_succeeded, buffer) }
}

/// # Safety
/// `args` must point to a C struct of the arguments of `op`.
#[cold]
#[inline(never)]
unsafe fn read_arguments<'a>(
    op: &Op,
    args: *const u8,
    has_succeeded: bool,
    buffer: &'a mut AttrsBuf,
) -> Attrs<'a> {
    let mut scratch = String::new();
    buffer.clear();
    for param in op.params() {
        // SAFETY: `args` is the struct that `param` describes.
        let value = unsafe { param.read(args, has_succeeded, &mut scratch) };
        buffer.push(param.name, value);
    }
    buffer.view()
}
