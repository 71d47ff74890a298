//! Each planted problem is found at its line, with the gain that its fixed twin shows.

use kernscope_analysis::{FindingKind, Report};
use kernscope_capture::Capture;
use kernscope_format::{CallClass, Direction, Memory, Process, ThreadState};
use kernscope_testkit::{PID, Script};
use kernscope_trace::Trace;

use crate::common::{MS, US, assert_near, finding, line, report, steady};
use crate::machine::{At, Doing, Machine, Run, at, run};

const STEPS: u64 = 100;
/// The line of each planted problem, and that of the thread which it holds up.
const PLANTED: u32 = 20;
const WAITING: u32 = 30;
const LOADER: &str = "/venv/site-packages/torch/utils/data/dataloader.py";

fn run_steps(step: impl Fn(&mut Machine)) -> Run {
    run(|machine| (0..STEPS).for_each(|_| step(machine)))
}

/// Runs a step with its problem and without, and gives the report on the former.
#[track_caller]
fn check(kind: FindingKind, step: impl Fn(&mut Machine, bool)) -> Report {
    let planted = run_steps(|machine| step(machine, true));
    let fixed = run_steps(|machine| step(machine, false));
    let found = report(&planted.trace);

    let first = found.findings.first().expect("there is a finding");
    assert_eq!(first.kind, kind, "{:#?}", found.findings);
    assert_eq!(line(&first.location), Some(PLANTED), "{first:#?}");

    let true_gain_ns = (planted.duration_ns - fixed.duration_ns) / STEPS;
    assert_near(first.cost_per_step_ns.unwrap(), true_gain_ns, 10);
    assert!(finding(&report(&fixed.trace), kind).is_none());
    found
}

/// Checks a problem that holds the thread up for 12 ms, of which the device's work hides 5.
#[track_caller]
fn check_stall(kind: FindingKind, state: ThreadState, place: At) {
    check(kind, |machine, is_planted| {
        if is_planted {
            machine.spend(12 * MS, state, place);
        }
        machine.train();
    });
}

#[test]
fn a_thread_that_is_held_up_is_blamed_by_its_state() {
    for (kind, state) in [
        (FindingKind::HostBound, ThreadState::RUNNING),
        (FindingKind::Sleep, ThreadState::SLEEP),
        (FindingKind::FileIo, ThreadState::FILE),
        (FindingKind::NetworkIo, ThreadState::NETWORK),
        (FindingKind::LockContention, ThreadState::LOCK),
        (FindingKind::Subprocess, ThreadState::CHILD),
        (
            FindingKind::GarbageCollection,
            ThreadState::GARBAGE_COLLECTION,
        ),
    ] {
        check_stall(kind, state, at(PLANTED));
    }
}

#[test]
fn a_running_thread_is_blamed_by_the_library_that_it_is_in() {
    for (kind, file) in [
        (FindingKind::Import, "<frozen importlib._bootstrap>"),
        (FindingKind::InputStarved, LOADER),
        (
            FindingKind::Compilation,
            "/venv/site-packages/jax/_src/compiler.py",
        ),
        (
            FindingKind::FileIo,
            "/venv/site-packages/torch/serialization.py",
        ),
    ] {
        check_stall(kind, ThreadState::RUNNING, at(PLANTED).within(file));
    }
}

#[test]
fn the_thread_that_holds_the_gil_is_blamed() {
    let found = check(FindingKind::GilContention, |machine, is_planted| {
        if is_planted {
            machine.other_thread = Some(Doing {
                state: ThreadState::RUNNING,
                place: at(PLANTED),
            });
            machine.spend(12 * MS, ThreadState::GIL, at(WAITING));
        }
        machine.train();
    });

    let waiting = found.findings[0].other_side.as_ref().unwrap();
    assert_eq!(line(waiting), Some(WAITING));
}

#[test]
fn a_wait_is_blamed_for_the_host_work_that_it_exposes() {
    let found = check(FindingKind::BlockingSync, |machine, is_planted| {
        machine.compute(3 * MS, at(10));
        machine.train();
        if is_planted {
            machine.synchronize(at(PLANTED));
        }
    });

    let syncs = &steady(&found).syncs;
    assert_eq!(syncs.len(), 1);
    assert_eq!(line(&syncs[0].location), Some(PLANTED));
    assert_eq!(syncs[0].count, steady(&found).steps);
}

#[test]
fn tiny_kernels_are_bound_by_their_launches() {
    check(FindingKind::LaunchBound, |machine, is_planted| {
        if is_planted {
            for _ in 0..100 {
                machine.compute(20 * US, at(PLANTED));
                machine.launch("add", 2 * US, at(PLANTED));
            }
        } else {
            machine.launch("fused", 200 * US, at(PLANTED));
        }
        machine.launch("sum", 10 * US, at(PLANTED));
    });
}

