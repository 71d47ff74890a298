//! Tells a file's format from its first bytes, whatever its name.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::Result;

use crate::source::Source;

const HEAD_BYTES: u64 = 1 << 20;

/// A format that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// The Chrome trace of PyTorch's profiler.
    Kineto,
}

impl Format {
    /// Its name in messages.
    pub fn label(self) -> &'static str {
        match self {
            Self::Kineto => "Kineto JSON",
        }
    }
}

/// The format of a file, or what the file is instead.
pub fn detect(path: &Path) -> Result<Result<Format, String>> {
    let (mut head, unseen) = (Vec::new(), AtomicU64::new(0));
    Source::open(path, &unseen)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(match memchr::memmem::find(&head, b"\"traceEvents\"") {
        Some(_) => Ok(Format::Kineto),
        None => Err("it is in no format that Kernscope reads".into()),
    })
}
