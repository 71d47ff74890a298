//! Puts CUPTI in and takes it out, as what is wanted changes. `life_cycle` has the rules.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use kernscope_core::sync::{ForkSafe, Rank};
use kernscope_core::{Flush, notice, thread_id, windows, work};
use kernscope_format::{CallClass, Platform, now_ns, wall_clock};

use super::apis::APIS;
use super::driver_use::{DriverUse, RunningCall};
use super::layout::kind;
use super::life_cycle::{Event, LifeCycle, State};
use super::overhead::record_overhead;
use super::subscription::{Hooks, Subscription};
use super::work::{Activity, WorkSource};
use super::{driver, library};

/// How long the end of tracing waits for work that is still running.
const FINAL_WAIT_NS: u64 = 100_000_000;
const FINAL_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// Each time that it leaves, CUPTI 13.0 leaks 0.6 MiB of device memory, so that is rationed.
const MAX_DEPARTURES: u32 = 256;
/// How many kernels are traced in vain, at about a second's cost, before leaving is given up.
const MAX_UNWANTED_KERNELS: u64 = 1 << 22;
/// A try at leaving costs a flush. The next waits for so many times as long as that one took.
const RETRY_DELAY_FACTOR: u64 = 50;

const STEPPED_ASIDE: &str = "The program started a profiler of its own, such as torch.profiler, \
    and CUPTI serves only one: that profiler gets the CUDA calls and device records from then on. \
    Markers are still recorded here.";
const NO_MORE_WINDOWS: &str = "The program started a profiler of its own, such as torch.profiler, \
    and CUPTI serves only one. There are no full windows from then on.";
const TOO_LATE_FOR_WHOLE_GRAPHS: &str = "Graphs are timed node by node. --whole-graphs needs \
    recording to be on as CUDA starts, since CUPTI crashes on a graph that was built before it.";

/// What is wanted of CUPTI, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Nothing,
    /// It is to be in the process, but device work is not wanted now.
    Presence,
    Work,
}

impl Need {
    /// What the recording and the tools want, where the `watch` level plays no part.
    pub(super) fn of_recording() -> Self {
        if work::is_wanted() {
            Self::Work
        } else if is_wanted_apart_from_recording() {
            Self::Presence
        } else {
            Self::Nothing
        }
    }
}

pub(super) struct Session {
    hooks: &'static Hooks,
    /// The life cycle changes only while this is locked.
    subscription: ForkSafe<Option<Subscription>>,
    life_cycle: LifeCycle,
    /// How often CUPTI has been taken out.
    departures: AtomicU32,
    /// Whether the driver is in its hook for tools, so that the program can have no graph yet.
    is_driver_starting: AtomicBool,
    pub(super) driver_use: DriverUse,
}

impl Session {
    pub(super) const fn new(hooks: &'static Hooks) -> Self {
        Self {
            hooks,
            subscription: ForkSafe::new(Rank::CudaSession, || None),
            life_cycle: LifeCycle::new(),
            departures: AtomicU32::new(0),
            is_driver_starting: AtomicBool::new(false),
            driver_use: DriverUse::new(),
        }
    }

    /// Runs `action` from the driver's hook for tools.
    pub(super) fn as_driver_starts(&self, action: impl FnOnce()) {
        self.is_driver_starting.store(true, Relaxed);
        action();
        self.is_driver_starting.store(false, Relaxed);
    }

    /// CUPTI converts device times to this clock. The clock cannot be unset, so it reads CUPTI's
    /// own default for a profiler that comes after us.
    #[inline]
    pub(super) fn read_clock(&self) -> u64 {
        if self.life_cycle.state() == State::SteppedAside {
            wall_clock().wall_ns
        } else {
            now_ns()
        }
    }

    /// Whether CUPTI reports calls to us.
    #[inline]
    pub(super) fn is_subscribed(&self) -> bool {
        !matches!(self.life_cycle.state(), State::Out | State::SteppedAside)
    }

