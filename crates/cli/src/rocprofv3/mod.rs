//! rocprofv3's command line.

use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    /// Runs the subcommand.
    pub fn run(self) -> Result<ExitCode> {
        match self {}
    }
}

/// The process's arguments, with the subcommand put in where the program is linked as `rocprofv3`.
pub fn arguments() -> Vec<std::ffi::OsString> {
    std::env::args_os().collect()
}
