//! CUPTI's knowledge of a chip: its metrics, their configuration, and how to evaluate them.
//!
//! A metric's name is a base and a roll-up, as in `dram__bytes_read` and `.sum`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, c_char};

use kernscope_core::sync::{ForkSafe, Rank};
use kernscope_counters::Info;

use super::api::{
    AddMetrics, Availability, BaseMetrics, ChipName, ConfigImage, ConfigSize, Evaluate, HostClose,
    HostOpen, Initialize, Passes, Properties,
};
use crate::backends::cuda::driver::{self, Handle};
use crate::counters::Outcome;

/// `CUpti_ProfilerType`.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Ranges,
    Sampling,
}

/// By `CUpti_MetricType`, the roll-up under which a metric is listed.
const ROLL_UPS: [&str; 3] = [".sum", ".ratio", ".avg.pct_of_peak_sustained_elapsed"];

pub(super) struct Chip {
    identity: Identity,
    /// A forked child has none.
    host: ForkSafe<Option<HostObject>>,
    /// Each metric's base, with its `CUpti_MetricType`.
    bases: BTreeMap<String, u32>,
}

/// What CUPTI needs in order to make a [`HostObject`].
struct Identity {
    name: CString,
    purpose: Purpose,
    /// The driver's list of counters, for a chip that CUPTI does not know by name.
    availability: Option<Vec<u8>>,
}

/// The object through which CUPTI answers questions about a chip.
struct HostObject(Handle);

// SAFETY: CUPTI binds the object to no thread.
unsafe impl Send for HostObject {}

/// A set of metrics, as the hardware is to collect it.
pub(super) struct Config {
    names: Vec<CString>,
    pub(super) image: Vec<u8>,
    pub(super) passes: u32,
}

impl Chip {
    pub(super) fn open(ordinal: usize, purpose: Purpose) -> Outcome<Self> {
        let chip_name = ChipName {
            deviceIndex: ordinal,
            ..ChipName::NEW
        };
        // SAFETY: neither call is given a pointer, and the second gives a C string.
        let name = unsafe {
            Initialize::NEW.call()?;
            text(chip_name.call()?.pChipName)
        };

        Self::named(&name, purpose)
    }

    /// The chip of this name, such as `GH100`. That needs no device.
    pub(super) fn named(name: &str, purpose: Purpose) -> Outcome<Self> {
        let mut identity = Identity {
            name: CString::new(name).unwrap_or_default(),
            purpose,
            availability: None,
        };
        let host = HostObject::open(&identity).or_else(|_| {
            identity.availability = availability().ok();
            HostObject::open(&identity).map_err(|_| {
                format!("This CUPTI has no counters for {name}; KERNSCOPE_CUPTI names a newer one.")
            })
        })?;

        Ok(Self {
            identity,
            bases: host.bases()?,
            host: ForkSafe::with_value(Rank::CounterHost, Some(host), || None),
        })
    }

    pub(super) fn name(&self) -> String {
        self.identity.name.to_string_lossy().into()
    }

    pub(super) fn counters(&self) -> Vec<Info> {
        self.bases
            .iter()
            .filter_map(|(base, kind)| self.describe(base, ROLL_UPS[*kind as usize]))
            .collect()
    }

    /// Finds a metric under any of its roll-ups.
    pub(super) fn find(&self, name: &str) -> Option<Info> {
        // Some bases have dots of their own, so the longest counts.
        let mut cuts = name.rmatch_indices('.').map(|(at, _)| name.split_at(at));
        let (base, roll_up) = cuts.find(|(base, _)| self.bases.contains_key(*base))?;

        self.describe(base, roll_up)
    }

    fn describe(&self, base: &str, roll_up: &str) -> Option<Info> {
        let name = format!("{base}{roll_up}");
        let c_name = CString::new(name.clone()).ok()?;
        let info = self.host.lock().as_ref()?.describe(&c_name).ok()?;

        let numerator = info.unit.rsplit_once('/').map_or("", |(above, _)| above);
        let unit = match info.unit.as_str() {
            _ if roll_up.contains("pct") => "%".into(),
            _ if roll_up.ends_with("per_second") => format!("{numerator}/s"),
            _ if roll_up.contains("per_cycle") => format!("{numerator}/cycle"),
            "nanoseconds" | "nsecond" => "ns".into(),
            unit => unit.into(),
        };
        Some(Info { name, unit, ..info })
    }

    pub(super) fn configure(&self, names: &[&str]) -> Outcome<Config> {
        let names = names.iter().map(|name| CString::new(*name));
        let mut config = Config {
            names: names.map(Result::unwrap_or_default).collect(),
            image: Vec::new(),
            passes: 0,
        };

        // An object gathers all the metrics that it is given, so each set needs its own.
        config.image = HostObject::open(&self.identity)?.into_image(&config)?;

        let passes = Passes {
            configImageSize: config.image.len(),
            pConfigImage: config.image.as_mut_ptr(),
            ..Passes::NEW
        };
        // SAFETY: the image has the size that is stated.
        config.passes = unsafe { passes.call() }?.numOfPasses.max(1) as u32;

        Ok(config)
    }

