//! NVIDIA's counters, through CUPTI's range profiler.
//!
//! Starting and stopping costs far more than a launch. So the profiler stays on while launches ask
//! for the same counters, makes a range of each kernel by itself, and is read in batches.

mod api;
mod host;
pub(super) mod sampler;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use kernscope_counters::Info;

use self::api::*;
use self::host::{Chip, Config, Use};
use super::{Dispatch, Outcome, Pass, Program, Rest, Running, Source, Ticket, lock};

const BATCH: usize = 256;
/// The longest that values wait in a batch.
const PATIENCE: Duration = Duration::from_millis(200);
const AUTO_RANGE: u32 = 1;
const APPLICATION_REPLAY: u32 = 1;
const KERNEL_REPLAY: u32 = 2;

pub(super) struct Gpu(Arc<Shared>);

struct Shared {
    ordinal: usize,
    chip: OnceLock<Outcome<Chip>>,
    session: Mutex<Option<Session>>,
}

struct Counters {
    gpu: Arc<Shared>,
    config: Config,
}

/// The profiler, while it is enabled on a context.
struct Session {
    context: usize,
    profiler: usize,
    batch: Option<Batch>,
}

/// The launches since the profiler was started.
struct Batch {
    counters: Arc<Counters>,
    data: Vec<u8>,
    /// The one pass that it collects, where the passes are spread over launches.
    pass: Option<u32>,
    tickets: Vec<Ticket>,
    began: Instant,
}

impl Gpu {
    pub(super) fn new(ordinal: usize) -> Self {
        Self(Arc::new(Shared { ordinal, chip: OnceLock::new(), session: Mutex::new(None) }))
    }
}

impl Shared {
    fn chip(&self) -> Outcome<&Chip> {
        self.chip
            .get_or_init(|| Chip::open(self.ordinal, Use::Ranges))
            .as_ref()
            .map_err(String::clone)
    }
}

impl Source for Gpu {
    fn chip(&self) -> Outcome<String> {
        Ok(self.0.chip()?.name.to_string_lossy().into())
    }

    fn counters(&self) -> Outcome<Vec<Info>> {
        Ok(self.0.chip()?.counters())
    }

    fn find(&self, name: &str) -> Outcome<Option<Info>> {
        Ok(self.0.chip()?.find(name))
    }

    fn program(&self, names: &[&str]) -> Outcome<Option<Arc<dyn Program>>> {
        Ok(Some(Arc::new(Counters {
            gpu: self.0.clone(),
            config: self.0.chip()?.configure(names)?,
        })))
    }

    fn stint(&self) -> u32 {
        32
    }

    fn rest(&self, why: Rest) {
        let mut session = lock(&self.0.session);
        let is_due = |it: &mut Session| match why {
            Rest::Periodic => {
                it.batch.as_ref().is_some_and(|batch| batch.began.elapsed() >= PATIENCE)
            }
            Rest::ContextEnding(context) => it.context == context as usize,
            Rest::Now | Rest::Final => true,
        };
        if let Some(mut ending) = session.take_if(is_due) {
            ending.read();
            if matches!(why, Rest::Periodic | Rest::Now) {
                *session = Some(ending);
            }
        }
    }
}

impl Program for Counters {
    fn passes(&self) -> u32 {
        self.config.passes
    }

    fn begin(self: Arc<Self>, dispatch: &Dispatch, pass: Pass) -> Outcome<Box<dyn Running>> {
        let mut slot = lock(&self.gpu.session);
        let mut session =
            match slot.take().filter(|session| session.context == dispatch.context as usize) {
                Some(session) => session,
                None => {
                    // SAFETY: the context is that of a launch in progress.
                    let enabled = unsafe {
                        RangeEnable { ctx: dispatch.context, ..RangeEnable::NEW }.call()
                    }?;
                    Session {
                        context: dispatch.context as usize,
                        profiler: enabled.pRangeProfilerObject as usize,
                        batch: None,
                    }
                }
            };
        if !session.batch.as_ref().is_some_and(|batch| Arc::ptr_eq(&batch.counters, &self)) {
            session.read();
            session.start(self.clone(), pass)?;
        }
        *slot = Some(session);
        Ok(Box::new(Launch(self.gpu.clone())))
    }
}

struct Launch(Arc<Shared>);

