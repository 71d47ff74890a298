//! Loads CUPTI. A process loads it once, and keeps it.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{NonNull, null_mut};

use kernscope_core::intern;
use kernscope_core::sync::{Once, OnceLock};
use kernscope_format::{Attrs, Library, Platform, environment};
use kernscope_vendors::cupti;

use super::driver::{self, Handle};

/// The versions of CUPTI's interface from CUDA 12.0 to the end of CUDA 13.
const VERSIONS: Range<u32> = 18..140_000;
/// Before CUDA 12.6, which has this version, taking CUPTI out of the process breaks graphs.
const FIRST_VERSION_THAT_CAN_LEAVE: u32 = 24;
/// Before CUDA 13, which has this version, a batch of counted launches gives no values.
const FIRST_VERSION_THAT_COUNTS_BATCHES: u32 = 130_000;
/// CUDA 11.8 has the version of 12.0, and is told from it by its file's name.
const FILE_OF_CUDA_11: &str = "libcupti.so.11";
const COUNTER_LIBRARIES: [&str; 2] = ["libnvperf_host.so", "libnvperf_target.so"];

static CUPTI: OnceLock<Option<Cupti>> = OnceLock::new();

pub(super) type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);
pub(super) type RequestBuffer = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub(super) type ReturnBuffer = unsafe extern "C" fn(Handle, u32, *mut u8, usize, usize);
/// Any [`ClientFunction`]. Each takes up to four pointers.
pub(super) type ClientCall = unsafe extern "C" fn(Handle, Handle, Handle, Handle) -> u32;

/// The functions through which a profiler becomes CUPTI's client.
#[derive(Clone, Copy)]
pub(super) enum ClientFunction {
    Subscribe,
    SubscribeV2,
    RegisterBuffers,
}

impl ClientFunction {
    /// In the order of their numbers.
    const ALL: [Self; 3] = [Self::Subscribe, Self::SubscribeV2, Self::RegisterBuffers];

    pub(super) fn name(self) -> &'static CStr {
        match self {
            Self::Subscribe => c"cuptiSubscribe",
            Self::SubscribeV2 => c"cuptiSubscribe_v2",
            Self::RegisterBuffers => c"cuptiActivityRegisterCallbacks",
        }
    }
}

macro_rules! functions {
    ($($field:ident = $name:literal ($($argument:ty),*);)*) => {
        /// A loaded CUPTI. Each of its functions returns a `CUptiResult`.
        pub(super) struct Cupti {
            library: usize,
            /// The file and version, for messages.
            label: String,
            /// Whether this version may be taken out of the process.
            pub(super) can_leave: bool,
            /// Whether this version can count launches without waiting for each.
            pub(super) counts_batches: bool,
            pub(super) was_loaded_by_program: bool,
            /// Each [`ClientFunction`], as it was found before any was intercepted.
            originals: [Option<ClientCall>; ClientFunction::ALL.len()],
            $(pub(super) $field: unsafe extern "C" fn($($argument),*) -> u32,)*
        }

        impl Cupti {
            fn bind(library: Handle) -> Result<Self, String> {
                Ok(Self {
                    library: library as usize,
                    label: String::new(),
                    can_leave: false,
                    counts_batches: false,
                    was_loaded_by_program: false,
                    originals: ClientFunction::ALL.map(|function| {
                        // SAFETY: each of these takes pointers only, and returns a status.
                        unsafe { find(library, function.name()) }.ok()
                    }),
                    // SAFETY: each signature is that of CUPTI's header.
                    $($field: unsafe { find(library, $name) }?,)*
                })
            }
        }
    };
}

