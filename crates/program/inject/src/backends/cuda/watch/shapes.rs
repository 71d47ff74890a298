//! What each wrapped function does, and which of its arguments say more about that.

use kernscope_core::api::Op;
use kernscope_format::{CallClass, Memory};

use crate::backends::cuda::arguments::Role;
use crate::backends::cuda::driver::{LEGACY_STREAM, PER_THREAD_STREAM};

/// Functions that make a stream wait for something that is not device work of its own.
const BLOCKERS: [&str; 6] = [
    "cuStreamWaitEvent",
    "cuStreamWaitValue",
    "cuStreamBatchMemOp",
    "cuStreamAddCallback",
    "cuLaunchHostFunc",
    "cuWaitExternalSemaphoresAsync",
];

/// The functions that launch nearly all kernels. Each has a wrapper of its own.
pub(super) const LAUNCHERS: [Launcher; 4] = [
    Launcher::with_arguments("cuLaunchKernel"),
    Launcher::with_arguments("cuLaunchKernel_ptsz"),
    Launcher::with_config("cuLaunchKernelEx"),
    Launcher::with_config("cuLaunchKernelEx_ptsz"),
];

/// Where a launcher has its kernel and its stream. Its [`Shape`] says the same, but is found at run
/// time, and so cannot be compiled into its wrapper.
pub(super) struct Launcher {
    pub(super) name: &'static str,
    pub(super) function: At,
    pub(super) stream: StreamAt,
}

impl Launcher {
    const fn with_arguments(name: &'static str) -> Self {
        Self {
            name,
            function: 0,
            stream: StreamAt::Argument(8),
        }
    }

    const fn with_config(name: &'static str) -> Self {
        Self {
            name,
            function: 1,
            stream: StreamAt::Config,
        }
    }
}

/// The position of an argument.
pub(super) type At = usize;

/// What the back end knows of a wrapped function.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub(super) effect: Effect,
    pub(super) stream: Option<StreamAt>,
    /// The stream that the null handle stands for.
    pub(super) default_stream: u64,
    pub(super) role: Option<Role>,
}

/// Where a call names its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StreamAt {
    Argument(At),
    /// In the `CUlaunchConfig` that is its first argument.
    Config,
    /// Nowhere, so it uses the default stream.
    Default,
}

/// What a call does to streams and memory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    Kernel {
        function: At,
    },
    Graph,
    Copy(Transfer),
    Fill(Size),
    BlockStream,
    RecordEvent,
    WaitForStream,
    WaitForContext {
        context: Option<At>,
    },
    Allocate {
        size: Size,
        memory: Memory,
    },
    Free,
    /// It changes what our own thread may ask the driver.
    Change(Change),
    None,
}

/// A change that must be followed even while nothing is recorded. The first argument is its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    BeginCapture,
    EndCapture,
    DestroyStream,
    DestroyContext,
    DestroyGreenContext,
    ReleasePrimaryContext,
    ResetPrimaryContext,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub(super) size: Size,
    /// The addresses that may be of host memory.
    pub(super) source: Option<At>,
    pub(super) destination: Option<At>,
    pub(super) is_async: bool,
}

/// How a call gives its size in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Size {
    /// So many elements, in each of so many rows.
    Elements {
        bytes_each: u64,
        count: At,
        rows: Option<At>,
    },
    /// In the `CUDA_MEMCPY2D` or `CUDA_MEMCPY3D` that is its first argument.
    Box2d,
    Box3d,
    /// As an array of sizes.
    Batch {
        sizes: At,
        count: At,
    },
    Unknown,
}

impl Shape {
    /// That of a function which only answers a question.
    pub(super) const PLAIN: Self = Self {
        effect: Effect::None,
        stream: None,
        default_stream: LEGACY_STREAM,
        role: None,
    };

    /// Gives nothing for a function that is not wrapped.
    pub(super) fn of(op: &Op) -> Option<Self> {
        let effect = Effect::of(op);
        // Only counters follow updates of graphs, and they do it through CUPTI.
        let role = Role::of(op.name).filter(|role| *role != Role::UpdateGraph);
        if op.class == CallClass::OTHER && role.is_none() && matches!(effect, Effect::None) {
            return None;
        }

        let stream = match (word(op, &["hStream", "stream"]), effect) {
            (_, Effect::Change(_)) => None,
            (Some(at), _) => Some(StreamAt::Argument(at)),
            _ if word(op, &["config"]).is_some() => Some(StreamAt::Config),
            (None, Effect::Kernel { .. } | Effect::Copy(_) | Effect::Fill(_)) => {
                Some(StreamAt::Default)
            }
            (None, _) => None,
        };
        let is_per_thread = op.name.ends_with("_ptsz") || op.name.ends_with("_ptds");

        Some(Self {
            effect,
            stream,
            default_stream: if is_per_thread {
                PER_THREAD_STREAM
            } else {
                LEGACY_STREAM
            },
            role,
        })
    }
}

impl Effect {
    /// Whether the call gives a stream work, or something to wait for.
    #[inline]
    pub(super) fn adds_to_stream(self) -> bool {
        matches!(
            self,
            Self::Kernel { .. } | Self::Graph | Self::Copy(_) | Self::Fill(_) | Self::BlockStream
        )
    }

