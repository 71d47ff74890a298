//! Makes room for Triton's Proton, which loads a copy of CUPTI of its own.
//!
//! The driver serves only the first copy that subscribes, even after that one has been taken out.
//! So where Proton has been imported, ours stays out. Where it has not, Proton is told to load ours,
//! and then it is a profiler like any other, for which we step aside.

use std::ffi::{CStr, CString, c_char};
use std::fs::{self, DirBuilder};
use std::hash::BuildHasher;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use foldhash::quality::FixedState;

use super::library::Cupti;
use crate::imports;

/// The library that `import triton.profiler` loads, and that the rest of Triton does not.
const PROTON_LIBRARY: &[u8] = b"/libproton.so";
/// Proton loads the file of this name from the folder in this variable.
const CUPTI_FILE: &str = "libcupti.so";
const CUPTI_FOLDER: &CStr = c"TRITON_CUPTI_LIB_PATH";

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

pub(super) fn is_imported() -> bool {
    !imports::object_paths(&|path| path.ends_with(PROTON_LIBRARY)).is_empty()
}

/// Has a Proton that is imported later load this CUPTI, unless the user has named one for it.
pub(super) fn offer(cupti: &Cupti) {
    // SAFETY: both names are C strings, and only the presence of the results is used.
    let is_needed = unsafe {
        !libc::dlsym(libc::RTLD_DEFAULT, c"Py_GetVersion".as_ptr()).is_null()
            && libc::getenv(CUPTI_FOLDER.as_ptr()).is_null()
    };

    // Without the link, Proton fails with its own message that CUPTI is taken.
    if is_needed && let Ok(folder) = link_to(cupti) {
        let parts = [CUPTI_FOLDER.to_bytes(), folder.as_os_str().as_bytes()];
        _ = CString::new(parts.join(&b'=')).map(add_variable);
    }
}

/// A folder beside this library in which [`CUPTI_FILE`] leads to this CUPTI. It outlasts the
/// recording, as the driver's choice of a CUPTI does.
fn link_to(cupti: &Cupti) -> io::Result<PathBuf> {
    let target = fs::canonicalize(imports::path_of(cupti.version as *const _))?;

    let name = format!("cupti-{:016x}", FixedState::default().hash_one(&target));
    let folder = fs::canonicalize(imports::own_path())?.with_file_name(name);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)?;

    match symlink(target, folder.join(CUPTI_FILE)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(folder),
    }
}

/// Adds a `NAME=value` to the environment. `setenv` would free the old list, which another thread
/// may be reading.
fn add_variable(variable: CString) {
    // SAFETY: `environ` is an aligned word, which holds null or a list that ends with null. The new
    // list and its variable are never freed.
    unsafe {
        let environment = AtomicPtr::from_ptr(&raw mut environ);
        let old = environment.load(Acquire);

        let mut list = Vec::new();
        while !old.is_null() && !(*old.add(list.len())).is_null() {
            list.push(*old.add(list.len()));
        }
        list.extend([variable.into_raw(), std::ptr::null_mut()]);

        // If the program has changed its environment meanwhile, that change stands.
        _ = environment.compare_exchange(old, list.leak().as_mut_ptr(), AcqRel, Acquire);
    }
}
