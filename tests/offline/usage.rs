//! What all commands share: help, exit codes, completions and the kubectl plugin's name.

use crate::support::{ALLOT, Outcome, TempDirectory};

#[test]
fn wrong_usage_exits_with_2_and_names_the_nearest_command() {
    let outcome = TempDirectory::new().allot("completion bash");
    outcome.fails(2, "'completions'");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn completions_are_printed_for_each_shell() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = TempDirectory::new()
            .allot(&format!("completions {shell}"))
            .succeeds();
        assert!(
            script.contains("allot") && script.contains("completions"),
            "{script}"
        );
    }
}

#[test]
fn a_reader_that_left_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = TempDirectory::new();
    let outcome = Outcome::of(folder.command(ALLOT, "completions bash").stdout(writer));
    assert_eq!((outcome.code, &*outcome.stderr), (0, ""));
}

#[cfg(unix)]
#[test]
fn a_link_makes_it_a_kubectl_plugin() {
    let folder = TempDirectory::new();
    let link = folder.path().join("kubectl-allot");
    std::os::unix::fs::symlink(ALLOT, &link).unwrap();
    let help = Outcome::of(&mut folder.command(link, "completions --help")).succeeds();
    assert!(
        help.contains("Usage: kubectl allot completions <SHELL>"),
        "{help}"
    );
}

#[test]
fn colour_is_left_out_of_a_pipe_unless_it_is_forced() {
    let folder = TempDirectory::new();
    let run = |args, variables: &[&str]| {
        Outcome::of(
            folder
                .command(ALLOT, args)
                .env("TERM", "xterm")
                .envs(variables.iter().map(|name| (name, "1"))),
        )
    };
    for (variables, coloured) in [
        (&[][..], false),
        (&["CLICOLOR_FORCE"], true),
        (&["CLICOLOR_FORCE", "NO_COLOR"], false),
    ] {
        for text in [
            run("check -f gone", variables).stdout,
            run("set --local -f gone pods=1", variables).stderr,
        ] {
            assert!(text.contains("error:"), "{text:?}");
            assert_eq!(
                (text.contains("\u{1b}[31m"), text.contains('\u{1b}')),
                (coloured, coloured),
                "{text:?}"
            );
        }
    }
}
