//! Numbers and users' text, as a terminal shows them.

use std::borrow::Cow;

pub use kernscope_trace::units::*;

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
    fn text_stays_text() {
        assert_eq!(printable("a\x1b[2Jb"), r"a\u{1b}[2Jb");
        assert_eq!(shell_word("it's $x"), r"'it'\''s $x'");
    }
}
