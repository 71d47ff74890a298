//! Decides whether rocprofiler-sdk is to be in the process, and passes the tables on to it.

use std::ffi::{CStr, c_int};
use std::path::Path;

use kernscope_core::{notice, options};
use kernscope_format::Platform;
use kernscope_format::options::RocmSource;
use kernscope_vendors::library::Library;
use kernscope_vendors::{hooks, rocm};

use crate::backends::rocm::arguments::call;
use crate::counters;
use crate::imports::{own_path, path_of};

/// The variable that `rocprofiler_force_configure` sets. With it, a child that has no SDK aborts.
const FORCE_LOAD: &CStr = c"ROCPROFILER_REGISTER_FORCE_LOAD";

/// Whether the user lets us take device work from the SDK.
pub(crate) fn is_allowed() -> bool {
    options().rocm_source != Some(RocmSource::Intercept)
}

/// The SDK that is to get the tables. It is loaded now if we or another tool need it.
pub(crate) fn find() -> Option<Library> {
    if let Some(sdk) = rocm::loaded(rocm::SDK) {
        return Some(sdk);
    }

    // rocprofiler-register would have loaded the SDK for another tool, had it not found us.
    let has_other_tools = !hooks::SDK_TOOLS.others(own_path()).is_empty();
    let files = if has_other_tools {
        rocm::SDK
    } else if is_allowed() {
        rocm::USABLE_SDK
    } else {
        return None;
    };

    // An SDK from elsewhere may be of another release than the runtime, such as one that PyTorch
    // brings. So it is used only where the user has asked for something that needs it.
    let is_needed = options().rocm_source == Some(RocmSource::Sdk) || counters::is_asked();
    // SAFETY: the list is one of that module's.
    let found = unsafe {
        let beside = runtime_folder().and_then(|folder| rocm::open_in(folder, files));
        beside.or_else(|| (is_needed || has_other_tools).then(|| rocm::open(files))?)
    };

    let tell = |reason: &String| {
        let text = format!("AMD's rocprofiler-sdk does not load ({reason}). Reinstall it.");
        notice(Platform::ROCM, &text);
    };
    let sdk = found?.inspect_err(tell).ok()?;

    // rocprofiler-register would have made its functions global, and a tool may rely on that.
    if has_other_tools && let Some(function) = sdk.symbol(c"rocprofiler_set_api_table") {
        Library::make_global(path_of(function.as_ptr() as _));
    }
    Some(sdk)
}

/// The folder of the ROCm that this process uses.
fn runtime_folder() -> Option<&'static Path> {
    let function = |files, name| rocm::loaded(files)?.symbol(name);
    let found = function(rocm::HSA, c"hsa_init")
        .or_else(|| function(rocm::REGISTER, c"rocprofiler_register_library_api_table"))?;
    path_of(found.as_ptr() as _).parent()
}

/// Whether the SDK has started, and so has chosen its tools.
pub(crate) fn has_started(sdk: Library) -> bool {
    let mut status: c_int = 0;
    // SAFETY: the function takes the place of an `int`.
    unsafe { call_sdk(sdk, c"rocprofiler_is_initialized", [&raw mut status as u64]) };
    status != 0
}

/// Asks an SDK that has started to take one more tool. It does from ROCm 7.14 on.
pub(crate) fn join_late(sdk: Library, configure: *const ()) {
    // SAFETY: `configure` is our `rocprofiler_configure`. The SDK itself changes the environment
    // in this call, so undoing that is no less safe.
    unsafe {
        let was_set = !libc::getenv(FORCE_LOAD.as_ptr()).is_null();
        call_sdk(sdk, c"rocprofiler_force_configure", [configure as u64]);
        if !was_set && !libc::getenv(FORCE_LOAD.as_ptr()).is_null() {
            libc::unsetenv(FORCE_LOAD.as_ptr());
        }
    }
}

/// Calls one of the SDK's functions, if it has it.
///
/// # Safety
/// The arguments must be valid for the function.
pub(crate) unsafe fn call_sdk<const N: usize>(sdk: Library, name: &CStr, arguments: [u64; N]) {
    if let Some(function) = sdk.symbol(name) {
        // SAFETY: the arguments are passed on as they were given.
        unsafe { call(function.as_ptr() as u64, arguments) };
    }
}
