//! A collector of its own, for processes that outlive the command that started them.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use kernscope_capture::Capture;
use kernscope_capture::collect::Collector;

/// Collect a run's records until its last process ends
#[derive(clap::Args)]
pub struct Args {
    capture: PathBuf,
    run: String,
}

/// Runs the subcommand.
pub fn run(args: Args) -> Result<ExitCode> {
    // SAFETY: ignoring a signal is always sound. A file-size limit is then a failed write.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let capture = Capture::open(&args.capture)?;
    let run =
        || capture.runs().ok()?.into_iter().find(|run| run.id == args.run && run.spool.is_some());
    // A reader may be collecting just now.
    for _ in 0..100 {
        let Some(run) = run() else { break };
        if let Some(mut collector) = Collector::resume(capture.clone(), run) {
            while {
                std::thread::sleep(collector.poll());
                collector.running() > 0
            } {}
            collector.finish();
            break;
        }
        std::thread::sleep(kernscope_capture::collect::POLL);
    }
    Ok(ExitCode::SUCCESS)
}

/// Starts one that holds on to neither the terminal nor the caller's pipes.
pub fn in_background(capture: &Capture, run: &str) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("collect").arg(capture.path()).arg(run).process_group(0);
    let started = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    started.map(drop).context("cannot start a collector for the processes that are still running")
}
