//! The hooks of calls that submit work, order it, or wait for it.

use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::calls::Details;
use kernscope_core::guard;
use kernscope_core::work::Origin;
use kernscope_format::{Kernel, flags, now_ns};

use super::commands::{Command, OnQueue, Submitted};
use crate::backends::opencl::dispatch::{Function, Outcome};
use crate::backends::opencl::query::array;
use crate::backends::opencl::queues::{Pending, Queue, Work};
use crate::backends::opencl::state::LAYER;
use crate::backends::opencl::table::*;
use crate::backends::opencl::traced::{Traced, on_success, plain, traced};
use crate::backends::opencl::watch::Watch;
use crate::counters::{self, Counting};
use crate::watch::Piece;

/// What is known of a command before the driver has checked it.
#[derive(Clone, Copy)]
struct Prepared {
    queue: &'static Queue,
    kernel: Option<Kernel>,
}

impl Prepared {
    fn details(&self) -> Details {
        Details {
            queue: self.queue.id,
            subject: self.kernel.map(|kernel| kernel.name).unwrap_or_default(),
            launches: self.kernel.is_some().into(),
            ..Details::default()
        }
    }

    fn submitted(&self, outcome: Outcome) -> Submitted {
        Submitted {
            queue: self.queue,
            kernel: self.kernel.unwrap_or_default(),
            returned: outcome.value,
        }
    }
}

/// Submits a command with an event that we hold until it has ended.
#[inline]
pub(crate) unsafe fn submit<F: Command>(given: F) -> Outcome {
    // SAFETY: the call is in progress.
    unsafe {
        if Traced::<F>::is_wanted()
            && let Some(prepared) = guard(|| prepare(given)).flatten()
        {
            if LAYER.watching.is_on()
                && let Some(watch) = prepared.queue.watch_command()
            {
                return submit_watched(given, prepared, watch);
            }
            return submit_traced(given, prepared);
        }
        plain(given)
    }
}

#[inline]
unsafe fn prepare<F: Command>(given: F) -> Option<Prepared> {
    // SAFETY: the call is in progress, so its queue and its kernel are null or live.
    unsafe {
        let queue = LAYER.queue(given.queue())?;
        let kernel = given.kernel(queue);
        Some(Prepared { queue, kernel })
    }
}

#[inline]
unsafe fn submit_traced<F: Command>(given: F, prepared: Prepared) -> Outcome {
    let Prepared { queue, kernel } = prepared;

    // SAFETY: the call is in progress. One that gives an event has had its arguments checked.
    unsafe {
        let call = Traced::enter(given, prepared.details());
        let Some(origin) = call.origin() else {
            return given.forward();
        };

        let mut counting = None;
        if kernel.is_some() && counters::is_on() {
            counting = guard(|| begin_counting(given, prepared, &origin)).flatten();
        }
        let is_counted = counting.is_some();

        let (outcome, event) = forward_with_event(given);
        if let Some(counting) = counting {
            let wait = || wait_unless_endless(event.as_slice());
            guard(|| counting.after_launch(event.is_some(), &wait));
        }
        let returned_ns = call.exit(outcome).unwrap_or_else(now_ns);

        if let Some(event) = event {
            guard(|| {
                let mut work = given.work(&prepared.submitted(outcome));
                if is_counted && let Work::Kernel(kernel) = &mut work {
                    kernel.flags |= flags::DISTURBED;
                }
                queue.push(Pending {
                    event,
                    origin,
                    returned_ns,
                    work,
                });
            });
        }
        outcome
    }
}

/// Submits a command that gets no record of its own.
#[inline]
unsafe fn submit_watched<F: Command>(given: F, prepared: Prepared, watch: &Watch) -> Outcome {
    let details = Details {
        flags: flags::WATCHED,
        ..prepared.details()
    };
    // A transfer's size is known only once the driver has checked the call.
    let kernel = prepared.kernel;
    let piece = kernel.map_or(Piece::Large, |kernel| Piece::Kernel(kernel.name));

    // SAFETY: the call is in progress. One that gives an event has had its arguments checked.
    unsafe {
        let call = Traced::enter(given, details);
        let Some(origin) = call.origin() else {
            return given.forward();
        };
        let plan = guard(|| watch.before_command(piece, origin.start_ns)).unwrap_or_default();

        let (outcome, event) = forward_with_event(given);
        let work = event.and_then(|_| guard(|| given.work(&prepared.submitted(outcome))));
        let call = call.exit_with(outcome, |call| {
            call.flags |= plan.flags();
            if let Some(work) = &work {
                work.describe_in(call);
            }
        });

        if let (Some(event), Some(call)) = (event, call) {
            guard(|| {
                if has_foreign_event(given.wait_list(), prepared.queue) {
                    watch.hold_up();
                }
                watch.after_command(piece, plan, &call, event);
            });
        }
        outcome
    }
}

/// Whether any of the events is the user's, or of another queue than this.
///
/// # Safety
/// The events must be live.
unsafe fn has_foreign_event(events: &[usize], queue: &Queue) -> bool {
    events.iter().any(|event| {
        // SAFETY: the event is live.
        let owner = unsafe { LAYER.queues.of_event(*event) };
        owner.is_none_or(|owner| owner.id != queue.id)
    })
}

