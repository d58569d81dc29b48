//! What commands write: results to stdout, messages and progress to stderr.
//!
//! Styles may be written anywhere: they are stripped unless the stream is a terminal, and
//! `NO_COLOR` is obeyed. Text from a cluster or a file goes through [`plain`], so that it cannot
//! drive the terminal.

use std::{
    fmt::{self, Display, Write as _},
    io::{ErrorKind, Write},
    sync::LazyLock,
};

use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::error::CommandError;
use crate::{
    analysis::{progress::Progress, text::escape_invisible},
    input::is_invisible,
};

/// For errors, and what is overdrawn or has failed.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
/// For warnings, and what is waiting.
pub const WARN: Style = AnsiColor::Yellow.on_default();
/// For what is in order.
pub const GOOD: Style = AnsiColor::Green.on_default();
/// For headings.
pub const BOLD: Style = Style::new().bold();

/// The values of `-o`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[expect(
    missing_docs,
    reason = "clap would print them, and the names say it all"
)]
pub enum Format {
    Json,
    Yaml,
    Name,
}

/// Whatever bar is on the screen, so that a line of output can move it aside.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Writes a result to stdout as it is, with no newline added. A reader that left early, as `head`
/// does, is no failure.
pub fn print(result: impl Display) -> Result<(), CommandError> {
    match BARS.suspend(|| anstream::stdout().write_all(result.to_string().as_bytes())) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(CommandError::new(format!(
            "cannot write the output: {error}"
        ))),
        _ => Ok(()),
    }
}

/// Writes a result as indented JSON.
pub fn print_json(result: &impl Serialize) -> Result<(), CommandError> {
    print(with_escapes(&serde_json::to_string_pretty(result).map_err(CommandError::new)?) + "\n")
}

/// Writes a result as YAML.
pub fn print_yaml(result: &impl Serialize) -> Result<(), CommandError> {
    let yaml = serde_saphyr::to_string(result).map_err(CommandError::new)?;
    if !yaml.contains(is_hidden) {
        return print(yaml);
    }
    // Only a string in double quotes can hold an escape.
    let value = serde_json::to_value(result).map_err(CommandError::new)?;
    if has_hidden_key(&value) {
        // The serializer cannot be told to quote a key, and JSON is YAML too.
        return print_json(&value);
    }
    print(with_escapes(
        &serde_saphyr::to_string(&Portable(&value)).map_err(CommandError::new)?,
    ))
}

fn has_hidden_key(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| key.contains(is_hidden) || has_hidden_key(value)),
        Value::Array(elements) => elements.iter().any(has_hidden_key),
        _ => false,
    }
}

/// Whether a character of a whole document must be spelled out.
fn is_hidden(character: char) -> bool {
    character != '\n' && is_invisible(character)
}

/// JSON and YAML allow characters in a string that a terminal obeys. Both read these escapes back
/// as the same text.
fn with_escapes(document: &str) -> String {
    let escaped = fmt::from_fn(|f| {
        document.chars().try_for_each(|character| {
            if is_hidden(character) {
                write!(f, "\\u{:04x}", u32::from(character))
            } else {
                f.write_char(character)
            }
        })
    });
    escaped.to_string()
}

/// Writes one of several Kubernetes objects as kubectl would, if `format` is one for whole objects.
pub fn print_object(
    format: Option<Format>,
    object: &Value,
    is_first: bool,
) -> Result<(), CommandError> {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    match format {
        Some(Format::Json) => print_json(&object),
        Some(Format::Yaml) => {
            print(if is_first { "" } else { "---\n" }).and_then(|()| print_yaml(&Portable(&object)))
        }
        Some(Format::Name) | None => Ok(()),
    }
}

/// A value whose strings every YAML parser reads back the same. Kubectl's refuses a block scalar
/// that starts with a tab, and takes Unicode's line separators for line breaks.
struct Portable<'a>(&'a Value);

impl Serialize for Portable<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let is_unusual =
            |it: char| (is_invisible(it) || it.is_whitespace()) && !matches!(it, ' ' | '\n');
        match self.0 {
            Value::String(text) if text.starts_with([' ', '\n']) || text.contains(is_unusual) => {
                serde_saphyr::DoubleQuoted(text).serialize(to)
            }
            Value::Array(elements) => to.collect_seq(elements.iter().map(Portable)),
            Value::Object(fields) => {
                to.collect_map(fields.iter().map(|(key, value)| (key, Portable(value))))
            }
            other => other.serialize(to),
        }
    }
}

/// Writes a line to stderr.
pub fn note(message: impl Display) {
    message_line(Style::new(), "", message);
}

/// Writes a line to stderr, marked as a warning.
pub fn warn(message: impl Display) {
    message_line(WARN, "warning: ", message);
}

/// Writes a line to stderr, marked as an error.
pub fn error(message: impl Display) {
    message_line(BAD, "error: ", message);
}

fn message_line(style: Style, mark: &str, message: impl Display) {
    // With stderr gone there is nowhere left to complain.
    let _ = BARS.suspend(|| {
        writeln!(
            anstream::stderr(),
            "{style}{mark}{style:#}{}",
            escape_invisible(message)
        )
    });
}

/// A bar for `steps` steps, which shows only on a terminal and goes when it is dropped.
pub fn start_progress(label: &'static str, steps: usize) -> Progress {
    let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(steps as u64)
        .with_style(style)
        .with_message(label);
    let bar = BARS.add(bar.with_finish(ProgressFinish::AndClear));
    Progress::new(move || bar.inc(1))
}

/// Writes each of `warnings` about the object `name` to stderr.
pub fn print_warnings(name: &str, warnings: &[String]) {
    for warning in warnings {
        warn(format_args!("{name}: {warning}"));
    }
}
