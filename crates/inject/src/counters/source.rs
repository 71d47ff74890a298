//! What a vendor's counter library has to offer.

use std::any::Any;
use std::sync::Arc;

use kernscope_counters::Info;

use super::Dispatch;

/// A failure is a whole sentence for the user, with the remedy where there is one.
pub(crate) type Outcome<T> = Result<T, String>;

/// The values of one dispatch: for each counter of a [`Program`], in its order, one for each
/// instance. What was not collected is an empty list or NaN, never zero.
pub(crate) type Values = Vec<Vec<f64>>;

/// The counters of one device. Its calls into the vendor's runtime are not traced.
pub(crate) trait Source: Send + Sync {
    /// The chip as its vendor names it, such as `GH100` or `gfx942`. It selects definitions.
    fn chip(&self) -> Outcome<String>;

    /// Every counter. It is asked once, and only if someone wants the list.
    fn counters(&self) -> Outcome<Vec<Info>>;

    /// One counter, which may have spellings that the list leaves out.
    fn find(&self, name: &str) -> Outcome<Option<Info>> {
        Ok(self.counters()?.into_iter().find(|counter| counter.name == name))
    }

    /// Sets up to collect known counters together. Gives nothing if they do not fit in one pass
    /// and the vendor cannot schedule several: the caller then tries smaller sets.
    fn program(&self, names: &[&str]) -> Outcome<Option<Arc<dyn Program>>>;
}

/// A set of counters, as the hardware is to collect it.
pub(crate) trait Program: Any + Send + Sync {
    /// How many runs of a kernel it takes.
    fn passes(&self) -> u32 {
        1
    }

    /// Starts counting, just before the launch and on its thread. A vendor that brings the values
    /// by itself, later, leaves this out and uses [`choose`](super::choose).
    fn begin(self: Arc<Self>, _: &Dispatch, _: Pass) -> Outcome<Box<dyn Running>> {
        Err("This device's counters cannot be read around a launch.".into())
    }
}

/// Which part of a [`Program`] one launch is to collect.
pub(crate) enum Pass {
    /// All of it, by running the kernel as often as that takes.
    All,
    /// One pass, which adds to what the earlier ones left.
    One { index: u32, earlier: Option<Vec<u8>> },
}

/// Counting that has begun.
pub(crate) trait Running {
    /// Waits for the kernel, and stops. `wait` is as for [`Dispatch::wait`].
    fn end(self: Box<Self>, wait: &dyn Fn() -> bool) -> Outcome<Collected>;
}

/// What one launch gave.
pub(crate) enum Collected {
    /// The values.
    Values(Values),
    /// The vendor's data so far, for the next pass.
    Partial(Vec<u8>),
}