#[test]
fn tiny_copies_are_found() {
    check(FindingKind::TinyCopies, |machine, is_planted| {
        for _ in 0..if is_planted { 200 } else { 1 } {
            machine.compute(40 * US, at(PLANTED));
            machine.upload(8, Memory::PINNED, at(PLANTED));
        }
        machine.train();
    });
}

/// The planted problem is pageable memory, and its fixed twin has pinned memory.
fn host_memory(is_planted: bool) -> Memory {
    if is_planted {
        Memory::PAGEABLE
    } else {
        Memory::PINNED
    }
}

#[test]
fn pageable_copies_gain_what_pinned_memory_would() {
    check(FindingKind::PageableCopies, |machine, is_planted| {
        let memory = host_memory(is_planted);
        machine.upload(64 << 20, memory, at(PLANTED));
        machine.train();
    });
}

#[test]
fn a_download_that_mostly_waits_for_kernels_is_a_wait_and_not_a_slow_copy() {
    check(FindingKind::BlockingSync, |machine, is_planted| {
        let memory = host_memory(is_planted);
        machine.train();
        machine.copy(Direction::DEVICE_TO_HOST, 1 << 20, memory, at(PLANTED));
        machine.compute(3 * MS, at(WAITING));
    });
}

#[test]
fn allocations_in_each_step_are_found() {
    check(FindingKind::AllocationChurn, |machine, is_planted| {
        if is_planted {
            machine.call(CallClass::ALLOCATE, "cudaMalloc", 6 * MS, at(PLANTED));
            machine.call(CallClass::FREE, "cudaFree", 6 * MS, at(PLANTED));
        }
        machine.train();
    });
}

#[test]
fn a_slow_loader_is_blamed_on_its_workers_line() {
    let capture = Capture::temporary().unwrap();
    let mut script = Script::new(&capture, "node", -1, 0);
    let mut trainer = Machine::new(&mut script);
    for _ in 0..STEPS {
        trainer.spend(12 * MS, ThreadState::PIPE, at(WAITING).within(LOADER));
        trainer.train();
    }
    script.finish();

    // The rank only gives the worker a stream of its own. Its second description replaces the first.
    let mut script = Script::new(&capture, "node", 1, 0);
    let host = script.name("node");
    script.add(Process {
        pid: PID + 1,
        ppid: PID,
        rank: -1,
        host,
        clock: host,
        ..Process::default()
    });
    script.tid = PID + 1;
    Machine::new(&mut script).compute(STEPS * 12 * MS, at(PLANTED));
    script.finish();

    let found = report(&Trace::new(vec![capture]).unwrap());
    let first = &found.findings[0];
    assert_eq!(first.kind, FindingKind::InputStarved);
    assert_eq!(line(&first.location), Some(PLANTED));
    assert_eq!(line(first.other_side.as_ref().unwrap()), Some(WAITING));
}

#[test]
fn several_problems_each_get_their_own_gain_and_one_for_all() {
    let planted = run_steps(|machine| {
        machine.spend(20 * MS, ThreadState::SLEEP, at(10));
        machine.spend(10 * MS, ThreadState::FILE, at(11));
        machine.train();
    });
    let found = report(&planted.trace);

    let gain_ns = |kind| finding(&found, kind).unwrap().cost_per_step_ns.unwrap();
    assert_near(gain_ns(FindingKind::Sleep), 20 * MS, 10);
    assert_near(gain_ns(FindingKind::FileIo), 10 * MS, 10);
    assert_near(steady(&found).fixed_step_ns.unwrap(), 5 * MS, 2);
}

#[test]
fn host_time_that_the_device_hides_is_no_finding() {
    let hidden = run_steps(|machine| {
        machine.spend(4 * MS, ThreadState::SLEEP, at(10));
        machine.train();
    });

    let findings = report(&hidden.trace).findings;
    assert!(findings.is_empty(), "{findings:#?}");
}

#[test]
fn exposed_communication_is_found_in_a_trace_that_has_no_calls() {
    let found = report(&kernscope_testkit::Script::trace(|script| {
        for step in 0..12 {
            let start_ns = (1 + 10 * step) * MS;
            script.run("train", 0, start_ns..start_ns + 4 * MS);
            script.run(
                "ncclDevKernel_AllReduce",
                0,
                start_ns + 4 * MS..start_ns + 10 * MS,
            );
        }
    }));

    let exposed = finding(&found, FindingKind::ExposedCommunication).expect("it takes 60%");
    assert_near(exposed.cost_pct as u64, 60, 5);
}
