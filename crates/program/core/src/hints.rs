//! Tells the compiler which way a hot path goes.
//!
//! Without these it guesses that a path with many checks seldom passes them all. It then scatters
//! the path's code, and does not inline its end.

/// Marks the branch that calls it as rare.
#[cold]
#[inline(always)]
pub const fn rarely() {}

/// Gives `None` from the enclosing function unless a condition holds, which it nearly always does.
/// The condition may be a `let` with a pattern.
#[macro_export]
macro_rules! require {
    (let $pattern:pat = $value:expr) => {
        let $pattern = $value else {
            $crate::rarely();
            return None;
        };
    };
    ($condition:expr) => {
        if !$condition {
            $crate::rarely();
            return None;
        }
    };
}
