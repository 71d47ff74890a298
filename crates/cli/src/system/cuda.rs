//! NVIDIA's driver and devices, and the CUPTI that would trace them.

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use kernscope_format::{Platform, cupti, environment};

use super::probe::{Check, Device, Probe, Status, runtime};
use crate::units::counted;

const NO_DEVICE: i32 = 100;

runtime! {
    /// The driver. Handles and device addresses are `usize`.
    Driver "libcuda.so.1" {
        cuInit(u32) -> i32;
        cuDriverGetVersion(*mut u32) -> i32;
        cuGetErrorName(i32, *mut *const c_char) -> i32;
        cuDeviceGet(*mut i32, i32) -> i32;
        cuDeviceGetCount(*mut i32) -> i32;
        cuDeviceGetName(*mut u8, i32, i32) -> i32;
        cuDeviceGetAttribute(*mut u32, u32, i32) -> i32;
        cuDeviceTotalMem_v2(*mut u64, i32) -> i32;
        cuDevicePrimaryCtxRetain(*mut usize, i32) -> i32;
        cuCtxSetCurrent(usize) -> i32;
        cuModuleLoadData(*mut usize, *const u8) -> i32;
        cuModuleGetFunction(*mut usize, usize, *const c_char) -> i32;
        cuStreamCreate(*mut usize, u32) -> i32;
        cuStreamSynchronize(usize) -> i32;
        cuMemAlloc_v2(*mut usize, usize) -> i32;
        cuMemFree_v2(usize) -> i32;
        cuMemsetD32Async(usize, u32, usize, usize) -> i32;
        cuMemcpyHtoDAsync_v2(usize, *const u32, usize, usize) -> i32;
        cuMemcpyDtoHAsync_v2(*mut u32, usize, usize, usize) -> i32;
        cuLaunchKernel(usize, u32, u32, u32, u32, u32, u32, u32, usize, *const *const usize, usize) -> i32;
    }
}

impl Driver {
    pub fn check(&self, status: i32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: the driver stores a constant string, or null.
        let name = unsafe {
            (self.cuGetErrorName)(status, &mut name);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        bail!("the CUDA driver reports {} ({status})", name.to_string_lossy())
    }

    fn devices(&self, version: &str) -> Vec<Device> {
        let mut count = 0;
        // SAFETY: `count` is a valid place.
        unsafe { (self.cuDeviceGetCount)(&mut count) };
        let describe = |ordinal| {
            let (mut handle, mut name, mut memory_bytes) = (0, [0; 256], 0);
            // SAFETY: all places are valid, and the name has room.
            unsafe {
                (self.cuDeviceGet)(&mut handle, ordinal);
                (self.cuDeviceGetName)(name.as_mut_ptr(), 255, handle);
                (self.cuDeviceTotalMem_v2)(&mut memory_bytes, handle);
            }
            let mut compute_units = 0;
            // SAFETY: as above.
            unsafe { (self.cuDeviceGetAttribute)(&mut compute_units, 16, handle) };
            Device {
                name: String::from_utf8_lossy(&name).trim_end_matches('\0').into(),
                platform: Platform::CUDA,
                ordinal: ordinal as usize,
                memory_bytes,
                compute_units,
                properties: [("driver".into(), version.into())].into_iter().collect(),
                ..Device::default()
            }
        };
        (0..count).map(describe).collect()
    }
}

pub fn probe() -> Probe {
    let Ok(driver) = Driver::load() else {
        return match Path::new("/dev/nvidiactl").exists() {
            true => {
                Check::new(Status::Failed, "CUDA", "there is an NVIDIA device, but no libcuda.so.1")
                    .fix("install NVIDIA's driver; in a container, pass --gpus all")
            }
            false => Check::new(Status::Absent, "CUDA", "no NVIDIA driver is installed"),
        }
        .into();
    };
    let mut version = 0;
    // SAFETY: `version` is a valid place.
    let status = unsafe {
        (driver.cuDriverGetVersion)(&mut version);
        (driver.cuInit)(0)
    };
    if let Err(error) = driver.check(status) {
        let status = if status == NO_DEVICE { Status::Absent } else { Status::Failed };
        let check = Check::new(status, "CUDA", error.to_string());
        return check.fix("nvidia-smi, and check CUDA_VISIBLE_DEVICES").into();
    }
    let shown = format!("{}.{}", version / 1000, version % 1000 / 10);
    let devices = driver.devices(&shown);
    let found = format!(
        "{}, on a driver for CUDA {shown}",
        counted(devices.len() as u64, "device", "devices")
    );
    Probe { devices, checks: vec![Check::new(Status::Ok, "CUDA", found), cupti(version / 1000)] }
}

/// The CUPTI of `python3`'s packages, for a program that brings none of its own.
pub fn cupti_of_python() -> Option<PathBuf> {
    let mut version = 0;
    // SAFETY: `version` is a valid place.
    unsafe { (Driver::load().ok()?.cuDriverGetVersion)(&mut version) };
    let major = version / 1000;
    find_cupti(&[], major).is_none().then(|| find_cupti(&python_paths(), major))?
}

fn cupti(driver_major: u32) -> Check {
    if cupti::MAJORS.iter().all(|major| *major > driver_major) {
        let check = Check::new(Status::Failed, "CUPTI", "Kernscope needs CUDA 12 or later");
        return check.fix("install NVIDIA's driver 525 or later");
    }
    if let Some(path) = find_cupti(&[], driver_major) {
        return Check::new(Status::Ok, "CUPTI", path.to_string_lossy());
    }
    if let Some(path) = find_cupti(&python_paths(), driver_major) {
        let found = format!("{} serves Python programs, but others find none", path.display());
        let word = crate::units::shell_word(&path.to_string_lossy()).into_owned();
        return Check::new(Status::Warning, "CUPTI", found)
            .fix(format!("export {}={word}", environment::CUPTI));
    }
    let package = if driver_major >= 13 { "nvidia-cuda-cupti" } else { "nvidia-cuda-cupti-cu12" };
    let tried: Vec<_> = cupti::candidates(&[], driver_major)
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    Check::new(
        Status::Failed,
        "CUPTI",
        format!("none could be loaded (tried {})", tried.join(", ")),
    )
    .fix(format!("pip install {package}, or set {} to a libcupti.so", environment::CUPTI))
}

fn find_cupti(loaded: &[PathBuf], driver_major: u32) -> Option<PathBuf> {
    // SAFETY: CUPTI does nothing until it is called.
    let loads =
        |path: &PathBuf| unsafe { libloading::Library::new(path) }.map(std::mem::forget).is_ok();
    cupti::candidates(loaded, driver_major).into_iter().find(loads)
}

fn python_paths() -> Vec<PathBuf> {
    let script = "import sys; print(*sys.path, sep='\\n')";
    let output = Command::new("python3").args(["-c", script]).current_dir("/").output();
    let text = output.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().map(PathBuf::from).collect()
}