    fn of(op: &Op) -> Self {
        let begins = |prefix| op.name.starts_with(prefix);

        match op.class {
            CallClass::LAUNCH => match word(op, &["f"]) {
                Some(function) => Self::Kernel { function },
                None => Self::None,
            },
            CallClass::GRAPH_LAUNCH => Self::Graph,
            CallClass::COPY => Self::Copy(Transfer {
                size: Size::of(op),
                source: word(op, &["src", "srcHost"]),
                destination: word(op, &["dst", "dstHost"]),
                is_async: op.name.contains("Async"),
            }),
            CallClass::FILL => Self::Fill(Size::of(op)),
            CallClass::ALLOCATE => Self::allocation(op),
            CallClass::FREE if begins("cuMemFree") && word(op, &["dptr", "p"]).is_some() => {
                Self::Free
            }
            _ if BLOCKERS.into_iter().any(begins) => Self::BlockStream,
            _ if begins("cuEventRecord") => Self::RecordEvent,
            _ if begins("cuStreamSynchronize") => Self::WaitForStream,
            _ if begins("cuCtxSynchronize") => Self::WaitForContext {
                context: word(op, &["ctx"]),
            },
            _ => Change::of(op.name).map_or(Self::None, Self::Change),
        }
    }

    /// These functions store the new address through their first argument.
    fn allocation(op: &Op) -> Self {
        let size = Size::of(op);
        let memory = match op.name {
            _ if matches!(size, Size::Unknown) => return Self::None,
            "cuMemAllocHost_v2" | "cuMemHostAlloc" => Memory::PINNED,
            "cuMemAllocManaged" => Memory::MANAGED,
            name if name.starts_with("cuMemAlloc") => Memory::DEVICE,
            _ => return Self::None,
        };
        Self::Allocate { size, memory }
    }
}

impl Change {
    fn of(function: &str) -> Option<Self> {
        let prefixes = [
            ("cuStreamBeginCapture", Self::BeginCapture),
            ("cuStreamEndCapture", Self::EndCapture),
            ("cuStreamDestroy", Self::DestroyStream),
            ("cuCtxDestroy", Self::DestroyContext),
            ("cuCtxDetach", Self::DestroyContext),
            ("cuGreenCtxDestroy", Self::DestroyGreenContext),
            ("cuDevicePrimaryCtxRelease", Self::ReleasePrimaryContext),
            ("cuDevicePrimaryCtxReset", Self::ResetPrimaryContext),
        ];

        let mut matching = prefixes.into_iter();
        let (_, change) = matching.find(|(prefix, _)| function.starts_with(prefix))?;
        Some(change)
    }
}

impl Size {
    fn of(op: &Op) -> Self {
        let has = |part| op.name.contains(part);

        if word(op, &["pCopy"]).is_some() {
            // The first versions of these functions have structs with 32-bit fields.
            return match (has("_v2") || has("Peer"), has("3D")) {
                (true, true) => Self::Box3d,
                (true, false) => Self::Box2d,
                (false, _) => Self::Unknown,
            };
        }
        if let (Some(sizes), Some(count)) = (word(op, &["sizes"]), word(op, &["count"])) {
            return Self::Batch { sizes, count };
        }

        let names = [
            "ByteCount",
            "bytesize",
            "size",
            "N",
            "Width",
            "WidthInBytes",
        ];
        let Some(count) = word(op, &names) else {
            return Self::Unknown;
        };
        Self::Elements {
            bytes_each: match () {
                () if has("D32") => 4,
                () if has("D16") => 2,
                () => 1,
            },
            count,
            rows: word(op, &["Height"]),
        }
    }
}

/// The position of the argument with one of these names, if it fills a word. Early versions of some
/// functions have the same names for 32-bit values.
fn word(op: &Op, names: &[&str]) -> Option<At> {
    let mut params = op.params().iter();
    params.position(|param| names.contains(&param.name) && param.of.layout().0 == size_of::<u64>())
}

#[cfg(test)]
mod tests {
    use super::{Effect, LAUNCHERS, Shape};
    use crate::backends::cuda::apis::DRIVER;
    use crate::backends::cuda::watch::table::MAX_ARGUMENTS;

    #[test]
    fn every_wrapped_function_takes_only_words_and_few_enough() {
        for op in DRIVER.ops().filter(|op| Shape::of(op).is_some()) {
            assert!(op.params().len() <= MAX_ARGUMENTS, "{}", op.name);
            for param in op.params() {
                assert!(param.of.layout().0 <= size_of::<u64>(), "{}", op.name);
            }
        }
    }

    #[test]
    fn each_launcher_has_its_kernel_and_its_stream_where_the_table_of_functions_says() {
        for launcher in LAUNCHERS {
            let shape = Shape::of(DRIVER.find(launcher.name).unwrap()).unwrap();

            let Effect::Kernel { function } = shape.effect else {
                panic!("{} launches no kernel", launcher.name);
            };
            assert_eq!(function, launcher.function);
            assert_eq!(shape.stream, Some(launcher.stream));
        }
    }

    #[test]
    fn whatever_blocks_a_stream_names_it() {
        for op in DRIVER.ops().filter(|op| !op.params().is_empty()) {
            if let Some(shape) = Shape::of(op)
                && matches!(shape.effect, Effect::BlockStream)
            {
                assert!(shape.stream.is_some(), "{}", op.name);
            }
        }
    }
}
