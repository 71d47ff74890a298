//! The description of one counter.

/// A counter that a device offers, or a metric derived from such counters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info {
    /// The name by which it is asked for.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// The unit of its values, such as `byte`, `cycle` or `%`. It may be empty.
    pub unit: String,
    /// The block of hardware that it belongs to. It may be empty.
    pub block: String,
    /// The axes along which it has instances, outermost first. A whole-device value has none.
    pub dimensions: Vec<Dimension>,
    /// The formula of a derived metric; empty for a counter of the vendor's.
    pub expression: String,
}

/// One axis of a counter's instances, such as the shader engines of a chip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// Its name.
    pub name: String,
    /// Its length.
    pub size: u32,
}

impl Info {
    /// How many values one dispatch yields. They are numbered in row-major order.
    pub fn instances(&self) -> u32 {
        self.dimensions.iter().fold(1, |count, axis| count.saturating_mul(axis.size))
    }
}
