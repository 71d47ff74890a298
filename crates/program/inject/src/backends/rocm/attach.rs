//! Takes a library's tables, whichever way they have come. No table is wrapped twice.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::api::Api;
use kernscope_core::calls::{self, Details};
use kernscope_core::{Backend, Flush, describe, intern, new_device_id, notice, options};
use kernscope_format::options::RocmSource;
use kernscope_format::{Attrs, Device, DeviceKind, Domain, Library, Platform, flags};
use kernscope_vendors::rocm::{self, Version};

use super::hsa::{Hsa, KNOWN_MAJORS, NumberedAgent, Tables};
use super::intercept::Interceptor;
use super::search::Probe;
use super::state::ROCM;
use super::{apis, hooks, roctx, stubs, watch};
use crate::counters::{self, DeviceCounters, SamplingStart};
use crate::imports::path_of;

/// The major versions of HIP whose tables begin as we know them. ROCm 10 has HIP 7.
const HIP_MAJORS: [u32; 2] = [6, 7];

/// The tables that a library can hand over.
#[derive(Clone, Copy)]
pub(super) enum Table {
    Hsa,
    Hip,
    HipCompiler,
    Roctx(roctx::Table),
    Rccl,
    RocDecode,
    RocJpeg,
}

/// Wraps a table of the library that has this version.
///
/// # Safety
/// `address` must be null, or that of such a table, which stays in memory.
pub(super) unsafe fn take(table: Table, version: Version, address: *mut u64) {
    if address.is_null() {
        return;
    }
    if let Table::Hsa = table {
        // SAFETY: it is HSA's root table.
        return unsafe { take_hsa(address) };
    }
    if !ROCM.attached.tables.lock().insert(address as u64) {
        return;
    }

    // SAFETY: each of the other tables is its size in bytes, and then its slots.
    let slots = unsafe {
        let count = (*address as usize / 8).saturating_sub(1);
        std::slice::from_raw_parts(address.add(1).cast::<AtomicU64>(), count)
    };
    // SAFETY: the slots are those of this table.
    unsafe {
        match table {
            Table::Hsa => {}
            Table::Hip => take_hip(&apis::HIP, slots, version),
            Table::HipCompiler => take_hip(&apis::HIP_COMPILER, slots, version),
            Table::Roctx(table) => roctx::wrap(table, slots),
            Table::Rccl => wrap(&apis::RCCL, slots, Some(version)),
            Table::RocDecode => wrap(&apis::ROCDECODE, slots, Some(version)),
            Table::RocJpeg => wrap(&apis::ROCJPEG, slots, Some(version)),
        }
    }
}

/// # Safety
/// `slots` must be the functions of `api`'s table.
unsafe fn take_hip(api: &'static Api, slots: &[AtomicU64], version: Version) {
    if api.domain == Domain::HIP_RUNTIME {
        _ = ROCM.hip.version.set(version);
    }
    if !HIP_MAJORS.contains(&version.major) {
        let [oldest, newest] = HIP_MAJORS;
        let text = format!(
            "HIP's calls are not recorded: this is HIP {version}, and Kernscope knows HIP {oldest} \
             to {newest}. Update Kernscope."
        );
        return notice(Platform::ROCM, &text);
    }

    if api.domain == Domain::HIP_RUNTIME
        && let Some(functions) = watch::Functions::read(slots)
    {
        _ = ROCM.watch.hip.set(functions);
    }
    // SAFETY: the slots are passed on as they were given.
    unsafe { wrap(api, slots, Some(version)) };
    // With the early hook, HIP's tables come before the program's first marker.
    roctx::redirect_imports();
}

