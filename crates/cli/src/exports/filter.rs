//! The flags that choose a part of a trace.

use std::ops::RangeInclusive;
use std::str::FromStr;

use kernscope_export::Filter;
use regex::Regex;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Keep what ends after this time from the trace's start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    from: Option<u64>,
    /// Keep what starts before this time
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    to: Option<u64>,
    /// Keep the ranges whose name matches, what happens in them, and the work launched there
    #[arg(long, value_name = "REGEX")]
    marker: Option<Regex>,
    /// Keep one step, or several as in 3-5
    #[arg(long, value_name = "N", value_parser = span::<u64>)]
    step: Option<RangeInclusive<u64>>,
    /// Of the device work, keep the kernels whose name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// Keep these devices, as in 0,1
    #[arg(long, value_name = "N", value_delimiter = ',')]
    device: Vec<u32>,
    /// Keep these ranks, as in 0-3,8
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = span::<u32>)]
    rank: Vec<RangeInclusive<u32>>,
}

impl FilterArgs {
    pub fn into_filter(self) -> Filter {
        Filter {
            from_ns: self.from,
            to_ns: self.to,
            marker: self.marker,
            steps: self.step,
            kernel: self.kernel,
            devices: self.device,
            ranks: self.rank,
            ..Filter::default()
        }
    }
}

fn span<T: FromStr + PartialOrd>(text: &str) -> Result<RangeInclusive<T>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a number, or a rising range such as 3-5"),
    }
}

fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    let units = [
        ("ns", 1.0),
        ("us", 1e3),
        ("µs", 1e3),
        ("ms", 1e6),
        ("s", 1e9),
        ("m", 6e10),
        ("h", 3.6e12),
    ];
    let with_unit = units.iter().find_map(|(unit, ns)| Some((text.strip_suffix(unit)?, *ns)));
    let scaled = |(number, ns): (&str, f64)| Some(number.trim().parse::<f64>().ok()? * ns);
    let time_ns = with_unit.or((text == "0").then_some((text, 1.0))).and_then(scaled);
    let valid = time_ns.filter(|ns| ns.is_finite() && *ns >= 0.0);
    valid
        .map(|ns| ns.round() as u64)
        .ok_or("expected a time with a unit, such as 1.5s, 200ms or 40us")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_need_a_unit() {
        assert_eq!(
            ["0", "7ns", "1.5ms", "2m"].map(nanoseconds),
            [0, 7, 1_500_000, 120_000_000_000].map(Ok)
        );
        assert!(["5", "-1s", "nans", "infs", "s"].iter().all(|text| nanoseconds(text).is_err()));
    }
}
