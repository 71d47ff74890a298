//! The options of `record` that load SDK tools.

/// Which tools to load.
#[derive(clap::Args, Clone, Default)]
#[group(skip)]
pub struct Options {}

impl Options {
    /// Checks them, and gives the variables that carry them into the program.
    pub fn environment(&self) -> anyhow::Result<crate::record::Variables> {
        Ok(Vec::new())
    }
}
