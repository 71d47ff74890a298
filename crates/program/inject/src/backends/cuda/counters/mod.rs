//! NVIDIA's counters: for each kernel through CUPTI's range profiler, and over time through its PM
//! sampling.

mod api;
mod host;
mod mode;
mod ranges;
mod sampler;
#[cfg(test)]
mod tests;
mod times;
mod tracks;

use std::sync::Arc;

pub(super) use self::api::NO_PERMISSION;
pub(super) use self::mode::note_launch;
use self::ranges::Gpu;
use self::sampler::PmSampler;
pub(super) use self::times::CountedKernels;
use crate::counters::{DeviceCounters, Sampled, Samplers, SamplingStart};
use crate::gauges;

/// What the device with this ordinal offers. The times of the kernels that it counts go to `times`.
pub(super) fn of_device(ordinal: usize, times: &'static CountedKernels) -> DeviceCounters {
    DeviceCounters {
        source: Ok(Arc::new(Gpu::new(ordinal, times))),
        samplers: start_samplers,
        sampling: SamplingStart::OnFirstUse,
    }
}

fn start_samplers(device: &Sampled) -> Samplers {
    let activity = if device.is_counted {
        Err("--counters holds the hardware that samples activity and bandwidth.".into())
    } else if super::pc_sampling::is_wanted() {
        // With both, CUPTI fails and gives no more records.
        Err("--pc-sampling holds the hardware that samples activity and bandwidth.".into())
    } else {
        PmSampler::start(device.ordinal, device.interval_ns).map(|sampler| Box::new(sampler) as _)
    };

    vec![gauges::open_nvml(&device.pci), activity]
}
