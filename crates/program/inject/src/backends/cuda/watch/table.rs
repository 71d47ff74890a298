//! Puts our wrappers into the table through which the driver's exported functions go.
//!
//! Each function that libcuda exports is a stub, which calls the driver's own code through a slot
//! in one writable table. Every caller ends up there, whether it was linked to the driver, used
//! `dlsym` or `cuGetProcAddress`, or fetched the address before we came. Storing a wrapper in a slot
//! changes no code and no symbol, and is one aligned store, so other threads may be calling.
//!
//! NVIDIA does not document the table. So nothing is changed unless the stub of every function
//! that matters has exactly one such slot, and the slots are distinct and lie together.

use std::ffi::CString;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use kernscope_core::api::Op;
use kernscope_core::require;
use kernscope_format::CallClass;

use super::shapes::{Shape, StreamAt};
use crate::backends::cuda::apis::DRIVER;
use crate::backends::cuda::layout::LaunchConfig;
use crate::backends::cuda::{driver, symbols};

/// No wrapped function takes more arguments than `cuLaunchKernel`.
pub(super) const MAX_ARGUMENTS: usize = 11;
/// The table of about 700 functions takes 6 KiB.
const MAX_TABLE_BYTES: usize = 64 << 10;
/// On x86-64, `call *offset(%rip)` and `jmp *offset(%rip)` begin with these bytes.
const INDIRECT_BRANCHES: [[u8; 2]; 2] = [[0xff, 0x15], [0xff, 0x25]];
const BRANCH_BYTES: usize = 6;

/// A call's arguments, each in a word of its own. Bits beyond an argument's size, and words beyond
/// the last argument, mean nothing.
pub(in crate::backends::cuda) type Arguments = [u64; MAX_ARGUMENTS];

/// Any wrapped function. All their arguments are integers or pointers, which the caller cleans up,
/// so one signature serves them all. A cancelled thread unwinds through it.
pub(in crate::backends::cuda) type Wrapper =
    unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> i32;

