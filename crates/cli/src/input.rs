//! Opens what a command is given to read.
#![allow(dead_code)]

use std::path::PathBuf;

use anyhow::Result;
use kernscope_capture::Capture;
use kernscope_trace::Trace;

/// Opens captures as one trace.
pub fn open(paths: &[PathBuf]) -> Result<Trace> {
    let captures = paths.iter().map(|path| Capture::open(path));
    Ok(Trace::new(captures.collect::<Result<_, _>>()?)?)
}

/// Says on standard error what is missing from a trace. Call it after reading the events.
pub fn warn(trace: &Trace) {
    for warning in trace.warnings() {
        crate::say(format_args!("warning: {warning}"));
    }
}
