//! `allot report`: the overview as one HTML page that needs no network and runs no script.

mod page;

use std::{
    fs,
    path::{Path, PathBuf},
};

use askama::Template;

use super::{connection::ConnectionArgs, error::CommandError, output};
use crate::{
    analysis::{
        check::CheckResult,
        overview::{self, Overview},
        text::escape_invisible,
    },
    manifest,
};

/// Write an HTML page of capacity, budgets, grants and usage
#[derive(clap::Args)]
#[command(after_help = "Examples:
  allot report --output quota.html
  allot report -f clusters/production --output planned.html")]
pub struct Args {
    /// Report only this tenant and those below it, which needs no more than the right to get it
    #[arg(conflicts_with = "filename")]
    tenant: Option<String>,
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Report on a file, a folder, or - for standard input, instead of a cluster
    #[arg(short, long, value_name = "PATH", num_args = 1..)]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    let (source, overview) = if args.filename.is_empty() {
        args.connection.run(async |client| {
            let overview = overview::fetch_overview(client, args.tenant.as_deref()).await?;
            Ok((client.server().to_owned(), overview))
        })?
    } else {
        let paths: Vec<_> = args
            .filename
            .iter()
            .map(|path| path.to_string_lossy())
            .collect();
        (paths.join(", "), read_files(&args.filename)?)
    };
    let page = page::ReportPage::new(&overview, source, jiff::Timestamp::now())
        .render()
        .map_err(CommandError::new)?;
    // The template escapes markup, but not a character that turns the text around it.
    let page: String = page
        .split_terminator('\n')
        .map(|line| escape_invisible(line) + "\n")
        .collect();
    if args.output == Path::new("-") {
        return output::print(page);
    }
    let file = args.output.display();
    fs::write(&args.output, page)
        .map_err(|error| CommandError::new(format!("cannot write {file}: {error}")))?;
    output::note(format_args!("wrote {file}"));
    Ok(())
}

/// A file that cannot be read is an error, since the sums would be wrong without it.
fn read_files(paths: &[PathBuf]) -> Result<Overview, CommandError> {
    let manifests = manifest::read(paths);
    if !manifests.errors.is_empty() {
        manifests.errors.iter().for_each(output::error);
        return Err(CommandError::Reported);
    }
    let result = CheckResult::from_objects(&manifests.objects);
    if !result.findings.is_empty() {
        output::warn(
            "`allot check` has findings for these files, and the page may not show them all",
        );
    }
    Ok(overview::summarize_manifests(&manifests.objects, &result)?)
}
