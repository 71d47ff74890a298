//! The calls that one thread is in: at most one of the runtime, and one of the driver inside it.

use kernscope_core::calls::{self, Details, Entered};
use kernscope_core::rarely;
use kernscope_core::work::Origin;
use kernscope_format::{CallClass, flags};

use super::call::Call;
use crate::backends::cuda::backend::Cuda;
use crate::backends::cuda::driver_use::RunningCall;
use crate::backends::cuda::handles::Handles;
use crate::backends::cuda::work::{Launch, Work};
use crate::backends::cuda::{devices, pc_sampling, roles};
use crate::counters::{self, Counting};

pub(super) struct InProgress {
    runtime: Option<RuntimeCall>,
    driver: Option<DriverCall>,
    /// The last call that launched work outside a traced call of the runtime.
    last_launch: Option<NumberedCall>,
    handles: Handles,
}

struct RuntimeCall {
    cupti_id: u32,
    entered: Entered,
    /// Whether the call submits, waits or allocates, and so stands for its driver calls.
    is_classed: bool,
}

struct DriverCall {
    cupti_id: u32,
    /// This is there if the recorder or a tool wants the call.
    entered: Option<Entered>,
    /// This is there if the work source was told of the call.
    submitted: Option<Submitted>,
    running: Option<RunningCall>,
}

struct Submitted {
    /// Our id of the call that the work is credited to.
    credited_id: u64,
    /// The kernels to add to that call on success, if it is the runtime call around this one.
    kernels_for_outer: u32,
    counting: Option<Box<Counting>>,
}

/// CUPTI's ids start again when CUPTI does, and the generation of handles changes then too.
#[derive(Clone, Copy, PartialEq, Eq)]
struct NumberedCall {
    cupti_id: u32,
    generation: u32,
}

impl InProgress {
    pub(super) const NONE: Self = Self {
        runtime: None,
        driver: None,
        last_launch: None,
        handles: Handles::EMPTY,
    };

    pub(super) fn enter_runtime(&mut self, cuda: &Cuda, call: Call) {
        if self.runtime.is_some() || self.driver.is_some() {
            self.end_stale_calls(cuda, None);
        }
        // CUPTI may still be in from an earlier recording. The wrappers then record the calls.
        if cuda.watch.is_on() {
            return;
        }

        self.runtime = call.enter(Details::default()).map(|entered| RuntimeCall {
            cupti_id: call.cupti_id(),
            entered,
            is_classed: call.class() != CallClass::OTHER,
        });
    }

    pub(super) fn exit_runtime(&mut self, call: Call) {
        let Some(open) = self
            .runtime
            .take_if(|open| open.cupti_id == call.cupti_id())
        else {
            return;
        };

        // These functions return a string or a struct.
        let name = call.op().name;
        let has_status = || !name.starts_with("cudaGetError") && name != "cudaCreateChannelDesc";

        let status = call.status();
        let has_failed = status != 0 && has_status();
        call.exit(open.entered, if has_failed { status } else { 0 });
    }

    #[inline(always)]
    pub(super) fn enter_driver(&mut self, cuda: &'static Cuda, call: Call) {
        let cupti_id = call.cupti_id();
        let class = call.class();

        let runtime_id = self.runtime.as_ref().map(|open| open.cupti_id);
        if self.driver.is_some() || runtime_id.is_some_and(|id| id != cupti_id) {
            self.end_stale_calls(cuda, Some(cupti_id));
        }

        let mut open = DriverCall {
            cupti_id,
            entered: None,
            submitted: None,
            running: cuda.session.enter_driver(class),
        };
        if let Some(role) = call.role() {
            roles::before_call(cuda, role);
        }

        if class == CallClass::OTHER {
            open.entered = call.enter(Details::default());
        } else {
            self.enter_classed(cuda, call, &mut open);
        }
        self.driver = Some(open);
    }

    /// Enters a call of the driver that submits, waits or allocates.
    #[inline(always)]
    fn enter_classed(&mut self, cuda: &'static Cuda, call: Call, open: &mut DriverCall) {
        let class = call.class();
        let outer = self.runtime.as_ref().filter(|outer| outer.is_classed);
        let is_wanted = call.op().is_wanted() || outer.is_some() || counters::is_on();
        if !is_wanted || cuda.watch.is_on() {
            rarely();
            return cuda.work().call_ignored(call.cupti_id());
        }

        cuda.devices.describe();
        let mut details = call.details(cuda, &mut self.handles);
        let work = Work::of(class, details.launches, cuda.work().is_timing());
        details.launches = cuda.work().kernel_records(work);

        let mut kernels_for_outer = 0;
        if outer.is_some() {
            kernels_for_outer = details.launches;
            details.launches = 0;
        }
        open.entered = call.enter(details);

        let origin = match (outer, &open.entered) {
            (Some(outer), _) => {
                let origin = outer.entered.origin();
                calls::amend(origin.correlation_id, |outer| {
                    outer.queue = details.queue;
                    outer.subject = details.subject;
                });
                origin
            }
            (None, Some(entered)) => entered.origin(),
            (None, None) => return cuda.work().call_ignored(call.cupti_id()),
        };

        if !matches!(class, CallClass::SYNC | CallClass::ORDER) {
            open.submitted = Some(Submitted {
                credited_id: origin.correlation_id,
                kernels_for_outer,
                counting: self.submit(cuda, call, origin, &details, work),
            });
        }
    }

