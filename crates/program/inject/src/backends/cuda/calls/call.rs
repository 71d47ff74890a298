//! One call during its callback. This is the only place that follows CUPTI's pointers to it.

use kernscope_core::api::Op;
use kernscope_core::calls::{self, Details, Entered};
use kernscope_core::intern;
use kernscope_core::work::Origin;
use kernscope_format::CallClass;

use crate::backends::cuda::arguments::{self, Place, Role, Signature};
use crate::backends::cuda::backend::Cuda;
use crate::backends::cuda::driver::{self, Handle, PER_THREAD_STREAM};
use crate::backends::cuda::handles::{Handles, Stream};
use crate::backends::cuda::layout::CallData;
use crate::backends::cuda::work::Addresses;
use crate::backends::cuda::{library, roles};
use crate::counters::{self, Counting, Dispatch};

/// A function, with the data that CUPTI has passed for a call of it.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    op: &'static Op,
    /// This is a copy of `op.class`. The compiler cannot see through `op`, but it can follow the
    /// constant that [`as_launch`](Self::as_launch) stores here, and drop other classes' code.
    class: CallClass,
    data: &'a CallData,
}

impl<'a> Call<'a> {
    /// # Safety
    /// `data` must be CUPTI's for a call of `op`, and its callback must last for `'a`.
    #[inline]
    pub(super) unsafe fn new(op: &'static Op, data: &'a CallData) -> Self {
        Self {
            op,
            class: op.class,
            data,
        }
    }

    #[inline]
    pub(super) fn op(self) -> &'static Op {
        self.op
    }

    #[inline(always)]
    pub(super) fn class(self) -> CallClass {
        self.class
    }

    /// If the call launches a kernel, gives it again with its class as a constant.
    #[inline(always)]
    pub(super) fn as_launch(self) -> Option<Self> {
        let class = CallClass::LAUNCH;
        (self.class == class).then_some(Self { class, ..self })
    }

    /// CUPTI's number for the call, which the records of its work carry.
    #[inline]
    pub(super) fn cupti_id(self) -> u32 {
        self.data.correlation
    }

    #[inline]
    pub(super) fn context(self) -> Handle {
        self.data.context
    }

    /// Begins the call in the core, unless nobody wants it.
    #[inline(always)]
    pub(super) fn enter(self, details: Details) -> Option<Entered> {
        // SAFETY: CUPTI's struct of arguments is the one that the function's table describes.
        unsafe { calls::enter(self.op, self.data.arguments, details) }
    }

    #[inline(always)]
    pub(super) fn exit(self, entered: Entered, status: i32) {
        // SAFETY: CUPTI's struct of arguments is the one that the function's table describes.
        unsafe { entered.exit(self.data.arguments, status) };
    }

    /// The first four bytes of what the call returns. Only an exit callback has them.
    #[inline]
    pub(super) fn status(self) -> i32 {
        // SAFETY: CUPTI gives null, or the place of the call's result.
        unsafe { self.data.result.as_ref() }.copied().unwrap_or(0)
    }
}

