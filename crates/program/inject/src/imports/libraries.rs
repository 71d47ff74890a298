//! Questions about the libraries that are loaded.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

/// The files that the process has mapped.
pub(crate) fn mapped_files() -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();

    let mut paths = Vec::new();
    for line in maps.split(|byte| *byte == b'\n') {
        if let Some(start) = line.iter().position(|byte| *byte == b'/') {
            paths.push(PathBuf::from(OsStr::from_bytes(&line[start..])));
        }
    }

    paths.dedup();
    paths
}

/// The file of this library.
pub(crate) fn own_path() -> &'static Path {
    path_of(own_path as *const c_void)
}

/// As [`file_of`], but as a path.
pub(crate) fn path_of(address: *const c_void) -> &'static Path {
    Path::new(OsStr::from_bytes(file_of(address)))
}

/// The file of the library that holds an address, or the empty text. The text is interned, so it
/// outlives the library.
pub(crate) fn file_of(address: *const c_void) -> &'static [u8] {
    // SAFETY: zeroes are a valid `Dl_info`, and `dladdr` only compares the address.
    let info = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        info
    };
    if info.dli_fname.is_null() {
        return b"";
    }

    // SAFETY: the loader gave a C string, which it keeps while the library is loaded.
    let path = unsafe { CStr::from_ptr(info.dli_fname) };
    kernscope_core::text(kernscope_core::intern(path.to_bytes()))
}

/// A function of the first of these libraries that is loaded, which then stays loaded.
pub(crate) fn symbol_of(libraries: &[&CStr], name: &CStr) -> Option<NonNull<c_void>> {
    let open = |file: &&CStr| {
        // SAFETY: the name is a C string, and this loads nothing.
        NonNull::new(unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
    };

    let symbol = libraries.iter().find_map(open).and_then(|library| {
        // SAFETY: the handle is open, and the name is a C string.
        NonNull::new(unsafe { libc::dlsym(library.as_ptr(), name.as_ptr()) })
    });

    // SAFETY: the call takes no argument. It keeps our failures from the program's `dlerror`.
    unsafe { libc::dlerror() };
    symbol
}
