//! The part of `ATen/record_function.h` that Kernscope uses.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::mem::transmute;

use crate::imports::symbol_of;

/// The values of `at::RecordScope`.
pub(super) mod scope {
    pub(in crate::context::torch) const FUNCTION: usize = 0;
    pub(in crate::context::torch) const BACKWARD_FUNCTION: usize = 1;
    pub(in crate::context::torch) const TORCHSCRIPT_FUNCTION: usize = 2;
    pub(in crate::context::torch) const USER: usize = 7;
    pub(in crate::context::torch) const COUNT: usize = 10;
}

/// An `at::RecordFunction`, which stands for one run of an operator or a range.
///
/// Only PyTorch makes one, so a reference to it is proof that the run is in progress.
#[repr(C)]
pub(super) struct Function {
    _opaque: [u8; 0],
}

/// The name of a [`Function`], as a C string whose length has not been counted.
#[derive(Clone, Copy)]
pub(super) struct FunctionName<'a> {
    text: *const c_char,
    function: PhantomData<&'a Function>,
}

/// The empty `std::unique_ptr` that a callback returns. C++ passes the place for it.
pub(super) type Context = std::mem::MaybeUninit<usize>;

pub(super) type Start = for<'a> extern "C" fn(&'a mut Context, &Function) -> &'a mut Context;
pub(super) type End = extern "C" fn(&Function, usize);

/// An `at::RecordFunctionCallback`. `version.rs` checks that PyTorch's has these fields.
#[repr(C)]
pub(super) struct Callback {
    start: Start,
    end: Option<End>,
    probability: f64,
    scopes: [bool; scope::COUNT],
    needs_inputs: bool,
    needs_outputs: bool,
    needs_ids: bool,
}

/// The functions of `libtorch_cpu.so`.
pub(super) struct Api {
    add_callback: unsafe extern "C" fn(Callback) -> u64,
    remove_callback: unsafe extern "C" fn(u64),
    name: unsafe extern "C" fn(&Function) -> *const c_char,
    is_async: unsafe extern "C" fn(&Function) -> bool,
}

impl Function {
    #[inline]
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance()
    }
}

impl<'a> FunctionName<'a> {
    #[inline]
    pub(super) fn address(self) -> usize {
        self.text.addr()
    }

    #[inline]
    pub(super) fn is(self, other: &CStr) -> bool {
        // SAFETY: both are C strings.
        unsafe { libc::strcmp(self.text, other.as_ptr()) == 0 }
    }

    #[inline]
    pub(super) fn text(self) -> &'a CStr {
        // SAFETY: it is a C string that lasts as long as its function.
        unsafe { CStr::from_ptr(self.text) }
    }
}

impl Callback {
    pub(super) fn new(
        start: Start,
        end: Option<End>,
        scopes: &[usize],
        needs_inputs: bool,
    ) -> Self {
        Self {
            start,
            end,
            probability: 1.0,
            scopes: std::array::from_fn(|scope| scopes.contains(&scope)),
            needs_inputs,
            needs_outputs: false,
            needs_ids: false,
        }
    }
}

/// The address of one of PyTorch's functions, if PyTorch is loaded. It then stays loaded.
pub(super) fn any_address() -> Option<usize> {
    symbol(REMOVE_CALLBACK).map(|address| address.addr().get())
}

const REMOVE_CALLBACK: &CStr = c"_ZN2at14removeCallbackEm";

fn symbol(name: &CStr) -> Option<std::ptr::NonNull<std::ffi::c_void>> {
    symbol_of(&[c"libtorch_cpu.so"], name)
}

impl Api {
    /// # Safety
    /// PyTorch's `at::RecordFunctionCallback` must have the layout of [`Callback`].
    #[allow(
        clippy::missing_transmute_annotations,
        reason = "the fields give the types"
    )]
    pub(super) unsafe fn load() -> Option<Self> {
        let add_callback = c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE";
        // SAFETY: each mangled name spells out the arguments of its field.
        unsafe {
            Some(Self {
                add_callback: transmute(symbol(add_callback)?),
                remove_callback: transmute(symbol(REMOVE_CALLBACK)?),
                name: transmute(symbol(c"_ZNK2at14RecordFunction4nameEv")?),
                is_async: transmute(symbol(c"_ZNK2at14RecordFunction7isAsyncEv")?),
            })
        }
    }

    /// Has PyTorch call a callback on all threads. Returns its handle, which is never zero.
    pub(super) fn add_callback(&self, callback: Callback) -> u64 {
        // SAFETY: its functions are safe ones, and this library is never unloaded.
        unsafe { (self.add_callback)(callback) }
    }

    /// An operator that is in progress still gets its end.
    pub(super) fn remove_callback(&self, handle: u64) {
        // SAFETY: PyTorch looks the handle up, and only warns of one that it does not know.
        unsafe { (self.remove_callback)(handle) }
    }

    #[inline]
    pub(super) fn name<'a>(&self, function: &'a Function) -> FunctionName<'a> {
        FunctionName {
            // SAFETY: the function is live, and its name is a C string that lasts as long.
            text: unsafe { (self.name)(function) },
            function: PhantomData,
        }
    }

    /// Whether another thread may end the run, as it does for a collective.
    #[inline]
    pub(super) fn is_async(&self, function: &Function) -> bool {
        // SAFETY: the function is live.
        unsafe { (self.is_async)(function) }
    }
}
