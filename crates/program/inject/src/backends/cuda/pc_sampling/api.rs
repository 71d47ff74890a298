//! CUPTI's functions and structs for PC sampling. They are the same from CUDA 12.4 on.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use crate::backends::cuda::counters::NO_PERMISSION;
use crate::backends::cuda::driver::Handle;
use crate::backends::cuda::library;
use crate::counters::Outcome;

const ERROR_OUT_OF_MEMORY: u32 = 8;
const ERROR_NO_PERMISSION: u32 = 35;

/// The room that CUPTI wants for the name of a stall reason.
pub(super) const REASON_NAME_BYTES: usize = 128;

/// The values of `CUpti_PCSamplingConfigurationAttributeType`.
pub(super) mod attribute {
    pub(crate) const PERIOD: u32 = 1;
    pub(crate) const REASONS: u32 = 2;
    pub(crate) const HARDWARE_BUFFER_BYTES: u32 = 4;
    pub(crate) const MODE: u32 = 5;
    pub(crate) const BUFFER: u32 = 8;
    pub(crate) const WORKER_SLEEP_MS: u32 = 9;
}

/// In this mode kernels run as they would without sampling.
pub(super) const CONTINUOUS: u64 = 1;

/// `CUpti_PCSamplingConfigurationInfo`.
#[repr(C)]
pub(super) struct Setting {
    pub(super) attribute: u32,
    pub(super) status: u32,
    pub(super) value: [u64; 3],
}

/// `CUpti_PCSamplingStallReason`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Count {
    pub(super) reason: u32,
    pub(super) samples: u32,
}

/// `CUpti_PCSamplingPCData`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Instruction {
    pub(super) size: usize,
    pub(super) code: u64,
    pub(super) offset: u64,
    pub(super) function_index: u64,
    pub(super) function: *const c_char,
    pub(super) count_length: usize,
    pub(super) counts: *mut Count,
    pub(super) correlation: u32,
}

/// `CUpti_PCSamplingData`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Data {
    pub(super) size: usize,
    pub(super) capacity: usize,
    pub(super) total_samples: u64,
    pub(super) dropped_samples: u64,
    pub(super) length: usize,
    pub(super) remaining: usize,
    pub(super) range: u64,
    pub(super) instructions: *mut Instruction,
    pub(super) driver_samples: u64,
    pub(super) has_overflowed: u8,
}

/// The struct that each function takes: a header, and `N` further words.
#[repr(C)]
struct Params<const N: usize> {
    size: usize,
    private: usize,
    context: Handle,
    words: [usize; N],
}

/// Why a call failed.
pub(super) enum Failure {
    /// The hardware's buffer was full, and its samples are lost.
    Overflow,
    Other(String),
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Overflow => "CUPTI has no memory for the samples.".into(),
            Failure::Other(why) => why,
        }
    }
}

/// Calls one of the functions that work on a context.
///
/// # Safety
/// The context must be live, and `words` must be the fields that follow it in the header's struct.
pub(super) unsafe fn call<const N: usize>(
    name: &CStr,
    context: Handle,
    words: [usize; N],
) -> Result<(), Failure> {
    let mut params = Params {
        size: size_of::<Params<N>>(),
        private: 0,
        context,
        words,
    };
    // SAFETY: this is the function's struct.
    unsafe { call_with(name, (&raw mut params).cast()) }
}

/// What CUPTI calls for each module, with its image, its size and the place for its id.
pub(super) type Identify = unsafe extern "C" fn(*const u8, usize, *mut u64);

/// Has CUPTI ask `identify` for the id that the samples of a module carry.
pub(super) fn identify_code_with(identify: Identify) -> Outcome<()> {
    // SAFETY: the function takes a callback of this type, which lives for ever.
    Ok(unsafe { call_with(c"cuptiRegisterComputeCrcCallback", identify as _) }?)
}

