//! The functions through which AMD's libraries reach us.
//!
//! The HSA runtime calls [`OnLoad`] as it starts. That is the only hook that is set by default,
//! because it is the only one that a process survives without our library. We then make ourselves
//! known to rocprofiler-register, which gives [`rocprofiler_set_api_table`] the tables that it has
//! kept and those that come later. With the early hook it does so from the first table on.
//!
//! We pass each table on to rocprofiler-sdk before we wrap it, so our wrappers are the outermost.
//! The SDK calls [`rocprofiler_configure`] as it starts, and hands us the tables that it gets.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::{guard, quietly};
use kernscope_vendors::hooks;
use kernscope_vendors::library::Library;
use kernscope_vendors::rocm::{self, Version};

use super::arguments::call;
use super::attach::{self, Table};
use super::roctx::Table::{Control, Core, Naming};
use super::sdk::{Session, loading};
use super::state::ROCM;
use crate::first_entry;
use crate::imports::own_path;

const REGISTER_TABLES: &CStr = c"rocprofiler_register_library_api_table";

/// The tables that rocprofiler-sdk hands over, by their bit in `rocprofiler_intercept_table_t`.
const SDK_TABLES: [Table; 9] = [
    Table::Hsa,
    Table::Hip,
    Table::HipCompiler,
    Table::Roctx(Core),
    Table::Roctx(Control),
    Table::Roctx(Naming),
    Table::Rccl,
    Table::RocDecode,
    Table::RocJpeg,
];

/// A library's tables, as rocprofiler-register passes them.
#[derive(Clone, Copy)]
struct Registration<'a> {
    library: &'a CStr,
    version: u64,
    /// How many times the library has registered before.
    instance: u64,
    tables: &'a [*mut u64],
}

impl Registration<'_> {
    /// # Safety
    /// The tables must be those of the library that is named.
    unsafe fn pass_to(self, sdk: Library) {
        let arguments = [
            self.library.as_ptr() as u64,
            self.version,
            self.instance,
            self.tables.as_ptr() as u64,
            self.tables.len() as u64,
        ];
        // SAFETY: the SDK's function takes just what ours does.
        unsafe { loading::call_sdk(sdk, c"rocprofiler_set_api_table", arguments) };
    }

    /// # Safety
    /// The tables must be those of the library that is named.
    unsafe fn take(self) {
        let kinds: &[Table] = match self.library.to_bytes() {
            b"hsa" => &[Table::Hsa],
            b"hip" => &[Table::Hip],
            b"hip_compiler" => &[Table::HipCompiler],
            b"roctx" => &[Core, Control, Naming].map(Table::Roctx),
            b"rccl" => &[Table::Rccl],
            b"rocdecode" => &[Table::RocDecode],
            b"rocjpeg" => &[Table::RocJpeg],
            _ => &[],
        };

        let version = Version::from_registration(self.version);
        for (kind, table) in kinds.iter().zip(self.tables) {
            // SAFETY: the library passes its tables in this order.
            unsafe { attach::take(*kind, version, *table) };
        }
    }
}

/// Lets rocprofiler-register and rocprofiler-sdk find us among the process's symbols. Unlike a
/// variable, that is not passed on to children.
pub(crate) fn offer_to_register() {
    if !hooks::is_register_taken(own_path()) {
        Library::make_global(own_path());
    }
}

/// The HSA runtime calls this where `HSA_TOOLS_LIB` names this library.
///
/// # Safety
/// `root` must be the runtime's `HsaApiTable`.
#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(root: *mut u64) -> bool {
    let attach = || {
        let had_hip = ROCM.hip.version.get().is_some();
        if ROCM.work.hsa.get().is_none() {
            offer_to_register();
            ask_register_for_earlier_tables();
        }
        if ROCM.work.hsa.get().is_none() {
            // SAFETY: the runtime has just passed its table.
            unsafe { take_hsa_without_register(root) };
        }

        attach::find_hip();
        if !had_hip {
            attach::record_first_call();
        }
    };
    first_entry(attach).is_some()
}

/// rocprofiler-register keeps the tables that no tool took, from ROCm 7 on.
fn ask_register_for_earlier_tables() {
    let name = c"rocprofiler_register_invoke_nonpropagated_registrations";
    if let Some(invoke) = rocm::loaded(rocm::REGISTER).and_then(|register| register.symbol(name)) {
        // SAFETY: the function takes nothing.
        unsafe { call(invoke.as_ptr() as u64, []) };
    }
}

/// Takes HSA's table where rocprofiler-register is missing, is too old, or serves another tool.
///
/// # Safety
/// `root` must be the runtime's `HsaApiTable`.
unsafe fn take_hsa_without_register(root: *mut u64) {
    let registration = Registration {
        library: c"hsa",
        version: 0,
        instance: ROCM.attached.lives.load(Relaxed),
        tables: &[root],
    };

    let has_other_tool = rocm::loaded(rocm::SDK).is_some_and(loading::has_started);
    if has_other_tool && ROCM.sdk.get().is_none() && registration.instance == 0 {
        join_other_tool();
    } else if loading::is_allowed()
        && let Some(sdk) = loading::find()
    {
        // SAFETY: the table is HSA's.
        unsafe { registration.pass_to(sdk) };
    }
    // SAFETY: the table is HSA's.
    unsafe { registration.take() };
}

