//! The subcommands ctl, top and env: recordings that stay on.

mod ctl;
mod env;
pub mod job;
mod options;
mod prometheus;
mod top;
mod watcher;

use std::process::ExitCode;

use anyhow::Result;

pub use self::options::{Duties, When};
pub use self::watcher::Watcher;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(subcommand)]
    Ctl(ctl::Command),
    Top(top::Args),
    Env(Box<env::Args>),
}

impl Command {
    /// Runs the subcommand.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Ctl(command) => command.run(),
            Self::Top(args) => top::run(args),
            Self::Env(args) => env::run(*args),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}
