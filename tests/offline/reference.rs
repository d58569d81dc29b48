//! `docs/cli.md` is the binary's own help, so the two cannot disagree.

use std::{env, fmt::Write, fs};

use crate::support::{ALLOT, Outcome, TempDirectory};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md");

const INTRODUCTION: &str = "\
# Command line

<!-- Generated from the help. To refresh it: UPDATE=1 cargo test --test offline reference -->

`allot` reads the kubeconfig that kubectl reads, with [a few differences](limits.md#kubeconfigs), and every write goes
through admission as you. Results go to stdout and messages to stderr. Colour and progress bars appear only on a
terminal, and `NO_COLOR` turns colour off.

To run it as `kubectl allot`, link it under the plugin's name:

    ln -s allot \"$(dirname \"$(command -v allot)\")/kubectl-allot\"
";

fn help(command: &str) -> String {
    let folder = TempDirectory::new();
    let help = Outcome::of(
        folder
            .command(ALLOT, &format!("{command} --help"))
            .env("COLUMNS", "120"),
    )
    .succeeds();
    help.lines()
        .fold(String::new(), |text, line| text + line.trim_end() + "\n")
}

/// Takes the section with this heading out of `help`.
fn cut(help: &mut String, heading: &str) -> Option<String> {
    let start = help.find(&format!("\n{heading}:\n"))?;
    let body = help[start..]
        .split_inclusive('\n')
        .skip(2)
        .take_while(|line| line.starts_with([' ', '\n']));
    let length = heading.len() + 2 + body.map(str::len).sum::<usize>();
    Some(help.drain(start..start + length).collect())
}

fn reference() -> String {
    let top = help("");
    let listed = cut(&mut top.clone(), "Commands").unwrap();
    let commands = listed
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let mut page = format!("{INTRODUCTION}\n```text\n{top}```\n");
    let mut connection = None;
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        let mut help = help(command);
        let shared = cut(&mut help, "Connection");
        let see = if shared.is_some() {
            "\nIt also takes the [connection flags](#connection-flags).\n"
        } else {
            ""
        };
        write!(
            page,
            "\n## allot {command}\n\n```text\n{}\n```\n{see}",
            help.trim_end()
        )
        .unwrap();
        connection = shared.or(connection);
    }
    let flags = connection.unwrap().replace("\nConnection:\n", "");
    page + &format!(
        "\n## Connection flags\n\nThey may stand before or after the \
         command.\n\n```text\n{}\n```\n",
        flags.trim_end()
    )
}

#[test]
fn the_reference_is_current() {
    let reference = reference();
    if env::var_os("UPDATE").is_some() {
        fs::write(PAGE, &reference).unwrap();
    }
    let current = fs::read_to_string(PAGE).unwrap() == reference;
    assert!(
        current,
        "docs/cli.md is stale: run `UPDATE=1 cargo test --test offline reference`"
    );
}