/// Makes 16 [`Wrapper`]s for each row, each of which calls `$handler(its index, &arguments)`.
macro_rules! wrappers {
    ($handler:path, rows $($row:literal)*) => {{
        #[allow(clippy::too_many_arguments, reason = "the driver's functions have as many")]
        unsafe extern "C-unwind" fn wrapper<const ROW: usize, const COLUMN: usize>(
            a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64,
        ) -> i32 {
            // SAFETY: the wrapper is only ever stored in the slot of the function with its index.
            unsafe { $handler(16 * ROW + COLUMN, &[a, b, c, d, e, f, g, h, i, j, k]) }
        }
        [$(wrappers!(@row $row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*].as_flattened()
    }};
    (@row $row:literal: $($column:literal)*) => {
        [$(wrapper::<$row, $column> as Wrapper),*]
    };
}
pub(in crate::backends::cuda) use wrappers;

/// One function of the driver that is wrapped.
#[derive(Clone, Copy)]
pub(super) struct Wrapped {
    pub(super) op: &'static Op,
    pub(super) shape: Shape,
    slot: &'static AtomicUsize,
    /// What the slot held, which is the driver's own code or another tool's wrapper.
    original: usize,
    wrapper: Wrapper,
}

/// The wrapped functions, each at the index of its wrapper.
pub(super) struct Table(Vec<Wrapped>);

impl Table {
    /// Finds the slots of the functions that have a shape, and changes nothing yet. A failure says
    /// why the driver cannot be wrapped.
    pub(super) fn find(
        wrappers: &[Wrapper],
        shape_of: impl Fn(&Op) -> Option<Shape>,
    ) -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("it needs an x86-64 processor".into());
        }
        let writable = symbols::writable_memory();
        let mut table = Vec::new();

        for op in DRIVER.ops() {
            let Some(shape) = shape_of(op) else {
                continue;
            };
            let name = CString::new(op.name).unwrap_or_default();
            let Some(function) = driver::symbol(&name) else {
                continue;
            };

            match (find_slot(function, &writable), wrappers.get(table.len())) {
                (Some(slot), Some(&wrapper)) => table.push(Wrapped {
                    op,
                    shape,
                    slot,
                    original: slot.load(Acquire),
                    wrapper,
                }),
                // An old version of such a function only calls the new one.
                (None, _) if op.class == CallClass::BUILD => {}
                _ => return Err(format!("this driver's {} cannot be wrapped", op.name)),
            }
        }

        let table = Self(table);
        if table.is_one_table() {
            Ok(table)
        } else {
            Err("this driver's functions do not go through one table".into())
        }
    }

    fn is_one_table(&self) -> bool {
        let address = |wrapped: &Wrapped| wrapped.slot.as_ptr().addr();
        let mut slots: Vec<usize> = self.0.iter().map(address).collect();
        slots.sort_unstable();

        let are_distinct = slots.array_windows().all(|[low, high]| low != high);
        match slots[..] {
            [first, .., last] => are_distinct && last - first < MAX_TABLE_BYTES,
            _ => false,
        }
    }

    /// Gives a function another wrapper, before any is installed. That wrapper keeps what this
    /// returns, which is nothing if the driver lacks the function.
    pub(super) fn rewrap(&mut self, name: &str, wrapper: Wrapper) -> Option<Wrapped> {
        let wrapped = self.0.iter_mut().find(|wrapped| wrapped.op.name == name)?;
        wrapped.wrapper = wrapper;
        Some(*wrapped)
    }

    /// Stores the wrappers in the slots that hold their originals. Returns whether there were any.
    /// A tool that came after us keeps its place, and calls our wrapper itself.
    pub(super) fn install(&self) -> bool {
        let mut has_changed = false;

        for wrapped in &self.0 {
            let slot = wrapped.slot;
            // The load keeps the usual case from taking the line away from the calling threads.
            if slot.load(Acquire) == wrapped.original {
                let wrapper = wrapped.wrapper as usize;
                let swap = slot.compare_exchange(wrapped.original, wrapper, Release, Acquire);
                has_changed |= swap.is_ok();
            }
        }
        has_changed
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&Wrapped> {
        self.0.get(index)
    }
}

impl Wrapped {
    /// The handle of the stream that a call names at this place. The null handle is replaced by
    /// that of the function's default stream. Gives nothing if the call's configuration is null.
    ///
    /// # Safety
    /// The arguments must be those that this function's wrapper was given, and the place its own.
    #[inline(always)]
    pub(super) unsafe fn stream_handle(&self, at: StreamAt, arguments: &Arguments) -> Option<u64> {
        let handle = match at {
            StreamAt::Argument(at) => arguments[at],
            StreamAt::Config => {
                // SAFETY: the driver reads the same configuration during this call.
                let config = unsafe { (arguments[0] as *const LaunchConfig).as_ref() };
                require!(let Some(config) = config);
                config.stream as u64
            }
            StreamAt::Default => 0,
        };

        Some(match handle {
            0 => self.shape.default_stream,
            _ => handle,
        })
    }

    /// Makes the call that the program asked for.
    ///
    /// # Safety
    /// The arguments must be those that this function's wrapper was given.
    #[inline(always)]
    pub(super) unsafe fn run(&self, arguments: &Arguments) -> i32 {
        let [a, b, c, d, e, f, g, h, i, j, k] = *arguments;

        // SAFETY: the original gets just what it would have got from its stub.
        unsafe {
            let original = std::mem::transmute::<usize, Wrapper>(self.original);
            original(a, b, c, d, e, f, g, h, i, j, k)
        }
    }
}

/// The slot through which an exported function goes, if it has exactly one.
fn find_slot(
    function: NonNull<std::ffi::c_void>,
    writable: &[Range<usize>],
) -> Option<&'static AtomicUsize> {
    let symbol = symbols::entry_of(function.as_ptr())?;
    // SAFETY: the entry and the code that it describes lie in the driver, which stays loaded.
    let code = unsafe {
        let bytes = symbol.as_ref().st_size as usize;
        std::slice::from_raw_parts(function.as_ptr().cast::<u8>(), bytes)
    };

    // Other instructions may hold the bytes of a branch by chance. What they seem to name is not a
    // word of the driver's own data.
    let library = symbols::library_of(function.addr().get());
    let is_slot = |address: &usize| {
        address.is_multiple_of(align_of::<AtomicUsize>())
            && writable.iter().any(|range| range.contains(address))
            && symbols::library_of(*address) == library
    };
    let mut slots = branch_slots(code, function.addr().get()).filter(is_slot);

    let address = slots.next()?;
    if slots.any(|other| other != address) {
        return None;
    }
    // SAFETY: this is an aligned, writable word of the driver, which stays loaded.
    let slot = unsafe { AtomicUsize::from_ptr(address as *mut usize) };
    (slot.load(Acquire) != 0).then_some(slot)
}

/// The addresses from which indirect branches take their targets, in code that lies at `start`.
fn branch_slots(code: &[u8], start: usize) -> impl Iterator<Item = usize> {
    let windows = code.array_windows::<BRANCH_BYTES>().enumerate();

    windows.filter_map(move |(at, &[first, second, ref offset @ ..])| {
        let next_instruction = start + at + BRANCH_BYTES;
        let address = next_instruction.wrapping_add_signed(i32::from_le_bytes(*offset) as isize);
        INDIRECT_BRANCHES
            .contains(&[first, second])
            .then_some(address)
    })
}
