//! The state of the CUDA back end, and what the core asks of it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::api::Api;
use kernscope_core::{Backend, Flush, notice, recorder, windows};
use kernscope_format::Platform;

use super::apis::APIS;
use super::counted_graphs::CountedGraphs;
use super::devices::Devices;
use super::graphs::Graphs;
use super::handles::Generation;
use super::nccl::Nccl;
use super::pc_sampling::PcSampling;
use super::proton;
use super::session::{self, Need, Session};
use super::subscription::Hooks;
use super::watch::{Watch, Wrappers};
use super::work::{Activity, WorkSource};

const LEFT_TO_PROTON: &str = "The program has imported Triton's Proton, and CUPTI serves only one \
    profiler. So CUDA is recorded at the watch level, with no full windows.";

pub(super) struct Cuda {
    pub(super) session: Session,
    pub(super) activity: Activity,
    pub(super) watch: Watch,
    pub(super) devices: Devices,
    pub(super) graphs: Graphs,
    pub(super) counted_graphs: CountedGraphs,
    pub(super) handle_generation: Generation,
    pub(super) nccl: Nccl,
    pub(super) pc_sampling: PcSampling,
    is_forked_child: AtomicBool,
}

impl Cuda {
    /// `devices` is the field of the very value that is being made, which the decoder needs too.
    pub(super) const fn new(
        devices: &'static Devices,
        hooks: &'static Hooks,
        wrappers: &'static Wrappers,
    ) -> Self {
        Self {
            session: Session::new(hooks),
            activity: Activity::new(devices),
            watch: Watch::new(wrappers),
            devices: Devices::new(),
            graphs: Graphs::new(),
            counted_graphs: CountedGraphs::new(),
            handle_generation: Generation::new(),
            nccl: Nccl::new(),
            pc_sampling: PcSampling::new(),
            is_forked_child: AtomicBool::new(false),
        }
    }

    /// Where device times come from.
    #[inline]
    pub(super) fn work(&self) -> &dyn WorkSource {
        &self.activity
    }

    /// A forked child cannot use its parent's CUDA, and ignores whatever CUPTI still says.
    #[inline]
    pub(super) fn is_forked_child(&self) -> bool {
        self.is_forked_child.load(Relaxed)
    }

    /// A wait for the device has succeeded, and this is its exit callback.
    pub(super) fn after_wait(&self) {
        if !self.session.is_quiet_moment() {
            return;
        }

        let forget = || {
            // The wrappers go on following graphs.
            if !self.watch.is_wrapped() {
                self.graphs.forget_all();
            }
            self.handle_generation.advance();
        };
        (self.watch).without_asking(|| self.session.try_to_leave(&self.activity, forget));
    }

    /// Wraps the driver if the `watch` level can be used. A failure says why it cannot.
    fn prepare_watch(&self) -> Result<(), String> {
        if session::is_wanted_apart_from_recording() {
            return Err(
                "Tools, counters, PC sampling and KERNSCOPE_KEEP_CUPTI all need CUPTI".into(),
            );
        }
        self.watch.wrap().map_err(|why| {
            format!("The watch level needs NVIDIA's driver for CUDA 12.3 or later, and {why}")
        })
    }

    /// Where Proton is imported and CUPTI is still free, wraps the driver and tells the user.
    /// Returns whether it did.
    fn prepare_watch_for_proton(&self) -> bool {
        let is_left =
            !self.session.is_subscribed() && proton::is_imported() && self.prepare_watch().is_ok();
        if is_left {
            notice(Platform::CUDA, LEFT_TO_PROTON);
        }
        is_left
    }

    /// Goes from the `watch` level to CUPTI, if that is safe now. Returns whether it did.
    fn open_window(&self) -> bool {
        if self.activity.is_timing() {
            return true;
        }
        let may_attach = !self.prepare_watch_for_proton() && self.session.may_attach();
        let Some(_held) = may_attach.then(|| self.watch.hold_drained()).flatten() else {
            return false;
        };

        self.watch.switch(false);
        self.handle_generation.advance();
        self.session.reconfigure(&self.activity, Need::Work);

        self.watch.switch(!self.activity.is_timing());
        self.activity.is_timing()
    }

    fn reconfigure_with_watch(&self) {
        if windows::is_open() && !self.open_window() {
            windows::refuse();
        }
        if windows::is_open() {
            return;
        }

        let _held = self.activity.is_timing().then(|| self.watch.hold());
        self.watch.switch(recorder::level().is_some());
        self.session.reconfigure(&self.activity, Need::Nothing);
    }
}

impl Backend for &'static Cuda {
    fn apis(&self) -> &[&'static Api] {
        &APIS
    }

    fn flush(&self, why: Flush) {
        self.nccl.flush(why);
        self.watch.flush(why);
        self.session.flush(&self.activity, why);
        self.pc_sampling.flush(why);
    }

    fn reconfigure(&self) {
        let mut need = Need::of_recording();

        if windows::are_possible() {
            let Err(why) = self.prepare_watch() else {
                return self.reconfigure_with_watch();
            };

            let outcome = if kernscope_core::options().schedule.budget.is_some() {
                "Only the budget's windows are recorded, and CUPTI slows the launches between them"
            } else {
                "CUDA is recorded at the light level, which costs more"
            };
            notice(Platform::CUDA, &format!("{outcome}. {why}."));
            // Without marks, there is no safe moment at which to put CUPTI in later.
            need = need.max(Need::Presence);
        } else if need == Need::Work && self.prepare_watch_for_proton() {
            return self.watch.switch(true);
        }

        self.watch.switch(false);
        self.session.reconfigure(&self.activity, need);
    }

    fn can_watch(&self) -> bool {
        self.prepare_watch().is_ok()
    }

    fn unfinished_work(&self) -> u64 {
        self.work().unfinished() + self.watch.unfinished()
    }

    fn describe_devices(&self) {
        self.devices.describe();
    }

    fn forked(&self) {
        self.is_forked_child.store(true, Relaxed);
    }
}
