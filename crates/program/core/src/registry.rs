//! The definitions that every spool must hold, and the spool that they go to now.
//!
//! A definition is a name, or a record that describes the process. They are kept for the life of
//! the process, so that a recording that starts later, or in a forked child, has them all.

use std::collections::HashMap;
use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::fast::FixedState;
use kernscope_format::spool::{self, Spool, encode_name, encode_record};
use kernscope_format::{Attrs, Kind, Name, Record};

use crate::process;
use crate::status::{self, Beginning, STATUS};
use crate::sync::{ForkSafe, Rank};

static REGISTRY: ForkSafe<Registry> = ForkSafe::new(Rank::Registry, Registry::default);

/// The text of each name but the empty one. It grows under the registry's lock, and is read
/// without it.
static TEXTS: boxcar::Vec<&'static [u8]> = boxcar::Vec::new();

#[derive(Default)]
struct Registry {
    names: HashMap<&'static [u8], Name, FixedState>,
    /// The frames of every description, for a spool that is created later.
    descriptions: Vec<u64>,
    destination: Destination,
}

/// Where records go.
#[derive(Default)]
enum Destination {
    #[default]
    Nowhere,
    /// To a spool in this folder, which is created with the first record. Most forked children
    /// never make one.
    Folder(PathBuf),
    Spool(Arc<Spool>),
}

/// The spool of a recording, if there is one.
pub(crate) struct CurrentSpool {
    pub(crate) spool: Option<Arc<Spool>>,
    /// The [`status::generation`] for which this holds.
    pub(crate) generation: u32,
}

/// The name for a text. It takes a lock and keeps the text for ever, so callers cache the result,
/// and text that varies without bound belongs in attributes.
pub fn intern(text: impl AsRef<[u8]>) -> Name {
    REGISTRY.lock().intern(text.as_ref())
}

/// A name's text. A zero byte follows it.
#[inline]
pub fn text(name: Name) -> &'static [u8] {
    let stored = match name.0.checked_sub(1) {
        Some(index) => TEXTS.get(index as usize).copied(),
        None => None,
    };
    stored.unwrap_or(&b"\0"[..0])
}

/// A name's text, up to its first zero byte.
pub fn c_text(name: Name) -> &'static CStr {
    // SAFETY: a zero byte follows the text.
    unsafe { CStr::from_ptr(text(name).as_ptr().cast()) }
}

/// Stores a record that describes the process.
pub(crate) fn define<R: Record>(record: &R, attrs: Attrs) {
    let mut frame = Vec::new();
    encode_record(&mut frame, R::KIND, record.words(), attrs);

    let mut registry = REGISTRY.lock();
    registry.destination.define(&frame);
    // Each thread describes itself again to each new spool.
    if R::KIND != Kind::Thread {
        registry.descriptions.extend(frame);
    }
}

/// Directs records to a spool in `folder`. Returns false if a recording is already on.
pub(crate) fn begin_recording(folder: &Path, beginning: Beginning) -> bool {
    let mut registry = REGISTRY.lock();
    if !matches!(registry.destination, Destination::Nowhere) {
        return false;
    }

    registry.destination = Destination::Folder(folder.to_owned());
    STATUS.begin(beginning);
    true
}

pub(crate) fn end_recording() {
    REGISTRY.lock().end_recording();
}

/// The folder of the recording's spools.
pub fn folder() -> Option<PathBuf> {
    REGISTRY.lock().destination.folder().map(Path::to_owned)
}

/// Whether this process has made a spool.
pub(crate) fn has_spool() -> bool {
    matches!(REGISTRY.lock().destination, Destination::Spool(_))
}

/// The recording's spool, which is created if this process has none yet.
pub(crate) fn current_spool() -> CurrentSpool {
    let mut registry = REGISTRY.lock();
    if let Destination::Folder(folder) = &registry.destination {
        match Spool::create(folder) {
            Ok(spool) => registry.open(spool),
            Err(error) => {
                let code = error.raw_os_error().unwrap_or(0);
                let name = format!("{}-{code}", std::process::id());
                _ = std::fs::File::create(
                    folder.join(name).with_extension(spool::FAILED_EXTENSION),
                );
                registry.end_recording();
            }
        }
    }

    let spool = match &registry.destination {
        Destination::Spool(spool) => Some(spool.clone()),
        Destination::Nowhere | Destination::Folder(_) => None,
    };
    CurrentSpool {
        spool,
        generation: status::generation(),
    }
}

/// In a forked child: has the next record create a spool of the child's own.
pub(crate) fn forked() {
    let mut registry = REGISTRY.lock();
    if let Some(folder) = registry.destination.folder() {
        let own = Destination::Folder(folder.to_owned());
        // The child has no mapping of its parent's spool, and so must not unmap it.
        std::mem::forget(std::mem::replace(&mut registry.destination, own));
    }
    STATUS.next_generation();
}

impl Registry {
    fn intern(&mut self, text: &[u8]) -> Name {
        if text.is_empty() {
            return Name::NONE;
        }
        if let Some(&name) = self.names.get(text) {
            return name;
        }

        // The terminator lets C tools use the same bytes.
        let stored = &Vec::leak([text, b"\0"].concat())[..text.len()];
        let name = name_at(TEXTS.push(stored));
        self.names.insert(stored, name);

        let mut frame = Vec::new();
        encode_name(&mut frame, name, text);
        self.destination.define(&frame);
        name
    }

    /// Gives a new spool every definition so far, and directs records to it.
    fn open(&mut self, spool: Spool) {
        let opening = process::opening_frames(|text| self.intern(text));

        let mut frames = Vec::new();
        for (index, text) in TEXTS.iter() {
            encode_name(&mut frames, name_at(index), text);
        }
        frames.extend(&self.descriptions);
        frames.extend(opening);

        spool.define(&frames);
        self.destination = Destination::Spool(Arc::new(spool));
    }

    fn end_recording(&mut self) {
        self.destination = Destination::Nowhere;
        STATUS.end();
    }
}

impl Destination {
    fn define(&self, frames: &[u64]) {
        if let Self::Spool(spool) = self {
            spool.define(frames);
        }
    }

    fn folder(&self) -> Option<&Path> {
        match self {
            Self::Nowhere => None,
            Self::Folder(folder) => Some(folder),
            Self::Spool(spool) => spool.path().parent(),
        }
    }
}

/// The name of the text at an index of [`TEXTS`]. Zero is the empty text, which is not stored.
fn name_at(index: usize) -> Name {
    Name(index as u32 + 1)
}
