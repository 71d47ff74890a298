//! Names the `torch.nn.Module`s whose calls are on this thread's stack.

use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use kernscope_core::markers::Text;
use kernscope_format::Name;

use crate::context::python::{Class, Frames};

/// The method through which every module is called.
const CALL: &str = "Module._wrapped_call_impl";

/// The most paths that a thread interns. Any further ones are copied into each record.
const MAX_INTERNED: usize = 4096;

#[derive(Default)]
pub(super) struct ModulePaths {
    /// The address of the code of [`CALL`] once a stack has shown it, or zero.
    call_code: usize,
    /// The paths that have been seen lately, by the [`fingerprint`] of their classes.
    known: HashMap<u64, Name>,
    interned: HashMap<Box<[u8]>, Name>,
    text: Vec<u8>,
}

impl ModulePaths {
    /// A text such as `nn.Module: Block/Linear`, if the frames are within a module.
    #[inline(always)]
    pub(super) fn path(&mut self, frames: Frames) -> Option<Text<'_>> {
        // The class `Module` keeps that code alive, so no other code comes to have its address.
        if self.call_code == 0 {
            self.call_code = frames.clone().find(|frame| frame.is_named(CALL))?.code();
        }

        let calls = frames.running(self.call_code);
        // SAFETY: that method takes `self`.
        let classes = calls.filter_map(|frame| unsafe { frame.class_of_self() });
        let mut classes = classes.peekable();
        classes.peek()?;

        let fingerprint = fingerprint(classes.clone());
        match fingerprint.and_then(|fingerprint| self.known.get(&fingerprint)) {
            Some(name) => Some(Text::Name(*name)),
            None => Some(self.spell_out(classes.collect(), fingerprint)),
        }
    }

    /// `classes` has the innermost first.
    #[cold]
    fn spell_out(&mut self, classes: Vec<Class>, fingerprint: Option<u64>) -> Text<'_> {
        let names: Vec<_> = classes.into_iter().rev().map(Class::name).collect();
        self.text.clear();
        self.text.extend_from_slice(b"nn.Module: ");
        self.text.extend(names.join(&b'/'));

        if self.interned.len() < MAX_INTERNED && !self.interned.contains_key(&self.text[..]) {
            let name = kernscope_core::intern(&self.text);
            self.interned.insert(self.text[..].into(), name);
        }
        let Some(&name) = self.interned.get(&self.text[..]) else {
            return Text::Bytes(&self.text);
        };

        if self.known.len() >= MAX_INTERNED {
            self.known.clear();
        }
        self.known.extend(fingerprint.map(|key| (key, name)));
        Text::Name(name)
    }
}

/// A number that stands for these classes in this order, and is quicker to find than their names.
#[inline(always)]
fn fingerprint<'stack>(classes: impl Iterator<Item = Class<'stack>>) -> Option<u64> {
    let mut hasher = FixedState::default().build_hasher();
    for class in classes {
        hasher.write_u32(class.version()?);
    }
    Some(hasher.finish())
}
