//! Decides which calls get a stack, and finds the number of the calling thread's.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use kernscope_core::{calls, windows};
use kernscope_format::CallClass;
use kernscope_format::options::{Options, Stacks};

use super::autograd::Autograd;
use super::frames::StackBuilder;
use super::native::{LoadedObject, Walker};
use super::python;
use super::quota::{self, Quota};

/// The most stacks that a thread remembers whole. It then forgets them, and keeps its memory flat.
const MAX_REMEMBERED: usize = 1 << 14;

/// The function through which Python asks for a backward pass. It and its callers are on the stack
/// of backward work only where that runs on the thread that asked.
const RUN_BACKWARD: &str = "_engine_run_backward";

static LAUNCH_QUOTA: Quota = Quota::new();
/// Whether the latest launch that asked for a stack was to get one.
static LAUNCHES_GET_STACKS: AtomicBool = AtomicBool::new(false);

/// Which frames a stack has.
#[derive(Clone, Copy)]
struct Languages {
    python: bool,
    native: bool,
}

/// One thread's means of numbering its stacks.
#[derive(Default)]
struct ThreadStacks {
    native: Option<Box<NativeStacks>>,
    /// The current stack: its forward stack, its Python frames, a zero, and its native frames.
    key: Vec<usize>,
    ids: HashMap<Box<[usize]>, u64>,
}

struct NativeStacks {
    walker: Walker,
    /// The native code of the Python interpreter.
    interpreter: Range<usize>,
}

thread_local! {
    static STACKS: RefCell<ThreadStacks> = RefCell::default();
}

/// Follows the options of the recording, if one is on.
pub(super) fn configure(options: Option<&Options>) {
    let has_stacks = options.is_some_and(|options| options.stacks != Some(Stacks::None));
    LAUNCHES_GET_STACKS.store(has_stacks, Relaxed);

    let Some(options) = options else {
        return calls::read_stacks_by_class(None);
    };
    // Looking for the interpreter takes the loader's lock, so it must not wait until a call.
    let has_python = python::interpreter().is_some();
    Autograd::find();
    if wants_python(options) {
        python::report_if_unsupported();
    }

    calls::read_stacks_by_class(match options.stacks {
        Some(Stacks::None) => None,
        Some(Stacks::All) => Some(|class| as_asked(class, Languages::BOTH)),
        Some(Stacks::Python) => Some(|class| as_asked(class, Languages::PYTHON)),
        Some(Stacks::Native) => Some(|class| as_asked(class, Languages::NATIVE)),
        None if has_python => Some(|class| by_default(class, Languages::PYTHON)),
        None => Some(|class| by_default(class, Languages::NATIVE)),
    });
}

/// While this is false, most launches may go without asking for a stack. Some must still ask, since
/// that is how the next period of the quota begins.
#[inline(always)]
pub(crate) fn launches_get_stacks() -> bool {
    LAUNCHES_GET_STACKS.load(Relaxed)
}

/// Whether the user has asked for Python's frames on every call.
fn wants_python(options: &Options) -> bool {
    matches!(options.stacks, Some(Stacks::All | Stacks::Python))
}

/// The number of this thread's Python stack, or zero.
#[cfg(target_arch = "x86_64")]
pub(super) fn current_python() -> u64 {
    current(Languages::PYTHON)
}

impl Languages {
    const PYTHON: Self = Self {
        python: true,
        native: false,
    };
    const NATIVE: Self = Self {
        python: false,
        native: true,
    };
    const BOTH: Self = Self {
        python: true,
        native: true,
    };
}

/// A budget cannot pay for a stack on every launch, except in its windows.
#[inline]
fn as_asked(class: CallClass, languages: Languages) -> u64 {
    if windows::is_budget_saving() {
        by_default(class, languages)
    } else {
        current(languages)
    }
}

