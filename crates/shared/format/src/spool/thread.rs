//! One thread's place in a spool. This is the path that every recorded event takes.

use std::sync::Arc;

use super::frame;
use super::layout::{CHUNK_BYTES, Chunk, Slot};
use super::writer::Spool;
use crate::attrs::Attrs;
use crate::codes::Cause;
use crate::records::Kind;
use crate::schema::Record;

/// Appends one thread's records. Dropping it hands its chunk to the collector.
pub struct ChunkWriter {
    spool: Arc<Spool>,
    chunk: Option<Chunk>,
    /// The chunk's first word and its slot. Both are valid whenever `capacity` is not zero.
    words: *mut u64,
    slot: *const Slot,
    /// How many words the chunk holds, or zero where there is no chunk.
    capacity: usize,
    used: usize,
    /// Why the latest claim of a chunk failed.
    refusal: Cause,
}

impl ChunkWriter {
    /// Makes a writer, which takes a chunk with its first record.
    pub fn new(spool: Arc<Spool>) -> Self {
        Self {
            spool,
            chunk: None,
            words: std::ptr::null_mut(),
            slot: std::ptr::null(),
            capacity: 0,
            used: 0,
            refusal: Cause::SPOOL_FULL,
        }
    }

    /// Appends a record, or counts it as dropped.
    #[inline]
    pub fn append<R: Record>(&mut self, record: &R, attrs: Attrs) {
        if !self.try_append(record, attrs) {
            self.count_drop(R::KIND);
        }
    }

    /// Appends a record that a later one repeats, so that it is no loss if there is no room.
    #[inline(always)]
    pub fn try_append<R: Record>(&mut self, record: &R, attrs: Attrs) -> bool {
        let record_words = size_of::<R>() / 8;
        let frame_words = 1 + record_words + attrs.0.len().div_ceil(8);
        if self.used + frame_words > self.capacity && !self.next_chunk(frame_words) {
            return false;
        }

        // SAFETY: this thread alone writes to the chunk, and `frame_words` more fit in it. The
        // collector reads none of them until they are published below.
        unsafe {
            let frame = self.words.add(self.used);
            frame.write(frame::header(R::KIND as u32, record_words, attrs.0.len()));
            frame.add(1).cast::<R>().write(*record);
            if !attrs.0.is_empty() {
                let tail = frame.add(1 + record_words).cast::<u8>();
                tail.copy_from_nonoverlapping(attrs.0.as_ptr(), attrs.0.len());
            }
        }
        self.used += frame_words;
        self.prefetch();

        // SAFETY: a frame fitted, so `capacity` is not zero and `slot` points into the mapping,
        // which `self.spool` keeps alive.
        unsafe { &*self.slot }.publish(self.used * 8);
        true
    }

    /// Fetches cache lines well ahead of their use, because the collector's core had them last.
    #[inline]
    fn prefetch(&self) {
        #[cfg(target_arch = "x86_64")]
        for words_ahead in [64, 72] {
            let line = self.words.wrapping_add(self.used + words_ahead);
            // SAFETY: a prefetch reads nothing and never faults, whatever the address.
            unsafe {
                std::arch::asm!(
                    "prefetchw [{}]",
                    in(reg) line,
                    options(nostack, readonly, preserves_flags),
                )
            };
        }
    }

    #[cold]
    fn count_drop(&self, kind: Kind) {
        let layout = &self.spool.layout;
        layout.count_dropped(self.refusal, kind as usize, 1);
    }

    /// Moves on to a chunk with room for a frame of `frame_words`. Returns whether there is one.
    #[cold]
    fn next_chunk(&mut self, frame_words: usize) -> bool {
        if frame_words * 8 > CHUNK_BYTES {
            // Callers shorten attributes to `MAX_ATTRS_BYTES`, so only a bug comes here.
            return false;
        }

        self.seal();
        let chunk = match self.spool.claim(frame_words * 8) {
            Ok(chunk) => chunk,
            Err(cause) => {
                self.refusal = cause;
                return false;
            }
        };

        let layout = &self.spool.layout;
        let offset = layout.sizes.frames_offset(chunk);
        self.words = layout.mapping.at(offset, chunk.pool.capacity()).cast();
        self.slot = layout.slot(chunk);
        self.capacity = chunk.pool.capacity() / 8;
        self.chunk = Some(chunk);
        true
    }

    fn seal(&mut self) {
        if let Some(chunk) = self.chunk.take() {
            self.spool.seal(chunk, self.used * 8);
        }
        self.capacity = 0;
        self.used = 0;
    }
}

impl Drop for ChunkWriter {
    fn drop(&mut self) {
        self.seal();
    }
}
