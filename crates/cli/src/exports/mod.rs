//! The subcommand export.

mod filter;

pub use filter::FilterArgs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use kernscope_export::{Selection, perfetto};
use kernscope_format::Kind;

use crate::{input, output, say, units};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a trace in another tool's format
    Export(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The captures or traces to read
    #[arg(required = true, value_name = "CAPTURE")]
    inputs: Vec<PathBuf>,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    filter: filter::FilterArgs,
}

impl Command {
    /// Runs the subcommand.
    pub fn run(self) -> Result<ExitCode> {
        let Self::Export(args) = self;
        let trace = input::open(&args.inputs)?;
        let selection = Selection::new(&trace, args.filter.into_filter())?;
        output::create(&args.output, args.force, |path| {
            perfetto::write(&selection, perfetto::Style::Native, path)
        })?;
        input::warn(&trace);
        let kernels = units::counted(selection.written(Kind::Kernel), "kernel", "kernels");
        say(format_args!("wrote {kernels} to {}", args.output.display()));
        Ok(ExitCode::SUCCESS)
    }
}
