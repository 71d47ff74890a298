//! The back end's one static, and the C functions through which the driver and CUPTI reach it.

use std::ffi::{CString, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStringExt;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use kernscope_core::{guard, notice, recorder};
use kernscope_format::{Platform, environment};
use kernscope_vendors::hooks;

use super::backend::Cuda;
use super::driver::{self, Handle};
use super::layout::domain;
use super::library::ClientFunction;
use super::other_profilers::Interception;
use super::subscription::Hooks;
use super::watch::{self, Arguments, Questions, Wrapper, Wrappers, wrappers};
use super::{calls, events, library};
use crate::imports;

pub(super) static CUDA: Cuda = Cuda::new(&CUDA.devices, &HOOKS, &WRAPPERS);

static WRAPPERS: Wrappers = Wrappers {
    general: wrappers!(on_wrapped_call, rows 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17),
    launchers: [
        on_launch::<0>,
        on_launch::<1>,
        on_launch::<2>,
        on_launch::<3>,
    ],
};

/// Registering runs tools, which may call CUDA and so come back here. Nobody may wait for it.
static IS_REGISTERED: AtomicBool = AtomicBool::new(false);

static QUESTIONS: Questions = Questions::new(wrappers!(on_question, rows 0));

static HOOKS: Hooks = Hooks {
    callback: on_callback,
    clock: read_clock,
    request_buffer,
    return_buffer,
    interceptions: &[
        Interception::new(ClientFunction::Subscribe, subscribe),
        Interception::new(ClientFunction::SubscribeV2, subscribe_v2),
        Interception::new(ClientFunction::RegisterBuffers, register_buffers),
    ],
    questions: &QUESTIONS,
};

/// The driver calls this from `cuInit`, where `CUDA_INJECTION64_PATH` names this library.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    guard(start_other_tool);
    CUDA.session
        .as_driver_starts(|| _ = crate::first_entry(register));
    1
}

/// Loads and starts the tool that the driver's hook named before it named us, if there was one.
fn start_other_tool() -> Option<c_int> {
    let path = std::env::var_os(environment::OTHER_CUDA_TOOL).filter(|path| !path.is_empty())?;
    let path = CString::new(path.into_vec()).ok()?;

    // SAFETY: the user has named this library for the driver's hook, which calls that function with
    // no arguments. The library is never closed.
    unsafe {
        let tool = NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_NOW))?;
        let start = NonNull::new(libc::dlsym(tool.as_ptr(), c"InitializeInjection".as_ptr()))?;
        let start = transmute::<NonNull<c_void>, extern "C" fn() -> c_int>(start);
        Some(start())
    }
}

/// Joins a program that has loaded the driver already.
pub(crate) fn attach_if_running() {
    if driver::symbol(c"cuInit").is_some() {
        register();
    }
}

/// Tells the user if the program has loaded the driver, and another tool has kept us out of it.
pub(crate) fn report_if_kept_out() {
    if IS_REGISTERED.load(Acquire) || !recorder::is_attached() {
        return;
    }

    let mut taken = hooks::taken(imports::own_path()).into_iter();
    if let Some(hook) = taken.find(|hook| hook.name == hooks::CUDA_TOOL)
        && driver::symbol(c"cuInit").is_some()
    {
        let text = format!(
            "CUDA was not recorded, because another profiler holds the driver's hook: {hook}. To \
             use both, have that profiler start `kernscope record --level watch`."
        );
        notice(Platform::CUDA, &text);
    }
}

fn register() {
    if !IS_REGISTERED.swap(true, AcqRel) {
        static BACKEND: &Cuda = &CUDA;
        kernscope_core::register(&BACKEND);
    }
}

/// What each of the `watch` level's general wrappers calls.
///
/// # Safety
/// The arguments must be those that the wrapper with this index was given.
#[inline(never)]
unsafe fn on_wrapped_call(index: usize, arguments: &Arguments) -> i32 {
    // SAFETY: the index and the arguments are passed on as they were given.
    unsafe { watch::on_call(&CUDA, index, arguments) }
}