/// # Safety
/// `root` must be the `HsaApiTable` of a runtime that is starting.
unsafe fn take_hsa(root: *mut u64) {
    if ROCM.work.hsa.get().is_some() {
        return;
    }
    // SAFETY: it is the root table.
    let tables = match unsafe { Tables::read(root) } {
        Ok(tables) => tables,
        Err(majors) => {
            let text = format!(
                "ROCm is not traced: the tables of its HSA runtime have the major versions \
                 {majors:?}, and Kernscope knows {KNOWN_MAJORS:?}. Update Kernscope."
            );
            return notice(Platform::ROCM, &text);
        }
    };

    let first_device = |gpus| {
        *ROCM
            .attached
            .first_device
            .get_or_init(|| new_device_id(gpus))
    };
    // SAFETY: the runtime has found its agents by now, and we wrap its tables only below.
    let hsa: &'static Hsa = Box::leak(Box::new(unsafe { Hsa::new(&tables, first_device) }));
    ROCM.work.hsa.set(hsa);
    if ROCM.sdk.get().is_none() {
        let interceptor = Interceptor::new(hsa, &ROCM.work);
        ROCM.interceptor.set(Box::leak(Box::new(interceptor)));
        say_if_sdk_was_demanded();
    }
    if ROCM.attached.lives.fetch_add(1, Relaxed) == 0 {
        hsa.agents.iter().for_each(announce);
    }

    let runtime = rocm::loaded(rocm::HSA).and_then(|runtime| runtime.symbol(c"hsa_init"));
    let version = runtime.and_then(|function| Version::from_file(path_of(function.as_ptr() as _)));
    // SAFETY: each set of slots is that of the table that goes with it.
    unsafe {
        wrap(&apis::HSA_CORE, tables.core, version);
        wrap(&apis::HSA_AMD, tables.amd, version);
        wrap(&apis::HSA_FINALIZER, tables.finalizer, version);
        wrap(&apis::HSA_IMAGE, tables.image, version);
        hooks::watch_scratch(tables.tool_events);
    }

    roctx::redirect_imports();
    ROCM.attached
        .backend
        .call_once(|| kernscope_core::register(&ROCM));
}

fn say_if_sdk_was_demanded() {
    if options().rocm_source == Some(RocmSource::Sdk) {
        let text = format!(
            "Kernscope intercepts ROCm's queues itself, although rocprofiler-sdk was asked for. {}",
            why_no_sdk()
        );
        notice(Platform::ROCM, &text);
    }
}

/// Why we are no tool of rocprofiler-sdk, with the remedy.
fn why_no_sdk() -> &'static str {
    if options().rocm_source == Some(RocmSource::Intercept) {
        "Only AMD's rocprofiler-sdk reads counters, so leave out `--rocm-source intercept`."
    } else if rocm::loaded(rocm::USABLE_SDK).is_some() {
        "Another tool started AMD's rocprofiler-sdk before Kernscope was loaded, as PyTorch does. \
         Record with `--rocm-early-hook`."
    } else {
        "Install the package rocprofiler-sdk of ROCm 7 or later, and set ROCM_PATH if it is not in \
         /opt/rocm."
    }
}

/// Describes an agent if it is a GPU, and gives it its counters.
fn announce(NumberedAgent { agent, device }: &NumberedAgent) {
    let Some(gpu) = &agent.gpu else {
        return;
    };
    let record = Device {
        id: *device,
        name: intern(&gpu.name),
        uuid: intern(&gpu.uuid),
        platform: Platform::ROCM,
        kind: DeviceKind::GPU,
        memory_bytes: gpu.memory_bytes,
        compute_units: gpu.compute_units,
    };
    describe(&record, gpu.attrs.view());

    let too_late = "AMD's rocprofiler-sdk must be asked for counters before the runtime starts.";
    let source = match ROCM.sdk.get() {
        Some(sdk) => sdk.counters_of(agent).ok_or(too_late),
        None => Err(why_no_sdk()),
    };
    if let Err(remedy) = &source
        && options().counters.names.is_some()
    {
        let text = format!("Nothing is counted on AMD's GPUs. {remedy}");
        notice(Platform::ROCM, &text);
    }

    let offered = DeviceCounters {
        source,
        samplers: crate::gauges::of_pci_device,
        sampling: SamplingStart::AtOnce,
    };
    counters::register_device(&record, gpu.attrs.view(), offered);
}

