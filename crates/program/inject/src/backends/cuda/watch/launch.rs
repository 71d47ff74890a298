//! The short way through a wrapper, for a plain launch of a kernel that the thread knows.
//!
//! Between two launches a framework pushes our code out of the nearest caches, and its branches out
//! of the predictor. So each launcher's wrapper is one straight run of code. A launch that needs a
//! mark, a stack or anything else leaves it before it has had any effect, for the way in `calls`.

use kernscope_core::calls::Details;
use kernscope_core::work::Origin;
use kernscope_core::{Leaf, guard, rarely, require};
use kernscope_format::{Name, flags, now_ns};

use super::calls::run_in_general;
use super::shapes::{LAUNCHERS, Launcher};
use super::state::Driver;
use super::streams::{Key, Stream};
use super::table::{Arguments, Wrapped};
use super::thread::{self, Cache};
use crate::backends::cuda::backend::Cuda;
use crate::backends::cuda::driver::{self, ERROR_UNKNOWN};
use crate::context;
use crate::watch::Piece;

/// A call that is in progress, of the launcher with this index. That is a constant so that each
/// wrapper has its own copy of the code, which the compiler then inlines.
#[derive(Clone, Copy)]
struct Launch<'a, const INDEX: usize> {
    cuda: &'static Cuda,
    driver: &'a Driver,
    wrapped: &'a Wrapped,
    arguments: &'a Arguments,
}

/// The program calls the function that has this index in [`LAUNCHERS`].
///
/// # Safety
/// The arguments must be those that its wrapper was given.
#[inline(always)]
pub(in crate::backends::cuda) unsafe fn on_launch<const INDEX: usize>(
    cuda: &'static Cuda,
    arguments: &Arguments,
) -> i32 {
    // A wrapper is in no slot before the table is known.
    let Some((driver, wrapped)) = find_launcher(cuda, INDEX) else {
        return ERROR_UNKNOWN;
    };
    let launch = Launch::<INDEX> {
        cuda,
        driver,
        wrapped,
        arguments,
    };
    if let Some(status) = launch.run_quickly() {
        return status;
    }

    rarely();
    // The general way takes the address of a copy, so that the short way can keep the arguments in
    // registers.
    let arguments = *arguments;
    // SAFETY: these are the arguments that the function's wrapper was given.
    unsafe { run_in_general(cuda, &driver.functions, wrapped, &arguments) }
}

#[inline(always)]
fn find_launcher(cuda: &Cuda, index: usize) -> Option<(&Driver, &Wrapped)> {
    require!(let Some(driver) = cuda.watch.driver());
    require!(let Some(Some(wrapped)) = driver.launchers.get(index));
    Some((driver, wrapped))
}

impl<const INDEX: usize> Launch<'_, INDEX> {
    const LAUNCHER: &'static Launcher = &LAUNCHERS[INDEX];

    /// Runs the launch, records it if the level is on, and gives its status. Where it needs the
    /// general way, this gives nothing and has not run it.
    #[inline(always)]
    fn run_quickly(self) -> Option<i32> {
        let watch = &self.cuda.watch;
        require!(let Some(_pass) = watch.gate.try_pass());
        if !watch.is_on() {
            rarely();
            return Some(self.run());
        }

        require!(!watch.may_be_capturing());
        require!(!self.cuda.is_forked_child());
        require!(!context::launches_get_stacks());
        thread::with_cache(
            &watch.streams,
            #[inline(always)]
            |cache| self.run_recorded(cache),
        )?
    }

    #[inline(always)]
    fn run_recorded(self, cache: &mut Cache) -> Option<i32> {
        let begun = guard(
            #[inline(always)]
            move || self.begin(cache),
        );
        require!(let Some(Some((stream, kernel, leaf))) = begun);

        let status = self.run();

        guard(
            #[inline(always)]
            move || {
                let call = leaf.exit(status);
                require!(status == 0);
                stream.track.submitted(Piece::Kernel(kernel), &call);
                Some(())
            },
        );
        Some(status)
    }

    #[inline(always)]
    fn begin(self, cache: &mut Cache) -> Option<(&Stream, Name, Leaf)> {
        let generation = self.cuda.handle_generation.get();
        let function = self.arguments[Self::LAUNCHER.function];
        let (stream, kernel) = cache.recall(generation, self.stream_key()?, function)?;

        let start_ns = now_ns();
        require!(!stream.is_check_due());
        require!(stream.track.needs_no_plan(kernel, start_ns));

        let details = Details {
            queue: stream.track.queue(),
            subject: kernel,
            launches: 1,
            flags: flags::WATCHED,
            ..Details::default()
        };
        let leaf = Leaf::enter(self.wrapped.op, details, start_ns)?;
        stream.count_unchecked();
        stream.track.skip_plan(kernel);

        let origin = Origin::new(leaf.correlation_id(), start_ns, true);
        let device = || driver::current_device().unwrap_or(0);
        self.cuda.nccl.kernel_launched(&origin, kernel, device);
        Some((stream, kernel, leaf))
    }

    #[inline(always)]
    fn stream_key(self) -> Option<Key> {
        let at = Self::LAUNCHER.stream;
        // SAFETY: these are the launcher's own arguments, and its own place for a stream.
        let handle = unsafe { self.wrapped.stream_handle(at, self.arguments) }?;
        Some(Key::new(&self.driver.functions, handle))
    }

    #[inline(always)]
    fn run(self) -> i32 {
        // SAFETY: these are the arguments that the function's wrapper was given.
        unsafe { self.wrapped.run(self.arguments) }
    }
}
