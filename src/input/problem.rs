//! What is wrong with something that a person wrote. A problem always prints on one line of bounded
//! length.

use std::fmt::{self, Write};

/// More reasons than this bury the first, and the API server cuts long warnings.
const MAX_LISTED: usize = 10;

/// More problems than this bury the first, which usually causes the rest.
const MAX_SHOWN: usize = 20;

/// Enough of a person's text to recognise it by: every valid label value fits.
const MAX_QUOTED: usize = 80;

/// Above any message about the longest valid key, which has 317 characters.
const MAX_TEXT_LENGTH: usize = 1024;

/// One thing that is wrong, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The path of a field, or the key of a label or annotation.
    pub field: String,
    /// The value, the cause and the fix.
    pub message: String,
}

impl Problem {
    /// A problem with `field`. Control characters are escaped, and overlong text is cut.
    pub fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            field: one_line(&field.into(), MAX_TEXT_LENGTH),
            message: one_line(&message.into(), MAX_TEXT_LENGTH),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Every problem at once, in the order in which they were found, which depends only on the input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// Whether nothing is wrong.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The problems, in order.
    pub fn iter(&self) -> std::slice::Iter<'_, Problem> {
        self.0.iter()
    }

    /// The first of them, as many as a message shows.
    pub fn shown(&self) -> impl Iterator<Item = &Problem> {
        self.iter().take(MAX_SHOWN)
    }

    /// Adds a problem at the end.
    pub fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    /// `value` if nothing is wrong.
    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.is_empty() {
            Ok(value)
        } else {
            Err(self)
        }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.shown().enumerate() {
            write!(f, "{}{problem}", if index == 0 { "" } else { "; " })?;
        }
        match self.0.len().saturating_sub(MAX_SHOWN) {
            0 => Ok(()),
            hidden => write!(f, "; and {hidden} more"),
        }
    }
}

impl std::error::Error for Problems {}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl FromIterator<Problem> for Problems {
    fn from_iter<I: IntoIterator<Item = Problem>>(problems: I) -> Self {
        Self(problems.into_iter().collect())
    }
}

impl Extend<Problem> for Problems {
    fn extend<I: IntoIterator<Item = Problem>>(&mut self, problems: I) {
        self.0.extend(problems);
    }
}

impl IntoIterator for Problems {
    type Item = Problem;
    type IntoIter = std::vec::IntoIter<Problem>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Problems {
    type Item = &'a Problem;
    type IntoIter = std::slice::Iter<'a, Problem>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// A person's text for use in a message: in quotes, and cut if it is long.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", clipped(text))
}

/// A person's text, cut so that the cause that follows it in a message is not.
pub fn clipped(text: &str) -> String {
    one_line(text, MAX_QUOTED)
}

/// Whether a character acts on a terminal, or on the text around it, instead of showing: a control
/// character, a line separator, or one that has no width or sets the direction of writing. The
/// joiners that some scripts need may stay.
pub fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
        )
}

pub(crate) fn one_line(text: &str, most: usize) -> String {
    let mut line = String::with_capacity(text.len().min(most));
    let mut characters = text.chars();
    for character in characters.by_ref().take(most) {
        if is_invisible(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

/// Text as one word of a command. Valid names need no quotes, but a file can hold any name.
pub(crate) fn shell_word(text: &str) -> String {
    if text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c))
    {
        text.to_owned()
    } else {
        format!(
            "'{}'",
            text.replace(char::is_control, "?").replace('\'', r"'\''")
        )
    }
}

/// The first few of some reasons, on one line. `None` if there is none.
pub(crate) fn listed(reasons: impl IntoIterator<Item = impl fmt::Display>) -> Option<String> {
    let mut reasons = reasons.into_iter();
    let mut line = reasons.next()?.to_string();
    for reason in reasons.by_ref().take(MAX_LISTED - 1) {
        write!(line, "; {reason}").ok()?;
    }
    Some(match reasons.count() {
        0 => line,
        more => format!("{line}; and {more} more"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_is_one_bounded_line() {
        assert_eq!(
            Problem::new("a\nb", "c\r\u{1b}[0m").to_string(),
            r"a\nb: c\r\u{1b}[0m"
        );
        assert_eq!(
            quoted("né\u{202e}gpj\u{2066}"),
            r#""né\u{202e}gpj\u{2066}""#
        );
        assert_eq!(
            Problem::new("f", "é".repeat(5000)).message,
            "é".repeat(MAX_TEXT_LENGTH) + "…"
        );
        assert_eq!(quoted(&"x".repeat(81)), format!("\"{}…\"", "x".repeat(80)));
    }

    #[test]
    fn a_long_list_says_how_many_it_leaves_out() {
        let problems: Problems = (0..23)
            .map(|index| Problem::new("f", index.to_string()))
            .collect();
        let text = problems.to_string();
        assert!(text.starts_with("f: 0; f: 1; "), "{text}");
        assert!(text.ends_with("; f: 19; and 3 more"), "{text}");
    }
}
