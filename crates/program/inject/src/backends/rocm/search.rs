//! Finds HIP's tables in memory, where nothing hands them to us.
//!
//! HIP's own callback for tracers passes a private struct whose layout changes with each release.
//! A table is safer: it is a size and then pointers into HIP's code, and a call confirms it.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use kernscope_vendors::library::Library;
use kernscope_vendors::rocm;

use super::arguments::call;
use crate::imports::path_of;

/// How many functions each table may have. HIP 6.1 has some 440 in the first.
const RUNTIME_FUNCTIONS: Range<u64> = 400..1000;
const COMPILER_FUNCTIONS: Range<u64> = 9..10;
/// What a table's first slot returns while it is being confirmed.
const PROOF: u64 = 0x6b65_726e;

/// The addresses of HIP's tables, each of which begins with its size.
pub(super) struct HipTables {
    pub(super) runtime: *mut u64,
    pub(super) compiler: Option<*mut u64>,
}

/// HIP's function `hipApiName`, which goes through the first slot of the table and starts nothing.
#[derive(Clone, Copy)]
pub(super) struct Probe(u64);

impl Probe {
    /// Gives nothing if HIP is not loaded.
    pub(super) fn of_loaded_hip() -> Option<Self> {
        let function = rocm::loaded(rocm::HIP)?.symbol(c"hipApiName")?;
        Some(Self(function.as_ptr() as u64))
    }

    pub(super) fn library_path(self) -> &'static Path {
        path_of(self.0 as _)
    }

    /// HIP fills its table, and offers it to rocprofiler-register, in its first call.
    pub(super) fn call(self) -> u64 {
        // SAFETY: the function takes any number.
        unsafe { call(self.0, [1]) }
    }

    pub(super) fn find_tables(self) -> Option<HipTables> {
        let mut hip = Segments::around(self.0);
        // A tool of rocprofiler-sdk may have had the SDK put its own wrappers in the slots.
        let in_sdk = |sdk: Library| sdk.symbol(c"rocprofiler_set_api_table");
        if let Some(function) = rocm::loaded(rocm::SDK).and_then(in_sdk) {
            hip.code
                .extend(Segments::around(function.as_ptr() as u64).code);
        }

        let runtime = hip.only_table(RUNTIME_FUNCTIONS)?;
        let compiler = hip.only_table(COMPILER_FUNCTIONS);
        self.goes_through(runtime).then(|| HipTables {
            runtime: runtime[0].as_ptr(),
            compiler: compiler.map(|table| table[0].as_ptr()),
        })
    }

    fn goes_through(self, table: &[AtomicU64]) -> bool {
        extern "C" fn proof() -> u64 {
            PROOF
        }

        let own = table[1].swap(proof as *const () as u64, SeqCst);
        let answer = self.call();
        table[1].store(own, SeqCst);
        answer == PROOF
    }
}

/// The segments of the library that holds an address.
#[derive(Default)]
struct Segments {
    address: u64,
    code: Vec<Range<u64>>,
    writable: Vec<Range<u64>>,
}

impl Segments {
    /// The library must stay loaded for ever, as one that [`Library`] has opened does.
    fn around(address: u64) -> Self {
        let mut segments = Self {
            address,
            ..Self::default()
        };
        // SAFETY: the data is what the callback takes.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut segments).cast()) };
        segments
    }

    /// The table that has so many functions, if there is exactly one.
    fn only_table(&self, functions: Range<u64>) -> Option<&'static [AtomicU64]> {
        let mut tables = Vec::new();
        for segment in &self.writable {
            let start = segment.start.next_multiple_of(8);
            let count = segment.end.saturating_sub(start) as usize / 8;
            // SAFETY: the segment stays mapped, and its words are read atomically.
            let words = unsafe { std::slice::from_raw_parts(start as *const AtomicU64, count) };
            tables.extend((0..count).filter_map(|at| self.table_at(&words[at..], &functions)));
        }

        match tables[..] {
            [table] => Some(table),
            _ => None,
        }
    }

    /// The table that `words` begins with, if it looks like one. A few slots may be empty.
    fn table_at<'a>(
        &self,
        words: &'a [AtomicU64],
        functions: &Range<u64>,
    ) -> Option<&'a [AtomicU64]> {
        let bytes = words[0].load(SeqCst);
        let slots = (bytes / 8).checked_sub(1)?;
        if !bytes.is_multiple_of(8) || !functions.contains(&slots) {
            return None;
        }

        let table = words.get(..=slots as usize)?;
        let is_code = |address: &u64| self.code.iter().any(|code| code.contains(address));
        let addresses = table.iter().map(|slot| slot.load(SeqCst));
        let in_code = addresses.filter(is_code).count() as u64;
        (in_code * 10 >= slots * 9).then_some(table)
    }
}

/// Fills the [`Segments`] that is its data, and stops, if this library holds its address.
unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
    // SAFETY: the loader passes a library with its headers, and the data of `Segments::around`.
    let (library, headers, found) = unsafe {
        let library = &*library;
        let headers = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
        (library, headers, &mut *data.cast::<Segments>())
    };
    let segments_with = |flag: u32| -> Vec<Range<u64>> {
        let loaded = headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD);
        loaded
            .filter(|header| header.p_flags & flag != 0)
            .map(|header| {
                let start = library.dlpi_addr + header.p_vaddr;
                start..start + header.p_memsz
            })
            .collect()
    };

    let code = segments_with(libc::PF_X);
    if !code.iter().any(|code| code.contains(&found.address)) {
        return 0;
    }
    found.code = code;
    found.writable = segments_with(libc::PF_W);
    1
}
