//! Asks NVIDIA's own libraries about an H100's metrics, which needs no device.

use std::process::Command;

use kernscope_format::environment::CUPTI;

use super::host::{Chip, Purpose};
use super::tracks;
use crate::backends::cuda::library;

/// A process loads one CUPTI, so this test starts itself again for each release.
#[test]
fn every_release_of_cupti_has_the_counters_and_the_tracks() {
    if std::env::var_os(CUPTI).is_some() {
        return check_the_named_cupti();
    }
    let thread = std::thread::current();

    // CUPTI 13.5 answers nothing on a machine without a driver.
    for (release, major) in [("12.6", 12), ("12.9", 12), ("13.0", 13)] {
        let path = format!("cuda/{release}/lib/libcupti.so.{major}");
        let Some(library) = kernscope_testkit::installed(path) else {
            return;
        };

        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--exact", thread.name().unwrap()]);
        let ran = kernscope_testkit::Ran::of(again.env(CUPTI, library)).ok();
        assert!(ran.stdout.contains("1 passed"), "{release}");
    }
}

fn check_the_named_cupti() {
    let is_cuda_13 = std::env::var(CUPTI).unwrap().ends_with(".13");
    assert_eq!(library::load().unwrap().counts_batches, is_cuda_13);

    let chip = Chip::named("GH100", Purpose::Ranges).unwrap();
    let unit = |name| chip.find(name).map(|info| info.unit);

    assert!(chip.counters().len() > 3000);
    assert_eq!(unit("dram__bytes_read.sum").unwrap(), "byte");
    assert_eq!(unit("dram__bytes_read.sum.per_second").unwrap(), "byte/s");
    assert_eq!(
        unit("dram__bytes_read.sum.per_cycle_active").unwrap(),
        "byte/cycle"
    );
    assert_eq!(unit("lts__t_sector_hit_rate.pct").unwrap(), "%");
    assert_eq!(unit("dram__bytes_read.ratio"), None);
    assert_eq!(unit("dram__bytes_read"), None);

    let sampled = tracks::choose(&Chip::named("GH100", Purpose::Sampling).unwrap()).unwrap();
    let names: Vec<_> = sampled.iter().map(|track| track.name).collect();
    assert_eq!(
        names,
        ["sm_active", "tensor_active", "dram_read", "dram_write"]
    );
    if is_cuda_13 {
        assert_eq!([sampled[2].unit, sampled[3].unit], ["byte/s"; 2]);
    }
}
