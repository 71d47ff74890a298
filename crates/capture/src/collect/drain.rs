//! Moves one process's records from its spool to its stream.

use std::fs::OpenOptions;
use std::path::Path;

use foldhash::HashMap;
use kernscope_format::spool::{Area, Frame, Frames, SpoolReader};
use kernscope_format::{Attrs, Cause, Ending, Exit, Kind, Loss, Row, now_ns};

use super::Tally;
use super::names::{Names, Words};
use super::state::State;
use crate::error::{At, Result};
use crate::{Capture, Progress, Purpose, Stream, StreamWriter};

/// The longest that a record waits in the spool before it is written.
const COMMIT_NS: u64 = 200_000_000;
const SEGMENT_BYTES: u64 = 64 << 20;
const SEGMENT_NAME_BYTES: usize = 16 << 20;

pub(super) struct Drain {
    spool: SpoolReader,
    sink: Sink,
    /// What the staged group will account for. While writing fails, nothing more is read.
    unwritten: Option<Progress>,
    /// When the oldest staged record was read.
    staged_at_ns: Option<u64>,
    was_live: bool,
    is_closed: bool,
    told_ending: Option<(Ending, i32)>,
}

/// Where frames go.
struct Sink {
    writer: StreamWriter,
    names: Names,
    state: State,
    tally: Tally,
    definitions_seen: u64,
    /// Those that an earlier collector wrote.
    definitions_stored: u64,
    /// The last moment at which the process is known to have been alive.
    alive_ns: u64,
}

impl Drain {
    pub(super) fn open(capture: &Capture, path: &Path, stream_name: &str) -> Result<Self> {
        let mut spool = SpoolReader::open(path).at("open", path)?;
        let earlier = Stream::open(capture.stream_path(stream_name))?;
        let progress = earlier.progress().unwrap_or_default();
        release(&mut spool, &progress);
        if let Some(last) = earlier.segments.last() {
            // The spool still has what a half-written group held.
            let file = OpenOptions::new().write(true).open(&last.path);
            file.and_then(|file| file.set_len(last.committed_bytes)).at("write", &last.path)?;
        }
        let mut sink = Sink {
            writer: capture.write_stream(stream_name)?,
            names: Names::new(),
            state: State::default(),
            tally: Tally { pid: spool.pid(), ..Tally::default() },
            definitions_seen: 0,
            definitions_stored: progress.definitions,
            alive_ns: 0,
        };
        sink.inherit(&earlier);
        Ok(Self {
            spool,
            sink,
            unwritten: None,
            staged_at_ns: None,
            was_live: true,
            is_closed: false,
            told_ending: None,
        })
    }

    pub(super) fn pid(&self) -> u32 {
        self.sink.tally.pid
    }

    pub(super) fn was_live(&self) -> bool {
        self.was_live
    }

    pub(super) fn is_done(&self) -> bool {
        self.is_closed && self.unwritten.is_none()
    }

    pub(super) fn ended(&mut self, ending: Ending, code: i32) {
        self.told_ending = Some((ending, code));
    }

    pub(super) fn into_tally(self) -> Tally {
        self.sink.tally
    }

    /// Returns the bytes read. The stream of a dead process is closed only if `may_close`.
    pub(super) fn poll(&mut self, flush: bool, may_close: bool) -> Result<usize> {
        let now = now_ns();
        // Asked first, so that all that a dead process wrote is in the read that follows.
        self.was_live = self.spool.is_live();
        self.write()?;
        if self.is_closed {
            return Ok(0);
        }
        if self.was_live {
            self.sink.alive_ns = now;
        }
        self.sink.state.begin_read();
        let bytes = self.spool.read(|area, frames| self.sink.take(area, frames));
        self.is_closed = !self.was_live && may_close;
        if bytes > 0 || self.spool.dropped().next().is_some() {
            self.staged_at_ns.get_or_insert(now);
        }
        let is_due = self.staged_at_ns.is_some_and(|since| flush || now - since >= COMMIT_NS);
        if is_due || self.is_closed || self.sink.writer.is_full() {
            self.unwritten = Some(self.end_group());
            self.write()?;
        }
        Ok(bytes)
    }

