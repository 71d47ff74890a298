//! Turns CUPTI's records into ours.

use std::ffi::c_char;

use foldhash::HashMap;
use kernscope_core::work;
use kernscope_core::{ClockFit, intern};
use kernscope_format::{
    Action, Allocation, Attrs, Cause, Direction, Fill, HOST, Kernel, Kind, Memory, MemoryCopy,
    Name, flags,
};

use super::launches::{Clue, Inbox, Launches};
use super::source::{Launch, Work};
use crate::backends::cuda::devices::Devices;
use crate::backends::cuda::driver;
use crate::backends::cuda::layout::{self, copy_kind, kind, memory_kind, overhead_kind};
use crate::backends::cuda::overhead::record_overhead;

/// The value of `CUpti_ActivityMemoryOperationType` for an allocation.
const OPERATION_ALLOCATE: u32 = 1;
/// The value of `CUpti_ActivityObjectKind` for a thread.
const OBJECT_THREAD: u32 = 2;

/// What is kept from one record to the next.
#[derive(Default)]
pub(super) struct Decoder {
    pub(super) launches: Launches,
    /// How many kernels nobody wanted.
    pub(super) unwanted_kernels: u64,
    /// The records of one kernel share the address of its name.
    names: HashMap<usize, KnownName>,
    /// By the number of their kernels, the names of graphs that are timed as wholes.
    graph_names: HashMap<u32, Name>,
    clocks: HashMap<u32, ClockFit>,
    /// How many records of each kind have come without times since the last batch.
    unfinished: Vec<(Kind, u64)>,
}

#[derive(Default)]
struct KnownName {
    name: Name,
    text: &'static [u8],
}

/// A decoder, with what it needs from the rest of the back end.
struct Decoding<'a> {
    decoder: &'a mut Decoder,
    devices: &'a Devices,
    inbox: &'a Inbox,
}

/// What every record of timed work has.
struct Span {
    kind: Kind,
    clue: Clue,
    end_ns: u64,
    /// Our id of the device.
    device: u32,
}

/// The profiler launches this after each kernel that it counts, under that kernel's id.
const PROFILERS_KERNEL: &[u8] = b"WaitNs";

/// The [`Span`] of any of CUPTI's records of timed work, which name these fields alike.
macro_rules! span {
    ($decoding:expr, $kind:expr, $record:expr) => {
        Span {
            kind: $kind,
            clue: Clue {
                id: $record.correlation,
                start_ns: $record.start,
                kernel_queue: None,
            },
            end_ns: $record.end,
            device: $decoding.devices.id($record.device),
        }
    };
}

impl Decoder {
    /// # Safety
    /// `record` must point to a whole record of CUPTI's.
    #[inline]
    pub(super) unsafe fn decode(&mut self, record: *const u8, devices: &Devices, inbox: &Inbox) {
        let mut decoding = Decoding {
            decoder: self,
            devices,
            inbox,
        };

        // SAFETY: the kind comes first and tells the struct. Records are aligned to eight bytes.
        unsafe {
            match *record.cast::<u32>() {
                kind::CONCURRENT_KERNEL => decoding.kernel(&*record.cast()),
                kind::SERIAL_KERNEL => decoding.serial_kernel(&*record.cast()),
                kind::GRAPH_TRACE => decoding.whole_graph(&*record.cast()),
                kind::MEMCPY => decoding.copy(&*record.cast(), None),
                kind::MEMCPY2 => {
                    let record = &*record.cast::<layout::PeerCopy>();
                    decoding.copy(&record.without_peers(), Some(record));
                }
                kind::MEMSET => decoding.fill(&*record.cast()),
                kind::MEMORY2 => decoding.allocation(&*record.cast()),
                kind::OVERHEAD => overhead(&*record.cast()),
                _ => {}
            }
        }
    }

    /// Reports what a batch of records has shown about clocks and losses.
    pub(super) fn end_batch(&mut self) {
        self.clocks.values_mut().for_each(ClockFit::publish);

        for (kind, count) in self.unfinished.drain(..) {
            kernscope_core::lose(Some(kind), Cause::UNFINISHED, count);
        }
    }

    /// Drops what held only while CUPTI was in.
    pub(super) fn forget_session(&mut self) {
        *self = Self {
            clocks: std::mem::take(&mut self.clocks),
            ..Self::default()
        };
    }

    #[cold]
    fn count_unfinished(&mut self, kind: Kind) {
        match self.unfinished.iter_mut().find(|(known, _)| *known == kind) {
            Some((_, count)) => *count += 1,
            None => self.unfinished.push((kind, 1)),
        }
    }

    fn count_unwanted(&mut self, is_node: bool) {
        self.unwanted_kernels += 1;
        kernscope_core::count_unwanted(is_node);
    }

