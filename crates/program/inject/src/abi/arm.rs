//! Sets tracing up from inside a program that no `kernscope record` started.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use kernscope_format::Platform;
use kernscope_vendors::hooks::{self, List};

use crate::imports;

/// A runtime that reads its hook once, so that it cannot be traced if it has started.
struct ReadsOnce {
    platform: Platform,
    hook: List,
    /// The beginning of the name of its library's file.
    library: &'static str,
}

const READ_ONCE: [ReadsOnce; 2] = [
    ReadsOnce {
        platform: Platform::OPENCL,
        hook: hooks::OPENCL_LAYERS,
        library: "libOpenCL",
    },
    ReadsOnce {
        platform: Platform::ROCM,
        hook: hooks::HSA_TOOLS,
        library: "libhsa-runtime64",
    },
];

/// Hooks the runtimes that have yet to start, and joins CUDA if it has. Returns one bit for each
/// platform that was loaded too early to be hooked.
pub(super) fn arm() -> u32 {
    let library = imports::own_path();
    let library = std::path::absolute(library).unwrap_or(library.into());
    let mut changes = hooks::hooks(&library);
    changes.retain(|(name, value)| std::env::var_os(name).as_ref() != Some(value));

    let mut late = 0;
    for runtime in READ_ONCE {
        let is_new = changes.iter().any(|(name, _)| *name == runtime.hook.name);
        if is_new && is_loaded(runtime.library) {
            late |= 1 << runtime.platform.0;
        }
    }

    for (name, value) in changes {
        set_variable(name, &value);
    }
    #[cfg(target_arch = "x86_64")]
    crate::backends::rocm::offer_to_register();
    crate::backends::cuda::attach_if_running();
    late
}

fn is_loaded(library: &str) -> bool {
    let files = imports::mapped_files();
    let mut names = files.iter().filter_map(|file| file.file_name());
    names.any(|name| name.as_bytes().starts_with(library.as_bytes()))
}

/// This avoids the standard library's lock of the environment, which a forked child could inherit
/// while it is held.
fn set_variable(name: &str, value: &OsStr) {
    if let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value.as_bytes())) {
        // SAFETY: both are C strings. The header has the program arm the library before other
        // threads read the environment.
        unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) };
    }
}
