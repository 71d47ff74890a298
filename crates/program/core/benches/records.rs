//! What a record costs the thread that makes it: for the recorder, and for tools.
//!
//! Times are the threads' own CPU time, so they hold with more threads than cores. A call's
//! time includes its two readings of the clock.

use std::ffi::c_void;
use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use kernscope_capture::{Capture, collect::Collector};
use kernscope_core::api::Api;
use kernscope_core::{Backend, Flush, calls, recorder, work};
use kernscope_format::{Attrs, Domain, Kernel, Level};
use kernscope_tools::sys::{self, Kind, Policy, Status};
use kernscope_tools::{Buffer, Capacity, Context, Data, Filter, Tool};

/// A burst has so few records that a spool holds them, and the pause lets the collector drain it.
const ACTIONS_PER_BURST: usize = 40_000;
const PAUSE_BETWEEN_BURSTS: Duration = Duration::from_millis(40);
const BURSTS: usize = 25;
const KERNELS_PER_THREAD: u64 = 20_000_000;

// The ids of the two operations of `API`.
const QUERY: u32 = 0;
const LAUNCH: u32 = 1;

static API: Api = Api::new(Domain::OTHER, "0 query other\n1 launch launch");
static DELIVERED: AtomicU64 = AtomicU64::new(0);

struct Runtime([&'static Api; 1]);

impl Backend for Runtime {
    fn apis(&self) -> &[&'static Api] {
        &self.0
    }

    fn flush(&self, _: Flush) {}
}

fn call(id: u32) {
    let op = API.op(black_box(id)).unwrap();
    // SAFETY: no arguments are given.
    unsafe {
        if let Some(entered) = calls::enter(op, std::ptr::null(), Default::default()) {
            entered.exit(std::ptr::null(), 0);
        }
    }
}

fn kernel() {
    work::emit(
        &work::Origin::unknown(),
        black_box(&Kernel::default()),
        Attrs::NONE,
    );
}

fn cpu_ns() -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the place is valid.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// The quartiles of the nanoseconds for each action, over bursts that a spool can hold.
fn measure(name: &str, threads: usize, action: impl Fn() + Sync) {
    let count = ACTIONS_PER_BURST / threads;
    let burst = || {
        std::thread::sleep(PAUSE_BETWEEN_BURSTS);
        let start = cpu_ns();
        (0..count).for_each(|_| action());
        (cpu_ns() - start) / count as f64
    };
    let bursts = || (0..BURSTS).map(|_| burst()).collect::<Vec<_>>();

    let mut all: Vec<f64> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(bursts)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });

    all.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| all[all.len() * quarter / 4]);
    println!("{name:44} {threads:2} threads: {median:5.1} ns ({low:.1}-{high:.1})");
}

fn recording() {
    let mut collector =
        Collector::start(Capture::temporary().unwrap(), Default::default()).unwrap();
    recorder::attach(collector.spool_folder(), Level::API);

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                std::thread::sleep(collector.poll());
            }
        });

        for threads in [1, 2, 16] {
            measure("recorder: a kernel", threads, kernel);
            measure("recorder: a call", threads, || call(QUERY));
            measure(
                "recorder: a launch (entry and exit records)",
                threads,
                || call(LAUNCH),
            );
        }
        is_done.store(true, Relaxed);
    });

    recorder::detach();
    let folder = collector.spool_folder().to_owned();
    println!("recorder: lost {:?}", collector.finish().tallies[0].losses);
    _ = std::fs::remove_dir_all(folder);
}

extern "C" fn configure(_: *const sys::Sdk) -> *const sys::ToolConfig {
    extern "C" fn initialize(_: sys::Tool, _: *mut c_void) -> Status {
        Status::OK
    }

    Box::leak(Box::new(sys::ToolConfig {
        size: size_of::<sys::ToolConfig>() as u32,
        abi_version: 1,
        name: c"bench".as_ptr(),
        initialize: Some(initialize),
        finalize: None,
        data: null_mut(),
    }))
}

fn tools() -> Result<(), Status> {
    extern "C" fn on_call(_: *const sys::Header, _: sys::Phase, _: *mut u64, _: *mut c_void) {}
    extern "C" fn on_batch(
        _: sys::Buffer,
        _: *const *const sys::Header,
        count: usize,
        _: u64,
        _: *mut c_void,
    ) {
        DELIVERED.fetch_add(count as u64, Relaxed);
    }

    // SAFETY: the callbacks follow no pointer.
    let (called, buffered, buffer) = unsafe {
        let tool = Tool::configure(Some(configure))?.unwrap();
        tool.initialize()?;
        let called = Context::create(tool)?;
        called.trace_callbacks(
            Kind::CALL,
            Filter::default(),
            Some(on_call),
            Data(null_mut()),
        )?;
        let buffer = Buffer::create(
            tool,
            Capacity {
                size: 4 << 20,
                watermark: 1 << 20,
            },
            Policy::LOSSLESS,
            Some(on_batch),
            Data(null_mut()),
        )?;
        (called, Context::create(tool)?, buffer)
    };

    measure("tool: a call, with its context stopped", 1, || call(QUERY));
    called.start()?;
    measure("tool: a call with two callbacks", 1, || call(QUERY));
    called.stop();

    buffered.trace_buffered(Kind::CALL, Filter::default(), buffer)?;
    buffered.trace_buffered(Kind::KERNEL, Filter::default(), buffer)?;
    buffered.start()?;
    measure("tool: a buffered call", 1, || call(QUERY));
    measure("tool: a buffered kernel", 1, kernel);
    buffer.flush()?;
    measure_throughput(|| buffer.flush())
}

fn measure_throughput(flush: impl Fn() -> Result<(), Status>) -> Result<(), Status> {
    let before = DELIVERED.load(Relaxed);
    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (0..KERNELS_PER_THREAD).for_each(|_| kernel()));
        }
    });
    flush()?;

    let delivered = DELIVERED.load(Relaxed) - before;
    let rate = delivered as f64 / start.elapsed().as_secs_f64() / 1e6;
    println!(
        "tool: {rate:.1} million kernels a second from 2 threads, {} lost",
        2 * KERNELS_PER_THREAD - delivered
    );
    Ok(())
}

fn main() -> Result<(), Status> {
    static RUNTIME: Runtime = Runtime([&API]);
    kernscope_core::start();
    kernscope_core::register(&RUNTIME);
    recording();
    tools()
}
