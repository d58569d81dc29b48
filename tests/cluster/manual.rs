//! The commands in the README, the tutorial and the manual's tasks do what those pages show.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use crate::harness::{Cluster, Output, Process, free_port, repository, run, tool, wait_until};

/// Each `$ command` in the page's `console` blocks, with its here-document, and the output that
/// follows it.
fn session(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let blocks = text
        .split("```console")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0);
    let step = |step: &str| {
        let end = if step.contains("<<EOF") {
            step.find("\nEOF").unwrap() + 4
        } else {
            step.find('\n').unwrap()
        };
        (step[..end].to_owned(), step[end..].to_owned())
    };
    blocks
        .flat_map(|block| block.split("\n$ ").skip(1))
        .map(|text| step(&format!("{text}\n")))
        .collect()
}

/// Whether `output` is as shown, where `...` stands for anything and any white space for any other.
fn is_as_shown(output: &str, shown: &str) -> bool {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let (output, shown) = (words(output), words(shown));
    let mut parts = shown.split("...").map(str::trim);
    let rest = output.strip_prefix(parts.next().unwrap());
    let rest =
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| rest.is_empty() || shown.ends_with("..."))
}

/// Runs a command as the admin would, with kubectl and allot. All that it prints goes to stdout.
pub fn shell(cluster: &Cluster, command: &str, folder: &Path) -> Output {
    let kubectl = tool("kubectl");
    let [kubectl, allot] =
        [kubectl.get_program(), env!("CARGO_BIN_EXE_allot").as_ref()].map(Path::new);
    let path = format!(
        "{}:{}:/usr/bin:/bin",
        kubectl.parent().unwrap().display(),
        allot.parent().unwrap().display()
    );
    let mut shell = Command::new("bash");
    shell
        .args(["-o", "pipefail", "-c", &format!("exec 2>&1\n{command}")])
        .current_dir(folder);
    shell
        .env("PATH", &path)
        .env("HOME", cluster.folder())
        .env("KUBECONFIG", cluster.admin().kubeconfig());
    run(&mut shell, "")
}

fn follow(cluster: &Cluster, page: &str, folder: &Path) {
    let steps = session(page);
    assert!(steps.len() > 5, "{page} has lost its commands");
    for (command, shown) in steps {
        let attempt = || {
            let output = shell(cluster, &command, folder).stdout;
            if is_as_shown(&output, &shown) {
                Ok(())
            } else {
                Err(output)
            }
        };
        // A person takes a moment between commands, in which statuses and rights catch up.
        if command.starts_with("kubectl get") || command.contains(" --as ") {
            wait_until(&command, attempt);
        } else if let Err(output) = attempt() {
            panic!("{page}: `{command}` printed\n{output}\nand not{shown}");
        }
    }
}

#[test]
fn the_readme_and_the_tutorial_run_as_written() {
    let cluster = Cluster::private(1);
    let node = "{apiVersion: v1, kind: Node, metadata: {name: big}, status: {allocatable: {cpu: \
             64, memory: 256Gi}}}";
    cluster.admin().create(node).ok();
    wait_until("the pool has the node", || {
        cluster.admin().get("capacitypools/default").object["status"]["nodes"]["counted"] == 1
    });
    follow(&cluster, "README.md", cluster.folder());
    follow(&cluster, "docs/tutorial.md", &repository(""));
    follow(&cluster, "docs/loans.md", cluster.folder());
}

#[test]
fn the_page_on_onboarding_runs_as_written() {
    let cluster = crate::owners::cluster();
    follow(&cluster, "docs/onboard.md", cluster.folder());
}

#[test]
fn the_readmes_first_command_prints_curl_lines_that_show_a_grant_and_a_refusal() {
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let line = readme
        .lines()
        .find_map(|line| line.trim().strip_prefix("cargo run -- "))
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_allot"));
    command
        .args(line.split('#').next().unwrap().split_whitespace())
        .current_dir(repository(""))
        .stdin(Stdio::null());
    for flag in ["--listen", "--ops-listen"] {
        command.arg(flag).arg(format!("127.0.0.1:{}", free_port()));
    }
    // The folder's name must come through the printed line whole.
    command
        .arg("--cert-dir")
        .arg(folder.path().join("it's here"));
    let server = Process::spawn(&mut command, folder.path().join("log"));

    let lines = wait_until("it has printed two commands", || {
        let lines: Vec<_> = server
            .log()
            .lines()
            .filter(|line| line.starts_with("curl "))
            .map(str::to_owned)
            .collect();
        <[String; 2]>::try_from(lines)
    });
    let [grant, refusal] = lines.map(|line| run(Command::new("sh").arg("-c").arg(line), "").ok());
    assert!(grant.contains(r#""limits.cpu": "2""#), "{grant}");
    assert!(
        refusal.contains("limits.cpu needs 33 more, 11 left of 32"),
        "{refusal}"
    );
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let pages = fs::read_dir(repository("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let others = [
        "README.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        "certs/README.md",
    ];
    let pages = pages.chain(others.map(repository));
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.starts_with("https://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_anchor = || anchors(&fs::read_to_string(&file).unwrap()).any(|it| it == anchor);
            assert!(
                file.exists() && (anchor.is_empty() || has_anchor()),
                "{} links to {target}",
                page.display()
            );
        }
    }
}

/// The anchor of each heading, as GitHub makes it.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    headings.map(|line| {
        let words = line
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    })
}