    /// The metrics' values for one range or sample of decoded data.
    pub(super) fn evaluate(
        &self,
        config: &Config,
        data: &mut [u8],
        index: usize,
    ) -> Outcome<Vec<f64>> {
        let host = self.host.lock();
        let host = host
            .as_ref()
            .ok_or("A forked child cannot read counters.")?;
        let names = config.names();
        let mut values = vec![f64::NAN; names.len()];

        let evaluate = Evaluate {
            pHostObject: host.0,
            pCounterDataImage: data.as_mut_ptr(),
            counterDataImageSize: data.len(),
            rangeIndex: index,
            ppMetricNames: names.as_ptr(),
            numMetrics: names.len(),
            pMetricValues: values.as_mut_ptr(),
            ..Evaluate::NEW
        };
        // SAFETY: the object is live, the names are C strings, and each has a place for its value.
        unsafe { evaluate.call() }?;

        Ok(values)
    }
}

impl HostObject {
    fn open(identity: &Identity) -> Outcome<Self> {
        let image = identity.availability.as_ref();
        let open = HostOpen {
            profilerType: identity.purpose as u32,
            pChipName: identity.name.as_ptr(),
            pCounterAvailabilityImage: image.map_or(std::ptr::null(), Vec::as_ptr).cast_mut(),
            ..HostOpen::NEW
        };

        // SAFETY: the name is a C string, and the image is null or one that CUPTI made.
        Ok(Self(unsafe { open.call() }?.pHostObject))
    }

    fn bases(&self) -> Outcome<BTreeMap<String, u32>> {
        let mut bases = BTreeMap::new();

        for kind in 0..ROLL_UPS.len() as u32 {
            let list = BaseMetrics {
                pHostObject: self.0,
                metricType: kind,
                ..BaseMetrics::NEW
            };
            // SAFETY: the object is live, and CUPTI gives as many C strings as it says.
            let names = unsafe {
                let list = list.call()?;
                texts(list.ppMetricNames, list.numMetrics)
            };
            bases.extend(names.into_iter().map(|name| (name, kind)));
        }

        Ok(bases)
    }

    /// The description, block and unit of a metric. CUPTI 12 knows a base only with a roll-up.
    fn describe(&self, name: &CStr) -> Outcome<Info> {
        let properties = Properties {
            pHostObject: self.0,
            pMetricName: name.as_ptr(),
            ..Properties::NEW
        };

        // SAFETY: the object is live, and CUPTI gives C strings.
        unsafe {
            let properties = properties.call()?;
            Ok(Info {
                description: text(properties.pDescription),
                block: text(properties.pHwUnit),
                unit: text(properties.pDimUnit),
                ..Info::default()
            })
        }
    }

    /// The image that configures the hardware for a set of metrics.
    fn into_image(self, config: &Config) -> Outcome<Vec<u8>> {
        let names = config.distinct_names();
        let add = AddMetrics {
            pHostObject: self.0,
            ppMetricNames: names.as_ptr(),
            numMetrics: names.len(),
            ..AddMetrics::NEW
        };
        let size = ConfigSize {
            pHostObject: self.0,
            ..ConfigSize::NEW
        };
        // SAFETY: the object is live, and the names are C strings.
        let size = unsafe {
            add.call()?;
            size.call()?.configImageSize
        };

        let mut image = vec![0; size];
        let fill = ConfigImage {
            pHostObject: self.0,
            configImageSize: size,
            pConfigImage: image.as_mut_ptr(),
            ..ConfigImage::NEW
        };
        // SAFETY: the image has the size that CUPTI asked for.
        unsafe { fill.call() }?;

        Ok(image)
    }
}

impl Drop for HostObject {
    fn drop(&mut self) {
        let close = HostClose {
            pHostObject: self.0,
            ..HostClose::NEW
        };
        // SAFETY: the object is live, and is not used again.
        _ = unsafe { close.call() };
    }
}

impl Config {
    /// Whether some metric is counted by code that CUPTI adds to the kernel.
    pub(super) fn patches_code(&self) -> bool {
        let mut names = self.names.iter();
        names.any(|name| name.to_string_lossy().contains("_sass_"))
    }

    /// The names in their order. The pointers are valid for as long as `self` is.
    pub(super) fn names(&self) -> Vec<*const c_char> {
        self.names.iter().map(|name| name.as_ptr()).collect()
    }

    /// As [`names`](Self::names), but with each name once.
    pub(super) fn distinct_names(&self) -> Vec<*const c_char> {
        let distinct: BTreeSet<_> = self.names.iter().collect();
        distinct.into_iter().map(|name| name.as_ptr()).collect()
    }
}

/// The driver's list of the counters that the current context's device has.
fn availability() -> Outcome<Vec<u8>> {
    // SAFETY: with no place for the image, CUPTI only gives its size.
    let size = unsafe { Availability::NEW.call() }?.counterAvailabilityImageSize;

    let mut image = vec![0; size];
    let fill = Availability {
        counterAvailabilityImageSize: size,
        pCounterAvailabilityImage: image.as_mut_ptr(),
        ..Availability::NEW
    };
    // SAFETY: the image has the size that CUPTI asked for.
    unsafe { fill.call() }?;

    Ok(image)
}

/// # Safety
/// The pointer must be null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the string is copied while it is live.
    String::from_utf8_lossy(unsafe { driver::text(pointer) }).into()
}

/// # Safety
/// `list` must point to `count` C strings.
unsafe fn texts(list: *const *const c_char, count: usize) -> Vec<String> {
    // SAFETY: each index is within the list.
    let read = |index| unsafe { text(*list.add(index)) };
    (0..count).map(read).collect()
}
