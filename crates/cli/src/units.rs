//! Numbers and users' text, as a terminal shows them.

use std::borrow::Cow;

/// `1234567` as `1,234,567`.
pub fn count(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// A count with its noun, as in `1 kernel` and `2 kernels`.
pub fn counted(value: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(value), if value == 1 { one } else { many })
}

/// Nanoseconds in the unit that suits them, to three digits.
pub fn duration(ns: u64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// Bytes in the unit that suits them, to three digits.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= step - 0.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals =
        if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

/// Escapes control characters but for newlines, so that a name cannot drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| !c.is_control() || c == '\n';
    if text.chars().all(is_plain) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_plain(c) { c.to_string() } else { c.escape_default().to_string() })
        .collect()
}

/// Quotes a word for a shell, where it needs it.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,+@%".contains(c))
    {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [999, 1000, 99_960, 999_700, 1_234_000_000_000].map(duration),
            ["999 ns", "1.00 µs", "100 µs", "1.00 ms", "1234 s"]
        );
        assert_eq!((bytes(1536), count(1_002_003)), ("1.50 KiB".into(), "1,002,003".into()));
    }

    #[test]
    fn text_stays_text() {
        assert_eq!(printable("a\x1b[2Jb"), r"a\u{1b}[2Jb");
        assert_eq!(shell_word("it's $x"), r"'it'\''s $x'");
    }
}