/// These are only for calls of the driver.
impl Call<'_> {
    #[inline(always)]
    pub(super) fn role(self) -> Option<Role> {
        // No launch has a role, and saying so here saves each launch the look-up.
        match self.class {
            CallClass::LAUNCH => None,
            _ => self.signature().role,
        }
    }

    /// Acts on the call's role, as the call returns.
    pub(super) fn finish_role(self, cuda: &Cuda, role: Role) {
        // SAFETY: these are the arguments of the call that has the role.
        unsafe { roles::after_call(cuda, role, self.data.arguments, self.status() == 0) };
    }

    /// The call's queue and kernel, and how many kernels it will give records of.
    #[inline(always)]
    pub(super) fn details(self, cuda: &Cuda, handles: &mut Handles) -> Details {
        handles.refresh(&cuda.handle_generation);
        let mut details = Details::default();

        if let Some(stream) = self.stream() {
            details.queue = handles.queue(stream, || look_up_queue(cuda, stream));
        }

        if self.class == CallClass::LAUNCH {
            // SAFETY: the data of a launch names its kernel with a C string.
            let name = || intern(unsafe { driver::text(self.data.symbol) });
            let function = self.read(self.signature().function);
            details.subject = handles.kernels.name(function, name);
            details.launches = 1;
        } else if self.class == CallClass::GRAPH_LAUNCH {
            details.launches = cuda.graphs.kernels(self.graph());
        }

        details
    }

    /// The executable graph of a graph's launch.
    #[inline]
    pub(super) fn graph(self) -> u64 {
        self.read(Place::nth(0))
    }

    /// What a copy or a fill reads and writes.
    #[inline(always)]
    pub(super) fn addresses(self) -> Addresses {
        if self.class == CallClass::LAUNCH {
            return Addresses::default();
        }

        let signature = self.signature();
        Addresses {
            source: self.read(signature.source),
            destination: self.read(signature.destination),
        }
    }

    /// Starts the counters for a launch, if they are wanted for it.
    #[cold]
    pub(super) fn begin_counting(
        self,
        cuda: &Cuda,
        origin: &Origin,
        details: &Details,
    ) -> Option<Counting> {
        crate::backends::cuda::counters::note_launch(self.context());
        if may_be_capturing(self.stream()?) {
            counters::before_other_work();
            return None;
        }

        // SAFETY: these are the arguments of the function that has this signature.
        let geometry = unsafe { self.signature().geometry(self.data.arguments) };
        let items = |axis: usize| u64::from(geometry.grid[axis]) * u64::from(geometry.block[axis]);
        let can_wait = || !cuda.session.driver_use.is_capturing();

        counters::before_launch(|| Dispatch {
            origin: origin.clone(),
            device: cuda.devices.of_context(self.context()),
            queue: details.queue,
            kernel: details.subject,
            items: std::array::from_fn(items),
            block: geometry.block,
            context: self.context(),
            wait: &can_wait,
        })
    }

    /// Starts sampling the context of a launch, if this is its first.
    #[cold]
    pub(super) fn begin_pc_sampling(self, cuda: &Cuda) {
        let context = self.context();
        // Starting may wait for the device, which would break a graph that is being captured.
        if cuda.pc_sampling.has_tried(context) || cuda.session.driver_use.is_capturing() {
            return;
        }

        let device = cuda.devices.of_context(context);
        // SAFETY: this is the context of a launch in progress.
        unsafe { cuda.pc_sampling.start(context, device) };
    }

    #[inline]
    fn signature(self) -> &'static Signature {
        arguments::of(self.op)
    }

    #[inline]
    fn read(self, place: Place) -> u64 {
        // SAFETY: this file passes only places that the call's function has.
        unsafe { place.read(self.data.arguments) }
    }

    #[inline(always)]
    fn stream(self) -> Option<Stream> {
        let signature = self.signature();
        // SAFETY: these are the arguments of the function that has this signature.
        let handle = unsafe { signature.stream(self.data.arguments) }?;

        Some(Stream {
            context: self.context() as usize,
            handle: handle as usize,
            is_per_thread: signature.is_per_thread,
        })
    }
}

#[cold]
fn look_up_queue(cuda: &Cuda, stream: Stream) -> u64 {
    let context = stream.context as Handle;
    counters::device_used(|| cuda.devices.of_context(context));

    let Some(cupti) = library::loaded() else {
        return 0;
    };
    // SAFETY: the stream is that of a call in progress.
    let cupti_id = unsafe { cupti.queue(context, stream.handle as Handle, stream.is_per_thread) };

    // In a window, a stream keeps the number that it has at the `watch` level.
    let Some(queue) = cuda
        .watch
        .queue(stream.handle as Handle, stream.is_per_thread)
    else {
        return cupti_id;
    };
    cuda.activity.rename_queue(cupti_id as u32, queue);
    queue
}

/// Whether work on the stream of a call in progress goes into a graph, or that cannot be told.
fn may_be_capturing(stream: Stream) -> bool {
    let handle = match stream.handle {
        0 if stream.is_per_thread => PER_THREAD_STREAM as Handle,
        handle => handle as Handle,
    };
    // SAFETY: the stream is that of a call in progress.
    unsafe { driver::may_be_capturing(handle) }
}
