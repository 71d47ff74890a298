//! Perfetto's native format: track events in protobuf, with every repeated text interned.

mod flows;
mod intern;
mod layout;
mod native;
mod proto;
mod recording;
mod sequence;
mod tracks;
mod wire;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;

use crate::Selection;
use sequence::{Sequence, Sink};

/// The names of tracks, categories and arguments.
#[derive(Clone, Copy, Debug, Default)]
pub enum Style {
    /// Kernscope's own, which has every record and field.
    #[default]
    Native,
}

/// Writes a trace file.
pub fn write(selection: &Selection, style: Style, path: &Path) -> Result<()> {
    stream(selection, style, &mut File::create(path)?)
}

fn stream(selection: &Selection, style: Style, sink: &mut dyn Sink) -> Result<()> {
    let (mut out, mut ids) = (Sequence::new(selection.trace(), sink), Default::default());
    for process in selection.processes() {
        match style {
            Style::Native => native::write(&mut out, &mut ids, selection, process)?,
        }
        out.spill()?;
    }
    Ok(out.flush()?)
}

impl Sink for File {
    fn is_service(&self) -> bool {
        false
    }

    fn take(&mut self, packets: &[u8]) -> io::Result<()> {
        self.write_all(packets)
    }
}
