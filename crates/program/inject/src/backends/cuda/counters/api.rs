//! CUPTI's profiler functions, from CUDA 12.6 on. Each takes one struct that begins with its size.
//!
//! Each struct has only the fields of 12.6, since that release refuses any other size.
#![allow(
    non_snake_case,
    reason = "the fields have the names of CUPTI's headers"
)]

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use crate::backends::cuda::driver::Handle;
use crate::backends::cuda::library;
use crate::counters::Outcome;

type Text = *const c_char;
type Texts = *const *const c_char;
type Bytes = *mut u8;

/// The size of the two fields with which every struct begins.
const HEADER_BYTES: usize = 16;
const ERROR_NO_PERMISSION: u32 = 35;

const TOO_OLD: &str =
    "NVIDIA's counters need the CUPTI of CUDA 12.6 or later; KERNSCOPE_CUPTI names one.";
pub(in crate::backends::cuda) const NO_PERMISSION: &str = "NVIDIA's driver lets only administrators read counters. Run as root, \
    add --cap-add SYS_ADMIN to a container, or load the nvidia module with \
    NVreg_RestrictProfilingToAdminUsers=0.";

/// Declares, for each function, our name for its struct, its symbol, and the header's struct.
macro_rules! functions {
    ($($name:ident = $function:literal $params:literal { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub(super) struct $name {
                pub(super) structSize: usize,
                pub(super) pPriv: Handle,
                $(pub(super) $field: $type,)*
            }

            impl $name {
                pub(super) const NEW: Self = {
                    // CUPTI wants the end of the last field, with no padding.
                    let ends = [
                        HEADER_BYTES,
                        $(std::mem::offset_of!($name, $field) + size_of::<$type>(),)*
                    ];
                    // SAFETY: all fields are numbers or pointers, for which zero is valid.
                    let zeroed = unsafe { std::mem::zeroed() };
                    Self { structSize: ends[ends.len() - 1], ..zeroed }
                };

                /// Calls the function, and gives the struct with its results.
                ///
                /// # Safety
                /// The handles and pointers must be as CUPTI's header demands.
                pub(super) unsafe fn call(mut self) -> Outcome<Self> {
                    // SAFETY: this is the function's struct, as a test checks.
                    unsafe { call($function, (&raw mut self).cast()) }?;
                    Ok(self)
                }
            }
        )*

        /// What a C++ compiler must find true of CUPTI's headers. `size` compares the header's
        /// size of each struct with ours.
        #[cfg(test)]
        fn claims(size: &str) -> Vec<String> {
            vec![$(
                format!("sizeof &{} > 0", $function.to_str().unwrap()),
                format!("{}_Params_STRUCT_SIZE {size} {}", $params, $name::NEW.structSize),
                $(format!(
                    "offsetof({}_Params, {}) == {}",
                    $params,
                    stringify!($field),
                    std::mem::offset_of!($name, $field),
                ),)*
            )*]
        }
    };
}

functions! {
    Initialize = c"cuptiProfilerInitialize" "CUpti_Profiler_Initialize" {}
    ChipName = c"cuptiDeviceGetChipName" "CUpti_Device_GetChipName" {
        deviceIndex: usize,
        pChipName: Text,
    }
    Availability = c"cuptiProfilerGetCounterAvailability" "CUpti_Profiler_GetCounterAvailability" {
        ctx: Handle,
        counterAvailabilityImageSize: usize,
        pCounterAvailabilityImage: Bytes,
    }

    HostOpen = c"cuptiProfilerHostInitialize" "CUpti_Profiler_Host_Initialize" {
        profilerType: u32,
        pChipName: Text,
        pCounterAvailabilityImage: Bytes,
        pHostObject: Handle,
    }
    HostClose = c"cuptiProfilerHostDeinitialize" "CUpti_Profiler_Host_Deinitialize" {
        pHostObject: Handle,
    }
    BaseMetrics = c"cuptiProfilerHostGetBaseMetrics" "CUpti_Profiler_Host_GetBaseMetrics" {
        pHostObject: Handle,
        metricType: u32,
        ppMetricNames: Texts,
        numMetrics: usize,
    }
    Properties = c"cuptiProfilerHostGetMetricProperties"
        "CUpti_Profiler_Host_GetMetricProperties" {
        pHostObject: Handle,
        pMetricName: Text,
        pDescription: Text,
        pHwUnit: Text,
        pDimUnit: Text,
        metricType: u32,
    }
    AddMetrics = c"cuptiProfilerHostConfigAddMetrics" "CUpti_Profiler_Host_ConfigAddMetrics" {
        pHostObject: Handle,
        ppMetricNames: Texts,
        numMetrics: usize,
    }
    ConfigSize = c"cuptiProfilerHostGetConfigImageSize" "CUpti_Profiler_Host_GetConfigImageSize" {
        pHostObject: Handle,
        configImageSize: usize,
    }
    ConfigImage = c"cuptiProfilerHostGetConfigImage" "CUpti_Profiler_Host_GetConfigImage" {
        pHostObject: Handle,
        configImageSize: usize,
        pConfigImage: Bytes,
    }
    Passes = c"cuptiProfilerHostGetNumOfPasses" "CUpti_Profiler_Host_GetNumOfPasses" {
        configImageSize: usize,
        pConfigImage: Bytes,
        numOfPasses: usize,
    }
    Evaluate = c"cuptiProfilerHostEvaluateToGpuValues" "CUpti_Profiler_Host_EvaluateToGpuValues" {
        pHostObject: Handle,
        pCounterDataImage: Bytes,
        counterDataImageSize: usize,
        rangeIndex: usize,
        ppMetricNames: Texts,
        numMetrics: usize,
        pMetricValues: *mut f64,
    }

    RangeEnable = c"cuptiRangeProfilerEnable" "CUpti_RangeProfiler_Enable" {
        ctx: Handle,
        pRangeProfilerObject: Handle,
    }
    RangeDisable = c"cuptiRangeProfilerDisable" "CUpti_RangeProfiler_Disable" {
        pRangeProfilerObject: Handle,
    }
    RangeDataSize = c"cuptiRangeProfilerGetCounterDataSize"
        "CUpti_RangeProfiler_GetCounterDataSize" {
        pRangeProfilerObject: Handle,
        pMetricNames: Texts,
        numMetrics: usize,
        maxNumOfRanges: usize,
        maxNumRangeTreeNodes: u32,
        counterDataSize: usize,
    }
    RangeDataClear = c"cuptiRangeProfilerCounterDataImageInitialize"
        "CUpti_RangeProfiler_CounterDataImage_Initialize" {
        pRangeProfilerObject: Handle,
        counterDataSize: usize,
        pCounterData: Bytes,
    }
    RangeConfigure = c"cuptiRangeProfilerSetConfig" "CUpti_RangeProfiler_SetConfig" {
        pRangeProfilerObject: Handle,
        configSize: usize,
        pConfig: Bytes,
        counterDataImageSize: usize,
        pCounterDataImage: Bytes,
        range: u32,
        replayMode: u32,
        maxRangesPerPass: usize,
        numNestingLevels: u16,
        minNestingLevel: u16,
        passIndex: usize,
        targetNestingLevel: u16,
    }
    RangeStart = c"cuptiRangeProfilerStart" "CUpti_RangeProfiler_Start" {
        pRangeProfilerObject: Handle,
    }
    RangeStop = c"cuptiRangeProfilerStop" "CUpti_RangeProfiler_Stop" {
        pRangeProfilerObject: Handle,
        passIndex: usize,
        targetNestingLevel: usize,
        isAllPassSubmitted: u8,
    }
    RangeDecode = c"cuptiRangeProfilerDecodeData" "CUpti_RangeProfiler_DecodeData" {
        pRangeProfilerObject: Handle,
        numOfRangeDropped: usize,
    }
    RangeCount = c"cuptiRangeProfilerGetCounterDataInfo" "CUpti_RangeProfiler_GetCounterDataInfo" {
        pCounterDataImage: Bytes,
        counterDataImageSize: usize,
        numTotalRanges: usize,
    }

    SamplerEnable = c"cuptiPmSamplingEnable" "CUpti_PmSampling_Enable" {
        deviceIndex: usize,
        pPmSamplingObject: Handle,
    }
    SamplerDisable = c"cuptiPmSamplingDisable" "CUpti_PmSampling_Disable" {
        pPmSamplingObject: Handle,
    }
    SamplerConfigure = c"cuptiPmSamplingSetConfig" "CUpti_PmSampling_SetConfig" {
        pPmSamplingObject: Handle,
        configSize: usize,
        pConfig: Bytes,
        hardwareBufferSize: usize,
        samplingInterval: u64,
        triggerMode: u32,
    }
    SamplerStart = c"cuptiPmSamplingStart" "CUpti_PmSampling_Start" {
        pPmSamplingObject: Handle,
    }
    SamplerStop = c"cuptiPmSamplingStop" "CUpti_PmSampling_Stop" {
        pPmSamplingObject: Handle,
    }
    SamplerDataSize = c"cuptiPmSamplingGetCounterDataSize" "CUpti_PmSampling_GetCounterDataSize" {
        pPmSamplingObject: Handle,
        pMetricNames: Texts,
        numMetrics: usize,
        maxSamples: u32,
        counterDataSize: usize,
    }
    SamplerDataClear = c"cuptiPmSamplingCounterDataImageInitialize"
        "CUpti_PmSampling_CounterDataImage_Initialize" {
        pPmSamplingObject: Handle,
        counterDataSize: usize,
        pCounterData: Bytes,
    }
    SamplerDecode = c"cuptiPmSamplingDecodeData" "CUpti_PmSampling_DecodeData" {
        pPmSamplingObject: Handle,
        pCounterDataImage: Bytes,
        counterDataImageSize: usize,
        decodeStopReason: u32,
        overflow: u8,
    }
    SampleCount = c"cuptiPmSamplingGetCounterDataInfo" "CUpti_PmSampling_GetCounterDataInfo" {
        pCounterDataImage: Bytes,
        counterDataImageSize: usize,
        numTotalSamples: usize,
        numPopulatedSamples: usize,
        numCompletedSamples: usize,
    }
    SampleTimes = c"cuptiPmSamplingCounterDataGetSampleInfo"
        "CUpti_PmSampling_CounterData_GetSampleInfo" {
        pPmSamplingObject: Handle,
        pCounterDataImage: Bytes,
        counterDataImageSize: usize,
        sampleIndex: usize,
        startTimestamp: u64,
        endTimestamp: u64,
    }
}

/// # Safety
/// `params` must be the struct that the function takes.
unsafe fn call(name: &CStr, params: *mut c_void) -> Outcome<()> {
    type Function = unsafe extern "C" fn(*mut c_void) -> u32;

    let cupti = library::load().ok_or(TOO_OLD)?;
    let function = cupti.symbol(name).ok_or(TOO_OLD)?;
    cupti.load_counter_libraries();

    // SAFETY: every profiler function takes one pointer to its struct, and returns a status.
    let status = unsafe { std::mem::transmute::<NonNull<c_void>, Function>(function)(params) };

    if status == ERROR_NO_PERMISSION {
        return Err(NO_PERMISSION.into());
    }
    cupti.check(status).map_err(|error| {
        format!(
            "{} gave {error}. Another profiler, such as DCGM or Nsight, may hold the counters.",
            name.to_string_lossy()
        )
    })
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::process::Command;

    const HEADERS: [&str; 5] = [
        "target",
        "profiler_target",
        "profiler_host",
        "range_profiler",
        "pmsampling",
    ];

    #[test]
    fn the_structs_are_those_of_the_oldest_release_and_begin_those_of_later_ones() {
        for (release, size) in [
            ("12.6", "=="),
            ("12.9", ">="),
            ("13.0", ">="),
            ("13.5", ">="),
        ] {
            let Some(include) = kernscope_testkit::installed(format!("cuda/{release}/include"))
            else {
                return;
            };

            let mut source = String::new();
            for header in HEADERS {
                writeln!(source, "#include <cupti_{header}.h>").unwrap();
            }
            for claim in super::claims(size) {
                writeln!(source, "static_assert({claim});").unwrap();
            }
            let file = tempfile::Builder::new().suffix(".cc").tempfile().unwrap();
            std::fs::write(&file, source).unwrap();

            let mut compiler = Command::new("c++");
            compiler.args(["-fsyntax-only", "-I"]).arg(include);
            kernscope_testkit::Ran::of(compiler.arg(file.path())).ok();
        }
    }
}