impl Running for Launch {
    fn end(self: Box<Self>, ticket: Option<Ticket>, _: &dyn Fn() -> bool) {
        let mut session = lock(&self.0.session);
        let Some(batch) = session.as_mut().and_then(|session| session.batch.as_mut()) else {
            return;
        };
        batch.tickets.extend(ticket);
        if batch.tickets.len() == BATCH || batch.pass.is_some() {
            session.iter_mut().for_each(Session::read);
        }
    }
}

impl Session {
    fn start(&mut self, counters: Arc<Counters>, pass: Pass) -> Outcome<()> {
        let (pass, earlier) = match pass {
            Pass::One { index, earlier } if counters.config.passes > 1 => (Some(index), earlier),
            _ => (None, None),
        };
        let (profiler, config, names) =
            (self.profiler as Handle, &counters.config, counters.config.pointers());
        let ranges = if pass.is_some() { 1 } else { BATCH };
        // SAFETY: the profiler is enabled, and the batch keeps both images until it is read.
        unsafe {
            let mut data = earlier.unwrap_or_default();
            if data.is_empty() {
                let size = RangeDataSize {
                    pRangeProfilerObject: profiler,
                    pMetricNames: names.as_ptr(),
                    numMetrics: names.len(),
                    maxNumOfRanges: ranges,
                    maxNumRangeTreeNodes: ranges as u32,
                    ..RangeDataSize::NEW
                };
                data = vec![0; size.call()?.counterDataSize];
                RangeDataClear {
                    pRangeProfilerObject: profiler,
                    counterDataSize: data.len(),
                    pCounterData: data.as_mut_ptr(),
                    ..RangeDataClear::NEW
                }
                .call()?;
            }
            let configure = RangeConfigure {
                pRangeProfilerObject: profiler,
                configSize: config.image.len(),
                pConfig: config.image.as_ptr().cast_mut(),
                counterDataImageSize: data.len(),
                pCounterDataImage: data.as_mut_ptr(),
                range: AUTO_RANGE,
                replayMode: if pass.is_some() { APPLICATION_REPLAY } else { KERNEL_REPLAY },
                maxRangesPerPass: ranges,
                numNestingLevels: 1,
                minNestingLevel: 1,
                passIndex: pass.unwrap_or(0) as usize,
                targetNestingLevel: 1,
                ..RangeConfigure::NEW
            };
            configure.call()?;
            RangeStart { pRangeProfilerObject: profiler, ..RangeStart::NEW }.call()?;
            self.batch =
                Some(Batch { counters, data, pass, tickets: Vec::new(), began: Instant::now() });
        }
        Ok(())
    }

    /// Stops the profiler, and hands the batch's values over.
    fn read(&mut self) {
        let Some(Batch { counters, mut data, pass, tickets, .. }) = self.batch.take() else {
            return;
        };
        let profiler = self.profiler as Handle;
        // SAFETY: the profiler was started with this data, and its context is live.
        let ranges = unsafe {
            crate::cuda::in_context(self.context as Handle, || {
                RangeStop { pRangeProfilerObject: profiler, ..RangeStop::NEW }.call()?;
                RangeDecode { pRangeProfilerObject: profiler, ..RangeDecode::NEW }.call()?;
                RangeCount {
                    pCounterDataImage: data.as_mut_ptr(),
                    counterDataImageSize: data.len(),
                    ..RangeCount::NEW
                }
                .call()
            })
        };
        let launches = tickets.len();
        for (index, ticket) in tickets.into_iter().enumerate() {
            let values = match ranges.clone().map(|found| found.numTotalRanges) {
                Ok(_) if pass.is_some_and(|pass| pass + 1 < counters.config.passes) => {
                    return ticket.keep(data);
                }
                Ok(ranges) if ranges == launches => counters
                    .gpu
                    .chip()
                    .and_then(|chip| chip.evaluate(&counters.config, &mut data, index)),
                Ok(_) => Err(
                    "Some counter values were dropped: CUPTI's ranges did not match the launches."
                        .into(),
                ),
                Err(why) => Err(why),
            };
            match values {
                Ok(values) => ticket.deliver(values.into_iter().map(|value| vec![value]).collect()),
                Err(why) => ticket.fail(why),
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.read();
        let disable =
            RangeDisable { pRangeProfilerObject: self.profiler as Handle, ..RangeDisable::NEW };
        // SAFETY: the profiler is not used again, and its context is live.
        _ = unsafe { crate::cuda::in_context(self.context as Handle, || disable.call()) };
    }
}