/// Another tool has started rocprofiler-sdk, so rocprofiler-register gives every table to that.
fn join_other_tool() {
    if let Some(sdk) = rocm::loaded(rocm::SDK) {
        loading::join_late(sdk, configure as *const ());
    }

    // An older SDK takes no more tools. So the libraries that have yet to register tell us too.
    let replacement = (REGISTER_TABLES, register_tables as *const c_void);
    // SAFETY: the replacement passes its call on unchanged.
    unsafe { crate::imports::redirect(&|_| true, &[replacement]) };
}

/// Stands in for `rocprofiler_register_library_api_table`.
unsafe extern "C" fn register_tables(
    library: *const c_char,
    import: u64,
    version: u32,
    tables: *const *mut u64,
    count: u64,
    id: u64,
) -> c_int {
    let find = || rocm::loaded(rocm::REGISTER)?.symbol(REGISTER_TABLES);
    let function = guard(find)
        .flatten()
        .map_or(0, |found| found.as_ptr() as u64);
    let arguments = [
        library as u64,
        import,
        version.into(),
        tables as u64,
        count,
        id,
    ];

    // SAFETY: this is the call that a library made, with its name and its tables.
    unsafe {
        let status = call(function, arguments);
        guard(|| registration(library, version.into(), 0, tables, count).map(|new| new.take()));
        status as c_int
    }
}

/// # Safety
/// `library` must be null or a C string, and `tables` null or a list of `count` addresses.
unsafe fn registration<'a>(
    library: *const c_char,
    version: u64,
    instance: u64,
    tables: *const *mut u64,
    count: u64,
) -> Option<Registration<'a>> {
    if library.is_null() || tables.is_null() {
        return None;
    }
    // SAFETY: neither is null, so both are valid.
    unsafe {
        Some(Registration {
            library: CStr::from_ptr(library),
            version,
            instance,
            tables: std::slice::from_raw_parts(tables, count as usize),
        })
    }
}

/// rocprofiler-register calls this with each library's tables.
///
/// # Safety
/// The arguments must be a library's name, and a list of `count` of its tables.
#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    library: *const c_char,
    version: u64,
    instance: u64,
    tables: *const *mut u64,
    count: u64,
) -> c_int {
    // SAFETY: the arguments are passed on as they were given.
    first_entry(|| unsafe {
        let registration = registration(library, version, instance, tables, count)?;
        if let Some(sdk) = loading::find() {
            offer_to_register();
            registration.pass_to(sdk);
        }
        registration.take();
        Some(())
    });
    0
}

/// `rocprofiler_tool_configure_result_t`.
#[repr(C)]
struct Tool {
    size: usize,
    initialize: Option<extern "C" fn(*const c_void, *mut c_void) -> c_int>,
    finalize: Option<extern "C" fn(*mut c_void)>,
    data: usize,
}

/// What we are to an SDK that we take device work from.
static TRACING_TOOL: Tool = Tool {
    size: size_of::<Tool>(),
    initialize: Some(initialize),
    finalize: Some(finalize),
    data: 0,
};

/// What we are to an SDK that only hands us the tables.
static IDLE_TOOL: Tool = Tool {
    initialize: None,
    finalize: None,
    ..TRACING_TOOL
};

/// rocprofiler-sdk calls this in each tool that it finds.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure(
    version: u32,
    version_text: *const c_char,
    priority: u32,
    client: *mut c_void,
) -> Option<&'static Tool> {
    configure(version, version_text, priority, client)
}

/// The address of an exported function may be that of another tool's, so this one is not exported.
extern "C" fn configure(
    version: u32,
    _version_text: *const c_char,
    _priority: u32,
    _client: *mut c_void,
) -> Option<&'static Tool> {
    first_entry(|| {
        let sdk = rocm::loaded(rocm::SDK)?;
        // The SDK may find us both by the name that we gave it and among the process's symbols.
        if ROCM.attached.is_configured.swap(true, Relaxed) {
            return None;
        }

        let all_tables = (1 << SDK_TABLES.len()) - 1;
        let arguments = [on_table as *const () as u64, all_tables, 0];
        // SAFETY: the callback has the header's signature, and needs no data.
        unsafe {
            loading::call_sdk(
                sdk,
                c"rocprofiler_at_intercept_table_registration",
                arguments,
            )
        };

        // Once we intercept the queues, a second source would record every kernel again.
        let can_trace = Version::from_registration(version.into()) >= rocm::OLDEST_SDK
            && loading::is_allowed()
            && ROCM.interceptor.get().is_none();
        Some(if can_trace { &TRACING_TOOL } else { &IDLE_TOOL })
    })?
}

extern "C" fn initialize(_finalize: *const c_void, _data: *mut c_void) -> c_int {
    guard(|| {
        // SAFETY: `configure` has checked the version of the SDK, which is initialising us.
        let session = unsafe { Session::start(rocm::loaded(rocm::SDK)?, &ROCM.work) }?;
        ROCM.sdk.set(session).ok()
    });
    0
}

extern "C" fn finalize(_data: *mut c_void) {
    if let Some(session) = ROCM.sdk.get() {
        guard(|| quietly(|| session.finalize()));
    }
}

/// A `rocprofiler_intercept_library_cb_t`. Each table comes by itself.
unsafe extern "C" fn on_table(
    bit: u32,
    version: u64,
    _instance: u64,
    tables: *const *mut u64,
    count: u64,
    _data: *mut c_void,
) {
    if let Some(kind) = SDK_TABLES.get(bit.trailing_zeros() as usize)
        && count > 0
    {
        // SAFETY: the SDK passes the table that the bit stands for.
        guard(|| unsafe { attach::take(*kind, Version::from_registration(version), *tables) });
    }
}