    /// A thread enters the driver. Launches are short and many, so they count as running only
    /// while CUPTI waits to leave.
    #[inline]
    pub(super) fn enter_driver(&self, class: CallClass) -> Option<RunningCall> {
        if self.life_cycle.state().is_leaving() {
            kernscope_core::rarely();
            self.driver_use.note_thread(thread_id(), now_ns);
        } else if matches!(class, CallClass::LAUNCH | CallClass::OTHER) {
            return None;
        }

        Some(self.driver_use.begin_call())
    }

    /// Loads CUPTI, and says whether it may serve us. That does not touch the device.
    pub(super) fn may_attach(&self) -> bool {
        self.life_cycle.state() != State::SteppedAside && library::load().is_some()
    }

    /// What is wanted has changed.
    pub(super) fn reconfigure(&self, activity: &Activity, need: Need) {
        let mut slot = self.subscription.lock();
        let wants_work = need == Need::Work;
        let is_wanted = need != Need::Nothing;

        let is_new = is_wanted && self.life_cycle.state() == State::Out;
        let wants_whole_graphs = wants_work && kernscope_core::options().whole_graphs;
        // Putting CUPTI in may start the driver, so this is asked first.
        let is_before_any_graph = wants_whole_graphs && is_new && self.is_cuda_unused();

        if is_new {
            *slot = self.attach();
        }
        let Some(subscription) = slot.as_mut() else {
            return;
        };

        // CUPTI 13.0 crashes as it times a graph as a whole that was built without those records.
        // So they must be on before the first graph, and then stay on.
        if is_before_any_graph {
            activity.expect_whole_graphs();
            self.life_cycle.apply(Event::MustStay);
        } else if wants_whole_graphs && !activity.has_whole_graphs() {
            notice(Platform::CUDA, TOO_LATE_FOR_WHOLE_GRAPHS);
        }

        self.stay_if_overdue(activity);
        self.driver_use.forget_threads();
        self.life_cycle.apply(if is_wanted {
            Event::Wanted
        } else {
            Event::Unwanted
        });

        if wants_work {
            self.start_timing(subscription, activity);
        } else {
            self.stop_timing(subscription, activity);
        }
        if is_wanted {
            subscription.update_callbacks(self.hooks);
        }

        if is_new {
            kernscope_core::flush_first_at_exit();
        }
    }

    pub(super) fn flush(&self, activity: &Activity, why: Flush) {
        let mut slot = self.subscription.lock();
        let Some(subscription) = slot.as_mut() else {
            return;
        };
        if why == Flush::Final {
            return finish(activity);
        }

        activity.flush(why);
        self.stay_if_overdue(activity);

        // A graph that is being launched as records go off gets wrong end times. So they go off
        // only once all the wanted ones are in.
        let are_needed = activity.is_timing()
            || self.life_cycle.state().is_leaving()
            || activity.has_whole_graphs();
        if !are_needed && !activity.awaits_records() {
            subscription.turn_records_off(|_| true);
            self.life_cycle.apply(Event::MustStay);
        }
    }

    /// Takes the next step towards taking CUPTI out. It must be called at a quiet moment, from the
    /// exit callback of a wait for the device. `forget` runs if CUPTI has left.
    #[cold]
    pub(super) fn try_to_leave(&self, activity: &Activity, forget: impl FnOnce()) {
        let began_ns = now_ns();
        let was_watching = self.life_cycle.state() == State::Watching;

        // Whoever holds the lock may be waiting for this thread to return from the driver.
        if let Some(mut slot) = self.subscription.try_lock()
            && let Some(subscription) = slot.as_mut()
        {
            if !was_watching {
                subscription.report_every_driver_call();
                self.life_cycle.apply(Event::QuietMoment);
            } else if self.take_out(subscription, activity) {
                *slot = None;
                forget();
            }
        }

        let ended_ns = now_ns();
        let took_ns = ended_ns - began_ns;
        kernscope_core::count_switch(took_ns);
        record_overhead("Taking CUPTI out", thread_id(), began_ns..ended_ns);

        let delay_ns = if was_watching {
            RETRY_DELAY_FACTOR * took_ns
        } else {
            0
        };
        self.driver_use.restart_at(ended_ns + delay_ns);
    }