/// Findings are about waits, copies and allocations, which are slow beside the cost of a stack.
/// Launches are quick and many, so only some of them get one.
#[inline]
fn by_default(class: CallClass, languages: Languages) -> u64 {
    let is_wanted = match class {
        CallClass::OTHER | CallClass::ORDER => false,
        CallClass::LAUNCH | CallClass::FILL => take_from_quota(),
        _ => true,
    };
    if is_wanted { current(languages) } else { 0 }
}

#[inline]
fn take_from_quota() -> bool {
    let is_granted = LAUNCH_QUOTA.take(quota::current_period);
    LAUNCHES_GET_STACKS.store(is_granted, Relaxed);
    is_granted
}

/// The number of this thread's stack, or zero.
#[inline(never)]
fn current(languages: Languages) -> u64 {
    let autograd = Autograd::get();
    let forward = autograd.and_then(Autograd::forward_stack);

    let number = |stacks: &RefCell<ThreadStacks>| match stacks.try_borrow_mut() {
        Ok(mut stacks) => python::with_frames(|frames| stacks.current(languages, forward, frames)),
        Err(_) => 0,
    };
    let stack = STACKS.try_with(number).unwrap_or(0);

    if let (Some(autograd), None) = (autograd, forward) {
        autograd.note_forward(stack);
    }
    stack
}

impl ThreadStacks {
    /// In backward work, `forward` is the stack that stands in for the outer frames.
    fn current(
        &mut self,
        languages: Languages,
        forward: Option<u64>,
        frames: python::Frames,
    ) -> u64 {
        let is_replaced = |frame: &python::Frame| forward.is_some() && frame.is_named(RUN_BACKWARD);
        let frames = frames.take_while(|frame| languages.python && !is_replaced(frame));

        self.key.clear();
        self.key.push(forward.unwrap_or(0) as usize);
        for frame in frames.clone() {
            self.key.extend(frame.instruction().words());
        }
        let has_python = forward.is_some() || self.key.len() > 1;
        self.key.push(0);

        let native_start = self.key.len();
        if languages.native {
            self.walk_native(has_python);
        }
        if let Some(id) = self.ids.get(&self.key[..]) {
            return *id;
        }

        // A stack that is new may be one that the rules of an unloaded library have garbled.
        if languages.native
            && let Some(native) = &mut self.native
            && native.walker.forget_if_stale()
        {
            self.ids.clear();
            self.key.truncate(native_start);
            self.walk_native(has_python);
        }
        self.learn(forward, frames.collect(), native_start)
    }

    /// Python's frames stand for the interpreter's own, and for all that is outside them.
    fn walk_native(&mut self, has_python: bool) {
        let native = self.native.get_or_insert_with(NativeStacks::new);
        let stop = if has_python {
            &native.interpreter
        } else {
            &(0..0)
        };
        native.walker.walk(stop, &mut self.key);
    }

    #[cold]
    fn learn(
        &mut self,
        forward: Option<u64>,
        python: Vec<python::Frame>,
        native_start: usize,
    ) -> u64 {
        let mut stack = match forward {
            Some(forward) => StackBuilder::backward_of(forward),
            None => StackBuilder::new(),
        };
        for frame in python.into_iter().rev() {
            stack.add_python(frame);
        }
        for &return_address in self.key[native_start..].iter().rev() {
            stack.add_native(return_address);
        }

        // A stack that is cut is not remembered, so that each use of it is counted as a loss.
        if stack.is_cut() {
            return stack.finish();
        }
        if self.ids.len() >= MAX_REMEMBERED {
            self.ids.clear();
        }
        *(self.ids.entry(self.key[..].into())).or_insert(stack.finish())
    }
}

impl NativeStacks {
    #[cold]
    fn new() -> Box<Self> {
        let address = python::interpreter().map(python::Interpreter::code_address);
        let code = address.and_then(|address| LoadedObject::at(address)?.segment_at(address));
        Box::new(Self {
            walker: Walker::new(),
            interpreter: code.unwrap_or_default(),
        })
    }
}
