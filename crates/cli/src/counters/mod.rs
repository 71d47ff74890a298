//! The subcommand counters, and the options of `record` that ask for counters.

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

/// Which counters to collect.
#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Options {}

impl Options {
    /// Checks them, and gives the variables that carry them into the program.
    pub fn environment(&self) -> anyhow::Result<crate::record::Variables> {
        Ok(Vec::new())
    }
}