    /// CUPTI serves one client. The program's own profiler would fail with us there, so we go.
    pub(super) fn step_aside(&self, activity: &Activity) {
        let mut slot = self.subscription.lock();

        if let Some(mut subscription) = slot.take() {
            activity.set_timing(false);
            subscription.turn_records_off(|_| true);
            finish(activity);
            subscription.end();
        }

        self.life_cycle.apply(Event::OtherProfiler);
        drop(slot);

        if windows::are_possible() {
            notice(Platform::CUDA, NO_MORE_WINDOWS);
            windows::cut_short();
        } else {
            notice(Platform::CUDA, STEPPED_ASIDE);
        }
    }

    fn attach(&self) -> Option<Subscription> {
        let cupti = library::load()?;
        let subscription = Subscription::new(cupti, self.hooks)
            .inspect_err(|why| notice(Platform::CUDA, why))
            .ok()?;
        self.life_cycle.apply(Event::Attached);
        super::pc_sampling::attached();

        if !cupti.can_leave {
            self.life_cycle.apply(Event::MustStay);
        } else if self.departures.load(Relaxed) >= MAX_DEPARTURES {
            self.life_cycle.apply(Event::MustStay);
            let text = format!(
                "CUPTI stays in the process after {MAX_DEPARTURES} pauses, since it leaks device \
                 memory each time it is taken out. Launches are slower in later pauses."
            );
            notice(Platform::CUDA, &text);
        }

        Some(subscription)
    }

    fn start_timing(&self, subscription: &mut Subscription, activity: &Activity) {
        if let Err(error) = subscription.turn_records_on(activity.has_whole_graphs()) {
            self.life_cycle.apply(Event::MustStay);

            let cause = subscription.cupti.blame(error);
            let text = format!("CUDA kernels and copies are not recorded: {cause}");
            notice(Platform::CUDA, &text);
        }

        activity.set_timing(true);
    }

    fn is_cuda_unused(&self) -> bool {
        self.is_driver_starting.load(Relaxed) || !driver::has_started()
    }

    /// The records of device work stay on for now, and a later flush may turn them off.
    fn stop_timing(&self, subscription: &mut Subscription, activity: &Activity) {
        activity.set_timing(false);

        // A flush from a callback, as on leaving, would lose its own overhead record.
        subscription.turn_records_off(|kind| kind == kind::OVERHEAD);

        if !subscription.has_kernel_records() {
            self.life_cycle.apply(Event::MustStay);
        }
    }

    fn stay_if_overdue(&self, activity: &Activity) {
        if activity.unwanted_kernels() > MAX_UNWANTED_KERNELS {
            self.life_cycle.apply(Event::MustStay);
        }
    }

    #[inline]
    pub(super) fn is_quiet_moment(&self) -> bool {
        self.life_cycle.state().is_leaving() && self.driver_use.is_quiet(thread_id(), now_ns())
    }

    /// Takes CUPTI out if all work has ended, and the moment is still quiet once that is known.
    fn take_out(&self, subscription: &Subscription, activity: &Activity) -> bool {
        let is_safe = || self.life_cycle.state() == State::Watching && self.is_quiet_moment();
        if !(is_safe() && activity.flush(Flush::Requested) && is_safe()) {
            return false;
        }

        activity.flush(Flush::Final);
        // SAFETY: this is the exit callback of a driver call, the place that CUPTI's header names,
        // and no other thread is in the driver.
        unsafe { (subscription.cupti.finalize)() };

        self.life_cycle.apply(Event::TakenOut);
        self.departures.fetch_add(1, Relaxed);
        activity.forget_session();
        kernscope_core::want_few_windows();
        true
    }
}

/// Whether tools, counters or the user want CUPTI, whatever is being recorded.
pub(super) fn is_wanted_apart_from_recording() -> bool {
    kernscope_core::options().keep_cupti
        || crate::counters::is_on()
        || super::pc_sampling::is_wanted()
        || work::is_wanted_by_tools(&APIS)
}

/// Waits briefly for running work, and counts what is then unfinished.
fn finish(activity: &Activity) {
    let deadline_ns = now_ns() + FINAL_WAIT_NS;
    while !activity.flush(Flush::Requested) && now_ns() < deadline_ns {
        std::thread::sleep(FINAL_POLL_INTERVAL);
    }

    activity.flush(Flush::Final);
}