/// Passes a command on, and gives a reference of our own to its event if it was accepted.
#[inline]
unsafe fn forward_with_event<F: Command>(given: F) -> (Outcome, Option<usize>) {
    let mut own = 0usize;
    let theirs = given.event() as *mut usize;
    let place = if theirs.is_null() {
        &raw mut own
    } else {
        theirs
    };

    // SAFETY: the place is valid, and a call that succeeds has stored a live event there.
    unsafe {
        let outcome = given.with_event(place as usize).forward();
        let event = if outcome.is_ok() { *place } else { 0 };
        if event == 0 {
            return (outcome, None);
        }

        if !theirs.is_null() {
            clRetainEvent { event }.forward();
        }
        (outcome, Some(event))
    }
}

/// Starts the counters for a launch, if they are wanted for it.
#[cold]
unsafe fn begin_counting<F: Command>(
    given: F,
    prepared: Prepared,
    origin: &Origin,
) -> Option<Counting> {
    // SAFETY: a launch's record reads only arguments that the driver is about to read too.
    let Work::Kernel(kernel) = (unsafe { given.work(&prepared.submitted(Outcome::SUCCESS)) })
    else {
        return None;
    };
    // SAFETY: the call is in progress, so its events and its queue are live.
    let wait_for_earlier_work = || unsafe {
        let command_queue = given.queue();
        wait_unless_endless(given.wait_list()) && clFinish { command_queue }.forward().is_ok()
    };

    counters::before_launch(|| counters::Dispatch {
        origin: origin.clone(),
        device: prepared.queue.device,
        queue: prepared.queue.id,
        kernel: kernel.name,
        items: kernel.items(),
        block: kernel.block(),
        context: std::ptr::null_mut(),
        wait: &wait_for_earlier_work,
    })
}

/// Waits for events, unless that might be for ever. Says whether they have ended.
///
/// # Safety
/// The events must be live.
unsafe fn wait_unless_endless(events: &[usize]) -> bool {
    if LAYER.unset_user_events.load(Relaxed) != 0 {
        return false;
    }

    let wait = clWaitForEvents {
        num_events: events.len() as u32,
        event_list: events.as_ptr() as usize,
    };
    // SAFETY: the list has that many live events.
    events.is_empty() || unsafe { wait.forward() }.is_ok()
}

pub(crate) unsafe fn create_user_event(given: clCreateUserEvent) -> Outcome {
    let unset = &LAYER.unset_user_events;
    // SAFETY: the call is in progress.
    unsafe { on_success(given, |_, _| _ = unset.fetch_add(1, Relaxed)) }
}

pub(crate) unsafe fn set_user_event(given: clSetUserEventStatus) -> Outcome {
    let unset = &LAYER.unset_user_events;
    // SAFETY: the call is in progress.
    unsafe { on_success(given, |_, _| _ = unset.fetch_sub(1, Relaxed)) }
}

pub(crate) unsafe fn create_command_buffer(given: clCreateCommandBufferKHR) -> Outcome {
    // SAFETY: the call is in progress, and has a list of that many queues.
    unsafe {
        on_success(given, |_, buffer| {
            let queues = array(given.queues, given.num_queues as usize);
            let queue = queues.first().copied().unwrap_or(0);
            LAYER.command_buffers.lock().insert(buffer, queue);
        })
    }
}

/// Handles markers and barriers.
pub(crate) unsafe fn order<F: OnQueue>(given: F) -> Outcome {
    // SAFETY: the call is in progress.
    unsafe {
        let queue = LAYER.queues.find(given.queue());
        if let Some(queue) = queue {
            queue.watch.hold_up();
        }
        trace_on(queue, given)
    }
}

pub(crate) unsafe fn finish(given: clFinish) -> Outcome {
    // SAFETY: the call is in progress.
    unsafe { wait_on(LAYER.queues.find(given.command_queue), given) }
}

pub(crate) unsafe fn wait(given: clWaitForEvents) -> Outcome {
    // SAFETY: the call is in progress, and has a list of that many events.
    unsafe {
        let mut queue = None;
        if Traced::<clWaitForEvents>::is_wanted()
            && let Some(last) = array(given.event_list, given.num_events as usize).last()
        {
            queue = LAYER.queues.of_event(*last);
        }
        wait_on(queue, given)
    }
}

/// Traces a wait, and then collects the work that it has waited for.
unsafe fn wait_on(queue: Option<&Queue>, given: impl Function) -> Outcome {
    if LAYER.watching.is_on() {
        guard(|| queue.map(|queue| queue.watch.mark_latest()));
    }
    // SAFETY: the call is in progress.
    let outcome = unsafe { trace_on(queue, given) };
    guard(|| queue.map(Queue::poll));
    outcome
}

unsafe fn trace_on(queue: Option<&Queue>, given: impl Function) -> Outcome {
    let details = Details {
        queue: queue.map_or(0, |queue| queue.id),
        ..Details::default()
    };
    // SAFETY: the call is in progress, and is passed on unchanged.
    unsafe { traced(given, details, |_| given.forward()) }
}