/// The wrapper of the launcher with this index.
///
/// # Safety
/// It must be called only through that launcher's slot.
#[allow(clippy::too_many_arguments, reason = "`cuLaunchKernel` has as many")]
#[rustfmt::skip]
unsafe extern "C-unwind" fn on_launch<const INDEX: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64,
) -> i32 {
    // SAFETY: the arguments are passed on as they were given.
    unsafe { watch::on_launch::<INDEX>(&CUDA, &[a, b, c, d, e, f, g, h, i, j, k]) }
}

/// What each wrapper of a question calls.
///
/// # Safety
/// The arguments must be those that the wrapper with this index was given.
#[inline(never)]
unsafe fn on_question(index: usize, arguments: &Arguments) -> i32 {
    let is_traced = CUDA.session.is_subscribed() && !CUDA.watch.is_on() && !CUDA.is_forked_child();
    // SAFETY: the index and the arguments are passed on as they were given.
    unsafe { QUESTIONS.on_call(index, arguments, is_traced) }
}

/// CUPTI's one callback.
unsafe extern "C" fn on_callback(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    if data.is_null() || CUDA.is_forked_child() {
        return;
    }

    if domain == domain::DRIVER || domain == domain::RUNTIME {
        // SAFETY: in these two domains CUPTI passes the data of the call with this id.
        unsafe { calls::on_call(&CUDA, domain, id, &*data.cast()) };
    } else {
        // SAFETY: CUPTI passes the struct that goes with the domain and id.
        unsafe { on_event(domain, id, data) };
    }
}

/// # Safety
/// `data` must be the struct that goes with the domain and id.
#[cold]
#[inline(never)]
unsafe fn on_event(domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the arguments are passed on as they were given.
    guard(|| unsafe { events::on_event(&CUDA, domain, id, data) });
}

extern "C" fn read_clock() -> u64 {
    CUDA.session.read_clock()
}

unsafe extern "C" fn request_buffer(address: *mut *mut u8, bytes: *mut usize, records: *mut usize) {
    let buffer = guard(|| CUDA.activity.lend_buffer()).flatten();

    // SAFETY: CUPTI gives three valid places. Without a buffer, it counts records as dropped.
    unsafe {
        *address = buffer.map_or(std::ptr::null_mut(), |buffer| buffer.as_ptr().cast());
        *bytes = buffer.map_or(0, |buffer| buffer.len());
        // Zero sets no limit on the number of records.
        *records = 0;
    }
}

unsafe extern "C" fn return_buffer(
    context: Handle,
    stream: u32,
    address: *mut u8,
    _: usize,
    valid_bytes: usize,
) {
    // SAFETY: CUPTI is done with the buffer, and has filled so many bytes of it with records.
    guard(|| unsafe {
        CUDA.activity
            .take_back(context, stream, address, valid_bytes)
    });
}

/// Defines what a profiler of the program calls in place of a function of CUPTI.
macro_rules! intercept {
    ($name:ident = $function:expr) => {
        unsafe extern "C" fn $name(a: Handle, b: Handle, c: Handle, d: Handle) -> u32 {
            // CUPTI was loaded, and had the function, before any call was sent here.
            let Some(original) = library::loaded().and_then(|cupti| cupti.original($function))
            else {
                return u32::MAX;
            };
            guard(|| CUDA.pc_sampling.end());
            guard(crate::counters::before_other_work);
            guard(|| CUDA.session.step_aside(&CUDA.activity));

            // SAFETY: this is the program's own call. All its arguments are in registers, so a
            // function that takes fewer than four leaves the rest unread.
            unsafe { original(a, b, c, d) }
        }
    };
}

intercept!(subscribe = ClientFunction::Subscribe);
intercept!(subscribe_v2 = ClientFunction::SubscribeV2);
intercept!(register_buffers = ClientFunction::RegisterBuffers);