functions! {
    version = c"cuptiGetVersion"(*mut u32);
    result_string = c"cuptiGetResultString"(u32, *mut *const c_char);
    subscribe = c"cuptiSubscribe"(*mut Handle, Callback, *mut c_void);
    unsubscribe = c"cuptiUnsubscribe"(Handle);
    enable_callback = c"cuptiEnableCallback"(u32, Handle, u32, u32);
    finalize = c"cuptiFinalize"();
    set_thread_id_type = c"cuptiSetThreadIdType"(u32);
    register_clock = c"cuptiActivityRegisterTimestampCallback"(extern "C" fn() -> u64);
    register_buffers = c"cuptiActivityRegisterCallbacks"(RequestBuffer, ReturnBuffer);
    set_attribute = c"cuptiActivitySetAttribute"(u32, *mut usize, *mut c_void);
    enable = c"cuptiActivityEnable"(u32);
    disable = c"cuptiActivityDisable"(u32);
    flush = c"cuptiActivityFlushAll"(u32);
    next_record = c"cuptiActivityGetNextRecord"(*mut u8, usize, *mut *mut u8);
    dropped = c"cuptiActivityGetNumDroppedRecords"(Handle, u32, *mut usize);
    device_id = c"cuptiGetDeviceId"(Handle, *mut u32);
    stream_id = c"cuptiGetStreamIdEx"(Handle, Handle, u8, *mut u32);
    node_id = c"cuptiGetGraphNodeId"(Handle, *mut u64);
}

/// CUPTI, if it has been loaded.
#[inline]
pub(super) fn loaded() -> Option<&'static Cupti> {
    CUPTI.get()?.as_ref()
}

/// Loads the CUPTI that matches the program, or tells the user why that is not possible.
pub(super) fn load() -> Option<&'static Cupti> {
    CUPTI.get_or_init(search).as_ref()
}

fn search() -> Option<Cupti> {
    let mapped = crate::imports::mapped_files();
    let mut refusals = Vec::new();

    for path in cupti::candidates(&mapped, driver::version().major) {
        match Cupti::open(&path) {
            Ok(mut cupti) => {
                cupti.was_loaded_by_program = mapped.iter().any(|file| cupti::is_cupti(file));
                return Some(cupti);
            }
            Err(why) => refusals.push(format!("{}: {why}", path.display())),
        }
    }

    if refusals.is_empty() {
        refusals.push("Kernscope needs CUDA 12 or 13".into());
    }
    let text = format!(
        "{}: no usable CUPTI was found ({}). {}",
        without_cupti(),
        refusals.join("; "),
        remedy()
    );
    kernscope_core::notice(Platform::CUDA, &text);
    None
}

/// What the user loses if CUPTI cannot be used.
pub(super) fn without_cupti() -> &'static str {
    if kernscope_core::windows::are_possible() {
        "CUDA has no full windows"
    } else {
        "CUDA is not traced"
    }
}

/// How to get a CUPTI that the driver supports.
fn remedy() -> String {
    let driver::Version { major, minor, .. } = driver::version();
    let package = match major {
        ..13 => "nvidia-cuda-cupti-cu12",
        _ => "nvidia-cuda-cupti",
    };

    format!(
        "The driver runs CUDA {major}.{minor}: run `pip install '{package}=={major}.{minor}.*'`, \
         and set {} to its libcupti.so.{major}.",
        environment::CUPTI
    )
}

impl Cupti {
    fn open(path: &Path) -> Result<Self, String> {
        let mut cupti = Self::bind(open_library(path)?)?;

        let mut version = 0;
        // SAFETY: `version` is a valid place.
        unsafe { (cupti.version)(&mut version) };
        if !VERSIONS.contains(&version) {
            return Err(format!(
                "its version, {version}, is not that of CUDA 12 or 13"
            ));
        }

        let file = String::from_utf8_lossy(crate::imports::file_of(cupti.version as _));
        if version == VERSIONS.start && file.contains(FILE_OF_CUDA_11) {
            return Err("it belongs to CUDA 11, and not to 12 or 13".into());
        }
        cupti.can_leave = version >= FIRST_VERSION_THAT_CAN_LEAVE;
        cupti.counts_batches = version >= FIRST_VERSION_THAT_COUNTS_BATCHES;
        cupti.label = format!("{file}, version {version}");

        describe_library("CUPTI", cupti.version as _, version);
        if let Some(function) = driver::symbol(c"cuInit") {
            describe_library("CUDA driver", function.as_ptr(), driver::version().number);
        }
        Ok(cupti)
    }