/// The calls of one interface, as the core sees them. Tools are told of each as it is loaded.
struct Calls([&'static Api; 1]);

impl Backend for Calls {
    fn apis(&self) -> &[&'static Api] {
        &self.0
    }

    fn flush(&self, _: Flush) {}

    /// HIP's table may come after HSA's, and only with it is there a `watch` level.
    fn reconfigure(&self) {
        if self.0[0].domain == Domain::HIP_RUNTIME && ROCM.work.hsa.get().is_some() {
            ROCM.reconfigure();
        }
    }

    fn can_watch(&self) -> bool {
        true
    }
}

/// Wraps a table, and announces its library if that is new.
///
/// # Safety
/// `slots` must be the functions of `api`'s table.
unsafe fn wrap(api: &'static Api, slots: &[AtomicU64], version: Option<Version>) {
    // The table of an extension that is not loaded is empty.
    let Some(first @ 1..) = slots.first().map(|slot| slot.load(Relaxed)) else {
        return;
    };
    // SAFETY: the slots are passed on as they were given.
    unsafe { stubs::wrap(api, slots, hooks::choose) };

    {
        let mut domains = ROCM.attached.domains.lock();
        if domains.contains(&api.domain) {
            return;
        }
        domains.push(api.domain);
    }

    let version = version
        .map(|version| version.to_string())
        .unwrap_or_default();
    let library = Library {
        name: intern(api.domain.label()),
        path: intern(path_of(first as _).as_os_str().as_encoded_bytes()),
        version: intern(&version),
        platform: Platform::ROCM,
    };
    describe(&library, Attrs::NONE);
    say_if_newer(api, slots.len(), &version);
    kernscope_core::register(Box::leak(Box::new(Calls([api]))));
}

fn say_if_newer(api: &Api, slots: usize, version: &str) {
    let known = api.ops().map(|op| op.id as usize).max().unwrap_or(0);
    if slots <= known {
        return;
    }

    // New ways to the device have always come in this table.
    let remedy = if api.domain == Domain::HSA_AMD && ROCM.sdk.get().is_none() {
        ", nor is any device work that they start. Install AMD's rocprofiler-sdk, or update"
    } else {
        ". Update"
    };
    let text = format!(
        "ROCm's {} {version} has {slots} functions, and Kernscope knows the first {known}. Calls \
         of the others are not recorded{remedy} Kernscope.",
        api.domain.label(),
    );
    notice(Platform::ROCM, &text);
}

/// Searches for HIP's tables, if HIP is loaded and has not handed them over.
pub(super) fn find_hip() {
    let is_missing = || ROCM.hip.version.get().is_none();
    let Some(hip) = Probe::of_loaded_hip().filter(|_| is_missing()) else {
        return;
    };
    // If the program started the runtime without HIP, this is HIP's first call.
    hip.call();
    if !is_missing() {
        return;
    }

    let Some(tables) = hip.find_tables() else {
        let text = "HIP's calls are not recorded: it has no dispatch table, or another tool holds \
            that. Use ROCm 6.1 or later, and record with `--rocm-early-hook`.";
        return notice(Platform::ROCM, text);
    };
    // PyTorch ships HIP in a file without a version.
    let unversioned = Version {
        major: HIP_MAJORS[1],
        minor: 0,
    };
    let version = Version::from_file(hip.library_path()).unwrap_or(unversioned);

    // SAFETY: the search has confirmed the first table, and the second is alone of its size.
    unsafe {
        take(Table::Hip, version, tables.runtime);
        take(
            Table::HipCompiler,
            version,
            tables.compiler.unwrap_or_default(),
        );
    }
}

/// Records the HIP call that is starting the runtime. It began before the wrappers were in place,
/// so only its name is known.
pub(super) fn record_first_call() {
    let mut outermost = None;
    crate::unwind::walk(&mut |frame| {
        outermost = stubs::op_at(&apis::HIP, frame.function as u64).or(outermost);
        true
    });
    let Some(op) = outermost else {
        return;
    };

    let details = Details {
        flags: flags::CUT,
        ..Details::default()
    };
    // SAFETY: the arguments may be null.
    unsafe {
        if let Some(entered) = calls::enter(op, std::ptr::null(), details) {
            entered.exit(std::ptr::null(), 0);
        }
    }
}
