//! The options of `record` that tie device work to operators and source lines.

/// What to learn from the framework and the stack.
#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Options {}

impl Options {
    /// Checks them, and gives the variables that carry them into the program.
    pub fn environment(&self) -> anyhow::Result<crate::record::Variables> {
        Ok(Vec::new())
    }
}