    /// A function that not every version has.
    pub(super) fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the library is never closed, and a pointer is all that is made of the symbol.
        unsafe { find(self.library as Handle, name) }.ok()
    }

    /// Loads the libraries for counters and samples that lie beside CUPTI. CUPTI asks the loader for
    /// them by name, and that does not search the folder of a wheel.
    pub(super) fn load_counter_libraries(&self) {
        static ONCE: Once = Once::new();

        ONCE.call_once(|| {
            let cupti_path = crate::imports::path_of(self.version as *const _);
            for name in COUNTER_LIBRARIES {
                // Where one is missing, CUPTI's own search goes on, and its failure is reported.
                _ = open_library(&cupti_path.with_file_name(name));
            }
        });
    }

    /// CUPTI's own function, whether or not the program's calls of it are intercepted.
    pub(super) fn original(&self, function: ClientFunction) -> Option<ClientCall> {
        self.originals[function as usize]
    }

    /// Turns a failure into CUPTI's name for it.
    pub(super) fn check(&self, status: u32) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }

        let mut name = std::ptr::null();
        // SAFETY: the function stores a static C string, or nothing.
        let name = unsafe {
            (self.result_string)(status, &mut name);
            driver::text(name)
        };
        Err(format!("{} ({status})", String::from_utf8_lossy(name)))
    }

    /// Says that this CUPTI gave an error, and how to get another CUPTI.
    pub(super) fn blame(&self, error: String) -> String {
        format!("CUPTI ({}) gave {error}. {}", self.label, remedy())
    }

    /// How many records CUPTI has dropped since it was last asked.
    pub(super) fn dropped_records(&self, context: Handle, stream: u32) -> usize {
        let mut dropped = 0;
        // SAFETY: CUPTI checks the context, and `dropped` is a valid place.
        unsafe { (self.dropped)(context, stream, &mut dropped) };
        dropped
    }

    /// The ordinal of a context's device; for null, of this thread's context.
    pub(super) fn device_ordinal(&self, context: Handle) -> u32 {
        let mut ordinal = 0;
        // SAFETY: CUPTI checks the context, and `ordinal` is a valid place.
        unsafe { (self.device_id)(context, &mut ordinal) };
        ordinal
    }

    /// The id of a stream as device records have it, or zero.
    ///
    /// # Safety
    /// The stream must be one that the program is passing to CUDA.
    pub(super) unsafe fn queue(&self, context: Handle, stream: Handle, is_per_thread: bool) -> u64 {
        // The context tells whose default stream is meant, but CUPTI refuses another one's stream.
        for context in [context, null_mut()] {
            let mut id = 0;
            // SAFETY: the driver is given the same stream, and `id` is a valid place.
            if unsafe { (self.stream_id)(context, stream, is_per_thread.into(), &mut id) } == 0 {
                return id.into();
            }
        }
        0
    }
}

fn open_library(path: &Path) -> Result<Handle, String> {
    let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;

    // SAFETY: the name is a C string, and the library is never closed.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL) };
    if !library.is_null() {
        return Ok(library);
    }

    // SAFETY: the loader gives a C string or null.
    let error = String::from_utf8_lossy(unsafe { driver::text(libc::dlerror()) });
    let prefix = format!("{}: ", path.display());
    Err(error.trim_start_matches(&prefix).into())
}

/// # Safety
/// The library must be loaded, and `F` must be a pointer of the symbol's type.
unsafe fn find<F: Copy>(library: Handle, name: &CStr) -> Result<F, String> {
    const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };

    // SAFETY: the library is loaded, and the name is a C string.
    let symbol = unsafe { libc::dlsym(library, name.as_ptr()) };
    if symbol.is_null() {
        return Err(format!("it has no {}", name.to_string_lossy()));
    }

    // SAFETY: `F` is a pointer of the right type, and the symbol is not null.
    Ok(unsafe { std::mem::transmute_copy(&symbol) })
}

/// Records the library that holds `function`.
fn describe_library(name: &str, function: *const c_void, version: u32) {
    let library = Library {
        name: intern(name),
        path: intern(crate::imports::file_of(function)),
        version: intern(version.to_string()),
        platform: Platform::CUDA,
    };
    kernscope_core::describe(&library, Attrs::NONE);
}