    /// Tells the work source, NCCL and the counters of a call that causes records.
    #[inline(always)]
    fn submit(
        &mut self,
        cuda: &Cuda,
        call: Call,
        origin: Origin,
        details: &Details,
        work: Work,
    ) -> Option<Box<Counting>> {
        let class = call.class();
        let mut counting = None;
        let mut tid = 0;

        if pc_sampling::is_wanted() && matches!(class, CallClass::LAUNCH | CallClass::GRAPH_LAUNCH)
        {
            call.begin_pc_sampling(cuda);
        }

        if class == CallClass::LAUNCH {
            let device = || devices::ordinal(call.context());
            cuda.nccl.kernel_launched(&origin, details.subject, device);

            if counters::is_on() {
                rarely();
                counting = call.begin_counting(cuda, &origin, details).map(Box::new);
            }
        } else {
            tid = kernscope_core::thread_id();

            // The profiler would take the kernels of these calls for launches that it counts.
            if matches!(
                class,
                CallClass::GRAPH_LAUNCH | CallClass::FILL | CallClass::COPY
            ) {
                counters::before_other_work();
            }
            if class == CallClass::GRAPH_LAUNCH && counters::is_on() {
                crate::backends::cuda::counters::note_launch(call.context());
                cuda.counted_graphs.launched_whole(call.graph());
            }
        }

        let launch = Launch {
            origin,
            work,
            addresses: call.addresses(),
            tid,
            queue: details.queue,
            repeats_id: self.repeats_id(cuda, call),
            is_counted: counting.is_some(),
        };
        cuda.work().call_entered(call.cupti_id(), launch);

        counting
    }

    /// Whether a launch has the same id as this thread's last one.
    #[inline(always)]
    fn repeats_id(&mut self, cuda: &Cuda, call: Call) -> bool {
        let is_launch = matches!(call.class(), CallClass::LAUNCH | CallClass::GRAPH_LAUNCH);
        // All the driver calls of one runtime call share its id.
        if !is_launch || self.runtime.is_some() {
            return false;
        }

        let numbered = NumberedCall {
            cupti_id: call.cupti_id(),
            generation: cuda.handle_generation.get(),
        };
        self.last_launch.replace(numbered) == Some(numbered)
    }

    #[inline(always)]
    pub(super) fn exit_driver(&mut self, cuda: &Cuda, call: Call, has_built_node: bool) {
        let Some(open) = self.driver.take_if(|open| open.cupti_id == call.cupti_id()) else {
            return;
        };
        let class = call.class();
        let status = call.status();

        if let Some(submitted) = open.submitted {
            let is_captured = has_built_node && class != CallClass::BUILD;
            submitted.finish(cuda, call, is_captured);
        }
        if let Some(role) = call.role() {
            call.finish_role(cuda, role);
        }
        if let Some(entered) = open.entered {
            call.exit(entered, status);
        }

        if let Some(running) = open.running {
            cuda.session.driver_use.end_call(running);
            if class == CallClass::SYNC && status == 0 {
                cuda.after_wait();
            }
        }
    }

    /// Ends calls whose exit never came, as when CUPTI was taken out meanwhile. A runtime call with
    /// `current_id` is still in progress.
    #[cold]
    fn end_stale_calls(&mut self, cuda: &Cuda, current_id: Option<u32>) {
        // SAFETY: no arguments are given, so none are read.
        let end = |entered: Entered| unsafe { entered.exit(std::ptr::null(), 0) };

        if let Some(stale) = self.driver.take() {
            if let Some(running) = stale.running {
                cuda.session.driver_use.end_call(running);
            }
            if let Some(entered) = stale.entered {
                end(entered);
            }
        }

        if let Some(stale) = self
            .runtime
            .take_if(|open| Some(open.cupti_id) != current_id)
        {
            end(stale.entered);
        }
    }
}

impl Submitted {
    /// The call returns. If it `is_captured`, its work went into a graph and does not run now.
    #[inline(always)]
    fn finish(self, cuda: &Cuda, call: Call, is_captured: bool) {
        let has_succeeded = call.status() == 0;

        if let Some(counting) = self.counting {
            rarely();
            counting.after_launch(has_succeeded, &|| true);
        }

        if is_captured {
            rarely();
            calls::amend(self.credited_id, |credited| {
                credited.launches = 0;
                credited.flags |= flags::CAPTURED;
            });
        } else if has_succeeded && self.kernels_for_outer > 0 {
            calls::amend(self.credited_id, |outer| {
                outer.launches += self.kernels_for_outer;
            });
        }

        // The record of a single kernel is itself the sign that nothing more is coming.
        let has_run = has_succeeded && !is_captured;
        if !(has_run && call.class() == CallClass::LAUNCH && cuda.work().is_timing()) {
            cuda.work().call_returned(call.cupti_id());
        }
    }
}
