//! AMD's devices and runtimes.

use super::probe::Probe;

pub fn probe() -> Probe {
    Probe::default()
}