/// # Safety
/// `argument` must be the one pointer that the function takes.
unsafe fn call_with(name: &CStr, argument: *mut c_void) -> Result<(), Failure> {
    type Function = unsafe extern "C" fn(*mut c_void) -> u32;

    let missing = || Failure::Other("This CUPTI cannot sample.".into());
    let cupti = library::loaded().ok_or_else(missing)?;
    let function = cupti.symbol(name).ok_or_else(missing)?;
    cupti.load_counter_libraries();
    // SAFETY: each of these functions takes one pointer, and returns a status.
    let status = kernscope_core::quietly(|| unsafe {
        std::mem::transmute::<NonNull<c_void>, Function>(function)(argument)
    });

    match status {
        ERROR_OUT_OF_MEMORY => Err(Failure::Overflow),
        ERROR_NO_PERMISSION => Err(Failure::Other(NO_PERMISSION.into())),
        _ => cupti.check(status).map_err(|error| {
            Failure::Other(format!(
                "{} gave {error}. Another process or profiler, such as DCGM or Nsight, may hold \
                 the counters.",
                name.to_string_lossy()
            ))
        }),
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::mem::offset_of;
    use std::process::Command;

    use super::{Count, Data, Instruction, Params, Setting, attribute};

    /// Expressions of C++, each with the value that this file assumes.
    fn claims() -> Vec<(String, usize)> {
        let size = |name: &str, ours| (format!("sizeof(CUpti_PCSampling{name})"), ours);
        let params = |name: &str, ours| (format!("CUpti_PCSampling{name}ParamsSize"), ours);
        let field = |name: &str, ours| (format!("offsetof(CUpti_PCSampling{name})"), ours);
        let setting = |name: &str, ours: u32| {
            let name = format!("CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_{name}");
            (name, ours as usize)
        };

        vec![
            size("ConfigurationInfo", size_of::<Setting>()),
            size("StallReason", size_of::<Count>()),
            size("PCData", size_of::<Instruction>()),
            size("Data", size_of::<Data>()),
            params("Enable", size_of::<Params<0>>()),
            params("Disable", size_of::<Params<0>>()),
            params("GetData", size_of::<Params<1>>()),
            params("GetNumStallReasons", size_of::<Params<1>>()),
            params("ConfigurationInfo", size_of::<Params<2>>()),
            params("GetStallReasons", size_of::<Params<3>>()),
            field("PCData, pcOffset", offset_of!(Instruction, offset)),
            field("PCData, functionName", offset_of!(Instruction, function)),
            field("PCData, stallReason", offset_of!(Instruction, counts)),
            field("Data, droppedSamples", offset_of!(Data, dropped_samples)),
            field("Data, remainingNumPcs", offset_of!(Data, remaining)),
            field("Data, pPcData", offset_of!(Data, instructions)),
            field("Data, hardwareBufferFull", offset_of!(Data, has_overflowed)),
            setting("SAMPLING_PERIOD", attribute::PERIOD),
            setting("STALL_REASON", attribute::REASONS),
            setting("HARDWARE_BUFFER_SIZE", attribute::HARDWARE_BUFFER_BYTES),
            setting(
                "WORKER_THREAD_PERIODIC_SLEEP_SPAN",
                attribute::WORKER_SLEEP_MS,
            ),
            setting("COLLECTION_MODE", attribute::MODE),
            setting("SAMPLING_DATA_BUFFER", attribute::BUFFER),
        ]
    }

    #[test]
    fn the_structs_are_those_of_every_release() {
        let mut source = String::from("#include <cupti_pcsampling.h>\n");
        for (theirs, ours) in claims() {
            writeln!(source, "static_assert({theirs} == {ours});").unwrap();
        }
        let file = tempfile::Builder::new().suffix(".cc").tempfile().unwrap();
        std::fs::write(&file, source).unwrap();

        for release in ["12.4", "12.6", "12.9", "13.0", "13.5"] {
            let Some(include) = kernscope_testkit::installed(format!("cuda/{release}/include"))
            else {
                return;
            };
            let mut compiler = Command::new("c++");
            compiler.args(["-fsyntax-only", "-I"]).arg(include);
            kernscope_testkit::Ran::of(compiler.arg(file.path())).ok();
        }
    }
}
