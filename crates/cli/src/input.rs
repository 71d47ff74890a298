//! Opens what a command is given to read: captures, other tools' traces, or folders of either.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kernscope_capture::Capture;
use kernscope_import::Plan;
use kernscope_trace::Trace;

use crate::imports::runs;
use crate::say;

/// Opens all that `paths` hold as one trace. Other tools' traces go into a temporary capture.
pub fn open(paths: &[PathBuf]) -> Result<Trace> {
    let plan = plan(paths)?;
    let mut captures = plan.captures.clone();
    if !plan.inputs.is_empty() {
        import(&plan, captures.push_mut(Capture::temporary()?))?;
    }
    let trace = Trace::new(captures)?;
    if let Some(mismatch) = runs::mismatch(&plan, &trace) {
        say(format_args!("warning: {mismatch}. Figures across ranks will mislead."));
    }
    Ok(trace)
}

/// Finds what `paths` hold, and says what is left out.
pub fn plan(paths: &[PathBuf]) -> Result<Plan> {
    let plan = Plan::new(paths)?;
    plan.notes.iter().for_each(say);
    Ok(plan)
}

/// Imports a plan's inputs. Where that takes a while, a terminal shows how far it is.
pub fn import(plan: &Plan, capture: &Capture) -> Result<()> {
    let style =
        ProgressStyle::with_template("importing {bar:30} {bytes} of {total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(plan.bytes()).with_style(style);
    let (running, done) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(plan.progress.load(Relaxed));
            }
            bar.finish_and_clear();
        });
        let _running = running;
        plan.import(capture)
    })
}

/// Says on standard error what is missing from a trace. Call it after reading the events.
pub fn warn(trace: &Trace) {
    for warning in trace.warnings() {
        say(format_args!("warning: {warning}"));
    }
}