    /// # Safety
    /// `pointer` must be null or a C string.
    #[inline]
    unsafe fn name(&mut self, pointer: *const c_char) -> Name {
        // SAFETY: the text is only compared and copied, while it is live.
        let text = unsafe { driver::text(pointer) };

        // An address may be used again for another name, after a module was unloaded.
        let known = self.names.entry(pointer as usize).or_default();
        if known.text != text {
            known.name = intern(text);
            known.text = kernscope_core::text(known.name);
        }
        known.name
    }

    fn graph_name(&mut self, work: Work) -> Name {
        let kernels = match work {
            Work::Graph { kernels } => kernels,
            Work::Kernel | Work::CopyOrFill | Work::None => 0,
        };

        *self
            .graph_names
            .entry(kernels)
            .or_insert_with(|| match kernels {
                0 => intern("CUDA graph"),
                1 => intern("CUDA graph of 1 kernel"),
                _ => intern(format!("CUDA graph of {kernels} kernels")),
            })
    }
}

impl Decoding<'_> {
    /// The launch of work that is wanted and has its times, or will get them from its counters.
    #[inline]
    fn launch_of(&mut self, span: &Span) -> Option<Launch> {
        let launch = self.decoder.launches.find(span.clue, self.inbox)?;

        if span.clue.start_ns == 0 || span.end_ns == 0 {
            if launch.is_counted {
                return Some(launch);
            }
            if launch.origin.is_recorded() {
                self.decoder.count_unfinished(span.kind);
            }
            return None;
        }

        let launched_ns = Some(launch.origin.start_ns).filter(|time_ns| *time_ns != 0);
        let clock = self.decoder.clocks.entry(span.device);
        let clock = clock.or_insert_with(|| ClockFit::new(span.device));
        clock.observe(span.clue.start_ns, launched_ns, None);

        Some(launch)
    }

    /// # Safety
    /// The record's name must be null or a C string.
    #[inline]
    unsafe fn kernel(&mut self, record: &layout::Kernel) {
        let is_node = record.graph != 0;
        let mut span = span!(self, Kind::Kernel, record);
        span.clue.kernel_queue = (!is_node).then_some(self.decoder.launches.queue(record.stream));

        let Some(launch) = self.launch_of(&span) else {
            return self.decoder.count_unwanted(is_node);
        };

        let mut kernel = Kernel {
            start_ns: record.start,
            end_ns: record.end,
            correlation_id: launch.origin.correlation_id,
            queue: self.decoder.launches.queue(record.stream),
            graph: record.graph.into(),
            node: record.node,
            built_by: self.decoder.launches.built_by(record.node),
            // SAFETY: the name is null or a C string, which CUPTI keeps.
            name: unsafe { self.decoder.name(record.name) },
            device: span.device,
            shared_bytes: record.static_shared.saturating_add(record.dynamic_shared),
            private_bytes: record.local,
            registers: record.registers.into(),
            hardware_queue: record.channel,
            ..Kernel::default()
        };
        let grid = [record.grid_x, record.grid_y, record.grid_z].map(u64::from);
        kernel.set_grid(grid, [record.block_x, record.block_y, record.block_z]);

        if launch.is_counted {
            kernel.flags = flags::DISTURBED;
        }
        if record.start == 0 || record.end == 0 {
            self.devices
                .counted_kernels
                .add_record(launch.origin, kernel);
        } else {
            work::emit(&launch.origin, &kernel, Attrs::NONE);
        }
    }

    /// # Safety
    /// The record's name must be null or a C string.
    #[cold]
    unsafe fn serial_kernel(&mut self, record: &layout::Kernel) {
        // SAFETY: the name is null or a C string, which CUPTI keeps.
        unsafe {
            if driver::text(record.name) != PROFILERS_KERNEL {
                self.kernel(record);
            }
        }
    }

    /// One launch of a graph is recorded as a kernel that stands for all its nodes.
    fn whole_graph(&mut self, record: &layout::GraphTrace) {
        let span = span!(self, Kind::Kernel, record);
        let Some(launch) = self.launch_of(&span) else {
            return self.decoder.count_unwanted(true);
        };

        let kernel = Kernel {
            start_ns: record.start,
            end_ns: record.end,
            correlation_id: launch.origin.correlation_id,
            queue: self.decoder.launches.queue(record.stream),
            graph: record.graph.into(),
            name: self.decoder.graph_name(launch.work),
            flags: flags::WHOLE_GRAPH,
            device: span.device,
            ..Kernel::default()
        };
        work::emit(&launch.origin, &kernel, Attrs::NONE);
    }

    /// `peers` is the original record of a copy between two devices.
    fn copy(&mut self, record: &layout::Memcpy, peers: Option<&layout::PeerCopy>) {
        let span = span!(self, Kind::MemoryCopy, record);
        let Some(launch) = self.launch_of(&span) else {
            return;
        };

        let direction = direction(record.direction);
        let mut copy = MemoryCopy {
            start_ns: record.start,
            end_ns: record.end,
            correlation_id: launch.origin.correlation_id,
            queue: self.decoder.launches.queue(record.stream),
            bytes: record.bytes,
            source_address: launch.addresses.source,
            destination_address: launch.addresses.destination,
            graph: record.graph.into(),
            node: record.node,
            device: span.device,
            direction,
            source: span.device,
            destination: span.device,
            source_memory: memory(record.source_memory.into()),
            destination_memory: memory(record.destination_memory.into()),
            ..MemoryCopy::default()
        };

        if matches!(
            direction,
            Direction::HOST_TO_DEVICE | Direction::HOST_TO_HOST
        ) {
            copy.source = HOST;
        }
        if matches!(
            direction,
            Direction::DEVICE_TO_HOST | Direction::HOST_TO_HOST
        ) {
            copy.destination = HOST;
        }
        if let Some(peers) = peers {
            copy.source = self.devices.id(peers.source);
            copy.destination = self.devices.id(peers.destination);
        }

        work::emit(&launch.origin, &copy, Attrs::NONE);
    }

    fn fill(&mut self, record: &layout::Memset) {
        let span = span!(self, Kind::Fill, record);
        let Some(launch) = self.launch_of(&span) else {
            return;
        };

        let fill = Fill {
            start_ns: record.start,
            end_ns: record.end,
            correlation_id: launch.origin.correlation_id,
            queue: self.decoder.launches.queue(record.stream),
            bytes: record.bytes,
            address: launch.addresses.destination,
            value: record.value.into(),
            graph: record.graph.into(),
            node: record.node,
            device: span.device,
            memory: memory(record.memory.into()),
            ..Fill::default()
        };
        work::emit(&launch.origin, &fill, Attrs::NONE);
    }

    fn allocation(&mut self, record: &layout::MemoryEvent) {
        let clue = Clue {
            id: record.correlation,
            start_ns: record.time,
            kernel_queue: None,
        };
        let Some(launch) = self.decoder.launches.find(clue, self.inbox) else {
            return;
        };

        let memory = memory(record.memory);
        let device = match memory {
            Memory::PAGEABLE | Memory::PINNED => HOST,
            _ => self.devices.id(record.device),
        };
        let queue = match record.is_async {
            0 => 0,
            _ => self.decoder.launches.queue(record.stream),
        };
        let action = match record.operation {
            OPERATION_ALLOCATE => Action::ACQUIRE,
            _ => Action::RELEASE,
        };

        let allocation = Allocation {
            start_ns: record.time,
            end_ns: record.time,
            correlation_id: launch.origin.correlation_id,
            address: record.address,
            bytes: record.bytes,
            pool: record.pool,
            queue,
            device,
            tid: launch.tid,
            action,
            memory,
            ..Allocation::default()
        };
        work::emit(&launch.origin, &allocation, Attrs::NONE);
    }
}

