//! What `--sample` records of a GPU, and which of a chip's metrics give that.

use kernscope_format::Platform;

use super::host::Chip;
use crate::counters::Outcome;

/// One quantity over time, and a metric that gives it.
#[derive(Clone, Copy)]
pub(super) struct Track {
    pub(super) name: &'static str,
    pub(super) unit: &'static str,
    pub(super) metric: &'static str,
}

/// Chips and releases of CUPTI have different metrics. The rows of one track stand together, and
/// the first of them that the chip can sample is used.
#[rustfmt::skip]
const CHOICES: [Track; 9] = [
    track("sm_active", "%", "sm__cycles_active.avg.pct_of_peak_sustained_elapsed"),
    track("tensor_active", "%", "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed"),
    track("tensor_active", "%", "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"),
    track("dram_read", "byte/s", "dram__read_bytes.sum.per_second"),
    track("dram_read", "byte/s", "dram__bytes_read.sum.per_second"),
    track("dram_read", "%", "dram__read_throughput.avg.pct_of_peak_sustained_elapsed"),
    track("dram_write", "byte/s", "dram__write_bytes.sum.per_second"),
    track("dram_write", "byte/s", "dram__bytes_write.sum.per_second"),
    track("dram_write", "%", "dram__write_throughput.avg.pct_of_peak_sustained_elapsed"),
];

const fn track(name: &'static str, unit: &'static str, metric: &'static str) -> Track {
    Track { name, unit, metric }
}

/// The tracks that a chip can sample together. The user is told of the others.
pub(super) fn choose(chip: &Chip) -> Outcome<Vec<Track>> {
    let mut chosen: Vec<Track> = Vec::new();

    for choices in CHOICES.chunk_by(|left, right| left.name == right.name) {
        // A sample has one pass, so a track is left out if it does not fit beside the others.
        let fits = |choice: &&Track| {
            let together = chosen.iter().chain([*choice]);
            let metrics: Vec<_> = together.map(|track| track.metric).collect();

            chip.find(choice.metric).is_some()
                && chip.configure(&metrics).is_ok_and(|set| set.passes == 1)
        };

        if let Some(choice) = choices.iter().find(fits) {
            chosen.push(*choice);
        } else {
            let text = format!("This GPU cannot sample {}.", choices[0].name);
            kernscope_core::notice(Platform::CUDA, &text);
        }
    }

    if chosen.is_empty() {
        return Err(format!(
            "This CUPTI can sample nothing of {}; KERNSCOPE_CUPTI names a newer one.",
            chip.name()
        ));
    }
    Ok(chosen)
}
