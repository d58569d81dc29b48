//! The result of a check, for a person, a program or GitHub Actions. What came from a file stays
//! text in each.

use std::fmt;

use crate::{
    analysis::{
        check::{CheckFinding, CheckResult, Severity, export::to_json},
        text::escape_invisible,
    },
    cli::{
        error::CommandError,
        output::{self, BAD, BOLD, GOOD, WARN},
    },
};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    /// One line for each finding
    Text,
    /// The findings, and the figures of each pool, tenant and environment
    Json,
    /// The same as json
    Yaml,
    /// Workflow commands, which GitHub shows on the lines of a pull request
    Github,
}

pub(super) fn print_result(
    result: &CheckResult,
    passed: bool,
    format: Format,
) -> Result<(), CommandError> {
    let lines = |line: fn(&CheckFinding) -> String| {
        output::print(fmt::from_fn(|f| {
            result
                .findings
                .iter()
                .try_for_each(|finding| writeln!(f, "{}", line(finding)))?;
            writeln!(f, "{}", format_summary(result, passed))
        }))
    };
    for note in &result.notes {
        output::note(format_args!("note: {note}"));
    }
    match format {
        Format::Text => lines(format_text),
        Format::Github => lines(format_github),
        Format::Json => output::print_json(&to_json(result, passed)),
        Format::Yaml => output::print_yaml(&to_json(result, passed)),
    }
}

fn format_text(finding: &CheckFinding) -> String {
    let (style, word) = match finding.severity {
        Severity::Error => (BAD, "error"),
        Severity::Warning => (WARN, "warning"),
    };
    format!(
        "{BOLD}{}:{BOLD:#} {style}{word}:{style:#} {}",
        escape_invisible(&finding.at),
        format_message(finding)
    )
}

fn format_message(
    CheckFinding {
        object, message, ..
    }: &CheckFinding,
) -> String {
    object.as_ref().map_or_else(
        || escape_invisible(message),
        |object| escape_invisible(format_args!("{object}: {message}")),
    )
}

fn format_github(finding: &CheckFinding) -> String {
    // The runner also treats line breaks specially, and `plain` has spelled those out.
    let data = |text: String| text.replace('%', "%25");
    let command = if finding.severity == Severity::Error {
        "error"
    } else {
        "warning"
    };
    if matches!(&*finding.at.file, "<stdin>" | "<flags>") {
        return format!(
            "::{command}::{}: {}",
            finding.at,
            data(format_message(finding))
        );
    }
    let file = data(escape_invisible(finding.at.file.trim_start_matches("./")))
        .replace(':', "%3A")
        .replace(',', "%2C");
    let line = finding
        .at
        .line
        .map(|line| format!(",line={line}"))
        .unwrap_or_default();
    format!(
        "::{command} file={file}{line}::{}",
        data(format_message(finding))
    )
}

fn format_summary(result: &CheckResult, passed: bool) -> String {
    let some =
        |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let loans = match result.loans.len() {
        0 => String::new(),
        count => format!(", {}", some(count, "loan")),
    };
    let (style, word) = if passed {
        (GOOD, "Passed")
    } else {
        (BAD, "Failed")
    };
    format!(
        "{style}{word}{style:#} with {} and {}: {}, {}, {}{loans} and {} in environments.",
        some(result.count_findings(Severity::Error), "error"),
        some(result.count_findings(Severity::Warning), "warning"),
        some(result.pools.len(), "pool"),
        some(result.tenants.len(), "tenant"),
        some(result.environments.len(), "environment"),
        some(result.contents, "object"),
    )
}