    fn end_group(&mut self) -> Progress {
        let (start_ns, mut dropped) = (self.sink.alive_ns, Vec::new());
        for (kind, total, stored) in self.spool.dropped() {
            self.sink.record(
                Row::Loss(&Loss {
                    start_ns,
                    count: total - stored,
                    kind,
                    cause: Cause::SPOOL_FULL,
                }),
                Attrs::NONE,
            );
            dropped.push((kind, total));
        }
        let ending = self.sink.tally.ending;
        let told = self
            .told_ending
            .filter(|told| ending.is_none_or(|own| own != *told && own.0 != Ending::EXECUTED));
        if self.is_closed && (ending.is_none() || told.is_some()) {
            let (ending, code) = told.unwrap_or((Ending::VANISHED, 0));
            self.sink.record(Row::Exit(&Exit { start_ns, ending, code }), Attrs::NONE);
        }
        Progress { definitions: self.sink.definitions_seen, cursors: self.spool.cursors(), dropped }
    }

    fn write(&mut self) -> Result<()> {
        let Some(progress) = &self.unwritten else { return Ok(()) };
        let Sink { writer, names, state, .. } = &mut self.sink;
        for (row, attrs) in state.open() {
            names.stage(writer, Purpose::Open, row, attrs);
        }
        writer.commit(progress)?;
        release(&mut self.spool, progress);
        (self.unwritten, self.staged_at_ns) = (None, None);
        if !self.is_closed
            && (writer.segment_bytes() >= SEGMENT_BYTES
                || writer.name_bytes() >= SEGMENT_NAME_BYTES)
        {
            writer.roll()?;
            names.roll();
            for (row, attrs) in state.carried() {
                names.stage(writer, Purpose::Carried, row, attrs);
            }
        }
        Ok(())
    }
}

fn release(spool: &mut SpoolReader, progress: &Progress) {
    spool.release(&progress.cursors);
    for &(kind, total) in &progress.dropped {
        spool.release_dropped(kind, total);
    }
}

impl Sink {
    /// Picks up what an earlier collector knew: what was open, and whether the process had exited.
    fn inherit(&mut self, earlier: &Stream) {
        for block in &earlier.blocks {
            let kind = Kind::from_code(block.header.kind.into());
            if kind.is_some_and(|kind| !kind.is_device_work()) {
                self.alive_ns = self.alive_ns.max(block.header.last_ns);
            }
            if block.header.purpose != Purpose::Open && kind != Some(Kind::Exit) {
                continue;
            }
            let Some(mut table) = earlier.table(block) else { continue };
            let mut texts = HashMap::<u32, Box<[u8]>>::default();
            earlier.names(block.segment, |number, text| _ = texts.insert(number, text.into()));
            for index in 0..table.len() {
                let text = |number| texts.get(&number).cloned().unwrap_or_default();
                self.names.inherit(table.kind(), table.words_mut(index), text);
                if self.state.observe(table.row(index), table.attrs(index)) {
                    self.tally.count(table.row(index), &self.names);
                }
            }
        }
    }

    fn take(&mut self, area: Area, mut frames: Frames) {
        let mut padded = Words::default();
        for frame in &mut frames {
            let (kind, words, attrs) = match frame {
                Frame::Name(name, text) => {
                    self.names.define(name, text);
                    continue;
                }
                Frame::Record { kind, words, attrs } => (kind, words, attrs),
            };
            let Some(kind) = Kind::from_code(kind) else {
                self.lose(1, Cause::UNSUPPORTED);
                continue;
            };
            let words = words.get(..kind.words()).unwrap_or_else(|| {
                padded.fill(0);
                padded[..words.len()].copy_from_slice(words);
                &padded[..kind.words()]
            });
            let row = Row::new(kind, words);
            if area == Area::Definitions {
                self.state.define(row, attrs);
                self.definitions_seen += 1;
                if self.definitions_seen <= self.definitions_stored {
                    continue;
                }
            }
            self.record(row, attrs);
        }
        if !frames.0.is_empty() {
            self.lose(0, Cause::DAMAGED);
        }
    }

    #[inline]
    fn record(&mut self, row: Row, attrs: Attrs) {
        match row {
            Row::Call(call) => self.alive_ns = self.alive_ns.max(call.start_ns).max(call.end_ns),
            Row::Marker(marker) => {
                self.alive_ns = self.alive_ns.max(marker.start_ns).max(marker.end_ns)
            }
            Row::WallClock(clock) => self.alive_ns = self.alive_ns.max(clock.start_ns),
            _ => {}
        }
        if self.state.observe(row, attrs) {
            self.tally.count(row, &self.names);
            self.names.stage(&mut self.writer, Purpose::Recorded, row, attrs);
        }
    }

    fn lose(&mut self, count: u64, cause: Cause) {
        self.record(
            Row::Loss(&Loss { start_ns: self.alive_ns, count, kind: 0, cause }),
            Attrs::NONE,
        );
    }
}