/// An array is memory of the device.
fn direction(kind: u8) -> Direction {
    match kind {
        copy_kind::HOST_TO_DEVICE | copy_kind::HOST_TO_ARRAY => Direction::HOST_TO_DEVICE,
        copy_kind::DEVICE_TO_HOST | copy_kind::ARRAY_TO_HOST => Direction::DEVICE_TO_HOST,
        copy_kind::ARRAY_TO_ARRAY
        | copy_kind::ARRAY_TO_DEVICE
        | copy_kind::DEVICE_TO_ARRAY
        | copy_kind::DEVICE_TO_DEVICE => Direction::DEVICE_TO_DEVICE,
        copy_kind::HOST_TO_HOST => Direction::HOST_TO_HOST,
        copy_kind::PEER_TO_PEER => Direction::PEER,
        _ => Direction::OTHER,
    }
}

fn memory(kind: u32) -> Memory {
    match kind {
        memory_kind::PAGEABLE => Memory::PAGEABLE,
        memory_kind::PINNED => Memory::PINNED,
        memory_kind::DEVICE | memory_kind::DEVICE_STATIC => Memory::DEVICE,
        memory_kind::ARRAY => Memory::IMAGE,
        memory_kind::MANAGED | memory_kind::MANAGED_STATIC => Memory::MANAGED,
        _ => Memory::OTHER,
    }
}

/// Time that CUPTI took on a thread of the program. Flushes are left out: they run on ours.
fn overhead(record: &layout::Overhead) {
    let name = match record.cause {
        overhead_kind::INSTRUMENTATION => "CUPTI instrumentation",
        overhead_kind::RESOURCE => "CUPTI resources",
        overhead_kind::BUFFER_REQUEST => "CUPTI buffer request",
        _ => return,
    };
    if record.object != OBJECT_THREAD || record.start == 0 || record.end < record.start {
        return;
    }

    record_overhead(name, record.thread, record.start..record.end);
}
