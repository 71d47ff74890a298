//! Interns the names of operators.

use std::ffi::CStr;

use foldhash::HashMap;
use kernscope_core::markers::Text;
use kernscope_format::Name;

use super::api::FunctionName;

/// The most names that a thread interns. Programs can make up names without end, so any further
/// ones are copied into each record.
const MAX_INTERNED: usize = 4096;
/// This is a prime, so that addresses of any alignment use all the slots.
const SLOTS: usize = 509;

/// One thread's names.
pub(super) struct OperatorNames {
    /// A name's address chooses its slot, which holds the name that was last found there. PyTorch
    /// keeps most names at one address, but reuses some addresses, so the texts are compared too.
    latest: Box<[Interned; SLOTS]>,
    all: HashMap<&'static CStr, Name>,
}

#[derive(Clone, Copy)]
struct Interned {
    text: &'static CStr,
    name: Name,
}

impl Default for OperatorNames {
    fn default() -> Self {
        let empty = Interned {
            text: c"",
            name: Name::NONE,
        };
        Self {
            latest: Box::new([empty; SLOTS]),
            all: HashMap::default(),
        }
    }
}

impl OperatorNames {
    #[inline(always)]
    pub(super) fn text<'a>(&mut self, name: FunctionName<'a>) -> Text<'a> {
        let slot = name.address() % SLOTS;
        let latest = self.latest[slot];

        if name.is(latest.text) {
            Text::Name(latest.name)
        } else {
            self.look_up(name.text(), slot)
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up<'a>(&mut self, text: &'a CStr, slot: usize) -> Text<'a> {
        if self.all.len() < MAX_INTERNED && !self.all.contains_key(text) {
            let name = kernscope_core::intern(text.to_bytes());
            self.all.insert(kernscope_core::c_text(name), name);
        }

        let Some((&text, &name)) = self.all.get_key_value(text) else {
            return Text::Bytes(text.to_bytes());
        };
        self.latest[slot] = Interned { text, name };
        Text::Name(name)
    }
}
