//! The mutex of the traced program, and its condition variable.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::fork;
use super::per_process::PerProcess;
use super::rank::{HeldRank, Rank};

/// How often [`ForkSafe::lock_within`] tries its lock.
const RETRY_INTERVAL: Duration = Duration::from_micros(100);

/// A mutex that a forked child can always take, and whose data it always finds whole.
///
/// Its [`Rank`] says whether the child inherits the data or starts afresh with `make`.
pub struct ForkSafe<T> {
    rank: Rank,
    make: fn() -> T,
    /// The data of a rank that starts afresh, with its mutex.
    own: PerProcess<Owned<T>>,
    /// The data of an inherited rank, once it is made. The rank's mutex guards it.
    inherited: UnsafeCell<Option<T>>,
}

struct Owned<T> {
    mutex: Mutex<()>,
    value: UnsafeCell<T>,
}

// SAFETY: the data is reached only through a guard, which holds the data's mutex.
unsafe impl<T: Send> Sync for ForkSafe<T> {}

/// Holds a [`ForkSafe`], and gives access to its data.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct Guard<'a, T> {
    value: &'a UnsafeCell<T>,
    /// It is missing only while this thread holds every inherited mutex for a fork.
    held: Option<MutexGuard<'a, ()>>,
    _rank: HeldRank,
}

impl<T> Owned<T> {
    fn new(value: T) -> Self {
        Self {
            mutex: Mutex::new(()),
            value: UnsafeCell::new(value),
        }
    }
}

impl<T> ForkSafe<T> {
    /// Makes a lock whose data `make` gives on first use, and again in a child that starts afresh.
    /// `make` should be as plain as `Vec::new`.
    pub const fn new(rank: Rank, make: fn() -> T) -> Self {
        Self {
            rank,
            make,
            own: PerProcess::new(|| unreachable!("`ForkSafe::own` supplies the value")),
            inherited: UnsafeCell::new(None),
        }
    }

    /// Makes a lock that holds `value`. A child that starts afresh gets what `make` gives.
    pub fn with_value(rank: Rank, value: T, make: fn() -> T) -> Self {
        let mut lock = Self::new(rank, make);
        if rank.inherited_index().is_some() {
            *lock.inherited.get_mut() = Some(value);
        } else {
            lock.own.get_or(|| Owned::new(value));
        }
        lock
    }

    /// Waits for the lock.
    #[inline(always)]
    #[track_caller]
    pub fn lock(&self) -> Guard<'_, T> {
        let rank = HeldRank::before_waiting(self.rank);
        match self.rank.inherited_index() {
            Some(index) => self.lock_inherited(index, rank),
            None => {
                let own = self.own();
                Guard {
                    value: &own.value,
                    held: Some(fork::lock(&own.mutex)),
                    _rank: rank,
                }
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn lock_inherited(&self, index: usize, rank: HeldRank) -> Guard<'_, T> {
        // SAFETY: this thread holds the rank's mutex, through the guard or for its fork.
        unsafe { self.guard_inherited(fork::lock_inherited(index), rank) }
    }

    /// Takes the lock if it is free. This is allowed out of order.
    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let rank = HeldRank::without_waiting(self.rank);
        match self.rank.inherited_index() {
            Some(index) => {
                let held = fork::try_lock(fork::inherited_mutex(index))?;
                // SAFETY: the rank's mutex has just been taken.
                Some(unsafe { self.guard_inherited(Some(held), rank) })
            }
            None => {
                let own = self.own();
                Some(Guard {
                    value: &own.value,
                    held: Some(fork::try_lock(&own.mutex)?),
                    _rank: rank,
                })
            }
        }
    }

    /// Takes a lock whose holder may be waiting for a device that hangs, or gives up after
    /// `timeout`. This is allowed out of order.
    pub fn lock_within(&self, timeout: Duration) -> Option<Guard<'_, T>> {
        let began = Instant::now();
        loop {
            let guard = self.try_lock();
            if guard.is_some() || began.elapsed() >= timeout {
                return guard;
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    #[inline]
    fn own(&self) -> &Owned<T> {
        self.own.get_or(|| Owned::new((self.make)()))
    }

    /// # Safety
    /// This thread must hold the rank's mutex for as long as the guard lives.
    #[inline]
    unsafe fn guard_inherited<'a>(
        &'a self,
        held: Option<MutexGuard<'a, ()>>,
        rank: HeldRank,
    ) -> Guard<'a, T> {
        // SAFETY: the mutex keeps other threads out, and the lock order allows this thread no
        // second guard of the rank.
        let slot = unsafe { &mut *self.inherited.get() };
        Guard {
            value: UnsafeCell::from_mut(slot.get_or_insert_with(self.make)),
            held,
            _rank: rank,
        }
    }
}

impl<T> std::fmt::Debug for ForkSafe<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "ForkSafe({:?})", self.rank)
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the mutex of the data.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the mutex of the data, and is borrowed exclusively.
        unsafe { &mut *self.value.get() }
    }
}

/// A condition variable for a [`ForkSafe`] of a rank that starts afresh.
#[derive(Default)]
pub struct Condvar(PerProcess<std::sync::Condvar>);

impl Condvar {
    /// Makes one.
    pub const fn new() -> Self {
        Self(PerProcess::new(std::sync::Condvar::new))
    }

    /// Releases the lock and sleeps for as long as `condition` holds.
    pub fn wait_while<'a, T>(
        &self,
        mut guard: Guard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Guard<'a, T> {
        while condition(&mut guard) {
            let wait = |held| self.0.wait(held).unwrap_or_else(PoisonError::into_inner);
            guard.held = guard.held.take().map(wait);
        }
        guard
    }

    /// Releases the lock and sleeps until it is notified. Also says whether `timeout` passed first.
    pub fn wait_timeout<'a, T>(
        &self,
        mut guard: Guard<'a, T>,
        timeout: Duration,
    ) -> (Guard<'a, T>, bool) {
        let Some(held) = guard.held.take() else {
            return (guard, true);
        };

        let waited = self.0.wait_timeout(held, timeout);
        let (held, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        guard.held = Some(held);
        (guard, outcome.timed_out())
    }

    /// Wakes one waiting thread.
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes every waiting thread.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
