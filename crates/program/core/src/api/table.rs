//! An interface and its functions.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};

use kernscope_format::{CallClass, Domain, Name};

use super::params::{self, Param};
use crate::registry;
use crate::sync::OnceLock;

/// One interface, such as the CUDA driver's.
pub struct Api {
    /// Which one.
    pub domain: Domain,
    table: &'static str,
    echoed: &'static [CallClass],
    /// The functions, at the index of their id.
    ops: OnceLock<Box<[Option<Op>]>>,
}

/// One function.
#[derive(Debug)]
pub struct Op {
    /// Its interface.
    pub domain: Domain,
    /// Its number there.
    pub id: u32,
    /// Its name.
    pub name: &'static str,
    /// What it does.
    pub class: CallClass,
    /// The number that tools have for the list of its listeners. The core does not read it.
    pub listeners: AtomicU32,
    signature: &'static str,
    params: OnceLock<Box<[Param]>>,
    /// Its [`Name`], or zero until that is first needed.
    interned: AtomicU32,
    interest: AtomicU8,
}

/// Who wants the calls of a function, as a set of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interest(u8);

impl Interest {
    /// Nobody wants the call.
    pub const NONE: Self = Self(0);
    /// The recorder wants the call.
    pub(crate) const RECORDED: Self = Self(1);
    /// The recorder wants the call's arguments.
    pub(crate) const ARGUMENTS: Self = Self(2);
    /// A tool wants the call.
    pub(crate) const LISTENED: Self = Self(4);

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub(crate) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl Api {
    /// Wraps a table, which is parsed when it is first used.
    pub const fn new(domain: Domain, table: &'static str) -> Self {
        Self::over_another(domain, table, &[])
    }

    /// The same for an interface whose calls of the `echoed` classes each make a call of another
    /// interface that is traced. The `light` level records only that inner call.
    pub const fn over_another(
        domain: Domain,
        table: &'static str,
        echoed: &'static [CallClass],
    ) -> Self {
        Self {
            domain,
            table,
            echoed,
            ops: OnceLock::new(),
        }
    }

    /// The function with this id.
    #[inline]
    pub fn op(&self, id: u32) -> Option<&Op> {
        self.by_id().get(id as usize)?.as_ref()
    }

    /// Every function.
    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.by_id().iter().flatten()
    }

    /// The function with this name.
    pub fn find(&self, name: &str) -> Option<&Op> {
        self.ops().find(|op| op.name == name)
    }

    pub(crate) fn echoes(&self, class: CallClass) -> bool {
        self.echoed.contains(&class)
    }

    #[inline]
    fn by_id(&self) -> &[Option<Op>] {
        self.ops.get_or_init(|| self.parse())
    }

    fn parse(&self) -> Box<[Option<Op>]> {
        let mut ops = Vec::new();
        for line in self.table.lines() {
            if let Some(op) = Op::parse(self.domain, line) {
                let id = op.id as usize;
                ops.resize_with(ops.len().max(id + 1), || None);
                ops[id] = Some(op);
            }
        }
        ops.into()
    }
}

impl Op {
    /// An [`operation`](Self::operation) has the function's id in this many low bits, and its
    /// domain above them.
    pub const ID_BITS: u32 = 16;

    fn parse(domain: Domain, line: &'static str) -> Option<Self> {
        let mut fields = line.splitn(4, ' ');
        Some(Self {
            domain,
            id: fields.next()?.parse().ok()?,
            name: fields.next()?,
            class: CallClass::from_label(fields.next()?)?,
            signature: fields.next().unwrap_or_default(),
            listeners: AtomicU32::new(0),
            params: OnceLock::new(),
            interned: AtomicU32::new(0),
            interest: AtomicU8::new(0),
        })
    }

    /// Whether anyone wants its calls. This one load is all that an unwanted call costs.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.interest() != Interest::NONE
    }

    #[inline]
    pub(crate) fn interest(&self) -> Interest {
        Interest(self.interest.load(Relaxed))
    }

    /// Sets who wants its calls. See [`Tools::assign`](crate::tools::Tools::assign).
    pub fn set_interest(&self, interest: Interest) {
        self.interest.store(interest.0, Relaxed);
    }

    /// Its number among the functions of all interfaces, as tools know it.
    #[inline]
    pub fn operation(&self) -> u32 {
        self.domain.0 << Self::ID_BITS | self.id
    }

    /// Whether it returns a status: its table gives it neither a `return` parameter nor `void`.
    pub fn has_status(&self) -> bool {
        !self
            .signature
            .split(' ')
            .any(|word| word == "void" || word.starts_with("return:"))
    }

    /// Its parameters.
    pub fn params(&self) -> &[Param] {
        self.params.get_or_init(|| params::parse(self.signature))
    }

    /// Its name, as records hold it.
    #[inline]
    pub fn interned(&self) -> Name {
        match self.interned.load(Acquire) {
            0 => self.intern(),
            number => Name(number),
        }
    }

    #[cold]
    fn intern(&self) -> Name {
        let name = registry::intern(self.name);
        self.interned.store(name.0, Release);
        name
    }
}
