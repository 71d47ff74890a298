//! CUPTI's PM sampling: the device samples its own counters, and no kernel is serialised.

use kernscope_format::{Cause, Kind, now_ns};

use super::api::{
    SampleCount, SampleTimes, SamplerConfigure, SamplerDataClear, SamplerDataSize, SamplerDecode,
    SamplerDisable, SamplerEnable, SamplerStart, SamplerStop,
};
use super::host::{Chip, Config, Purpose};
use super::tracks::{self, Track};
use crate::backends::cuda::driver::Handle;
use crate::counters::{Emit, Outcome, Sample, Sampler};

const SAMPLES_PER_DECODE: u32 = 256;
/// One reading ends after this many samples, even if the device keeps making more.
const MAX_SAMPLES_PER_READING: usize = 1 << 16;
const HARDWARE_BUFFER_BYTES: usize = 16 << 20;
/// The device's clock and the host's drift apart by less than this between two readings.
const MAX_DRIFT_NS: i64 = 5_000;

const TRIGGER_BY_TIME: u32 = 1;
const STOPPED_WHEN_FULL: u32 = 1;

pub(super) struct PmSampler {
    sampler: usize,
    chip: Chip,
    config: Config,
    /// One for each metric of the configuration.
    tracks: Vec<Track>,
    data: Vec<u8>,
    /// The least by which the host's clock was seen to be ahead of the end of a sample.
    offset_ns: i64,
    has_dropped_first_sample: bool,
}

/// One value for each track, at a time on the device's clock.
struct DeviceSample {
    start_ns: u64,
    values: Vec<f64>,
}

impl PmSampler {
    pub(super) fn start(ordinal: usize, interval_ns: u64) -> Outcome<Self> {
        let chip = Chip::open(ordinal, Purpose::Sampling)?;
        let tracks = tracks::choose(&chip)?;
        let metrics: Vec<_> = tracks.iter().map(|track| track.metric).collect();
        let config = chip.configure(&metrics)?;

        let enable = SamplerEnable {
            deviceIndex: ordinal,
            ..SamplerEnable::NEW
        };
        let mut sampler = Self {
            // SAFETY: the call is given no pointer.
            sampler: unsafe { enable.call() }?.pPmSamplingObject as usize,
            chip,
            config,
            tracks,
            data: Vec::new(),
            offset_ns: i64::MAX,
            has_dropped_first_sample: false,
        };

        sampler.configure_and_start(interval_ns)?;
        Ok(sampler)
    }

    fn handle(&self) -> Handle {
        self.sampler as Handle
    }

    fn configure_and_start(&mut self, interval_ns: u64) -> Outcome<()> {
        let names = self.config.names();
        let configure = SamplerConfigure {
            pPmSamplingObject: self.handle(),
            configSize: self.config.image.len(),
            pConfig: self.config.image.as_mut_ptr(),
            hardwareBufferSize: HARDWARE_BUFFER_BYTES,
            samplingInterval: interval_ns,
            triggerMode: TRIGGER_BY_TIME,
            ..SamplerConfigure::NEW
        };
        let size = SamplerDataSize {
            pPmSamplingObject: self.handle(),
            pMetricNames: names.as_ptr(),
            numMetrics: names.len(),
            maxSamples: SAMPLES_PER_DECODE,
            ..SamplerDataSize::NEW
        };
        let start = SamplerStart {
            pPmSamplingObject: self.handle(),
            ..SamplerStart::NEW
        };

        // SAFETY: the sampler is enabled, and `self` keeps the image and the names.
        unsafe {
            configure.call()?;
            self.data = vec![0; size.call()?.counterDataSize];
            start.call()?;
        }
        Ok(())
    }

    /// Has CUPTI fill `data` with the next samples. Returns whether more are waiting.
    fn decode(&mut self) -> Outcome<bool> {
        let data = self.data.as_mut_ptr();
        let clear = SamplerDataClear {
            pPmSamplingObject: self.handle(),
            counterDataSize: self.data.len(),
            pCounterData: data,
            ..SamplerDataClear::NEW
        };
        let decode = SamplerDecode {
            pPmSamplingObject: self.handle(),
            pCounterDataImage: data,
            counterDataImageSize: self.data.len(),
            ..SamplerDecode::NEW
        };

        // SAFETY: the sampler is enabled, and the data has the size that CUPTI asked for.
        let decoded = unsafe {
            clear.call()?;
            decode.call()?
        };
        if decoded.overflow != 0 {
            // CUPTI does not say how many samples it has dropped.
            kernscope_core::lose(Some(Kind::Counter), Cause::VENDOR, 0);
        }

        Ok(decoded.decodeStopReason == STOPPED_WHEN_FULL)
    }

    /// Evaluates the samples that have just been decoded.
    fn evaluate(&mut self, samples: &mut Vec<DeviceSample>) -> Outcome<()> {
        let decoded_ns = now_ns();
        let count = SampleCount {
            pCounterDataImage: self.data.as_mut_ptr(),
            counterDataImageSize: self.data.len(),
            ..SampleCount::NEW
        };
        // SAFETY: CUPTI has filled the data, which has the size that is stated.
        let count = unsafe { count.call() }?.numCompletedSamples;

        for index in 0..count {
            let times = SampleTimes {
                pPmSamplingObject: self.handle(),
                pCounterDataImage: self.data.as_mut_ptr(),
                counterDataImageSize: self.data.len(),
                sampleIndex: index,
                ..SampleTimes::NEW
            };
            // SAFETY: the sampler is enabled, and the data holds a sample with this index.
            let times = unsafe { times.call() }?;

            let ahead_ns = decoded_ns.wrapping_sub(times.endTimestamp) as i64;
            self.offset_ns = self.offset_ns.min(ahead_ns);

            // The first sample reaches back to before sampling began.
            if !self.has_dropped_first_sample {
                self.has_dropped_first_sample = true;
                continue;
            }

            samples.push(DeviceSample {
                start_ns: times.startTimestamp,
                values: self.chip.evaluate(&self.config, &mut self.data, index)?,
            });
        }

        Ok(())
    }
}

impl Sampler for PmSampler {
    fn sample(&mut self, emit: Emit) -> Outcome<()> {
        let mut samples = Vec::new();
        let mut has_more = true;
        while has_more && samples.len() < MAX_SAMPLES_PER_READING {
            has_more = self.decode()?;
            self.evaluate(&mut samples)?;
        }

        for sample in samples {
            for (track, value) in self.tracks.iter().zip(sample.values) {
                emit(Sample {
                    time_ns: sample.start_ns.wrapping_add_signed(self.offset_ns),
                    name: track.name,
                    unit: track.unit,
                    value,
                });
            }
        }

        self.offset_ns = self.offset_ns.saturating_add(MAX_DRIFT_NS);
        Ok(())
    }

    fn stop(&mut self) {
        let stop = SamplerStop {
            pPmSamplingObject: self.handle(),
            ..SamplerStop::NEW
        };
        // SAFETY: the sampler is enabled.
        _ = unsafe { stop.call() };
    }
}

impl Drop for PmSampler {
    fn drop(&mut self) {
        self.stop();

        let disable = SamplerDisable {
            pPmSamplingObject: self.handle(),
            ..SamplerDisable::NEW
        };
        // SAFETY: the sampler is not used again.
        _ = unsafe { disable.call() };
    }
}
