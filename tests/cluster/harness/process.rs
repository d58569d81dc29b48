//! Child processes and folders that never outlive the tests, even if those are killed or hold them
//! in a static.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use super::wait_until;

/// A command for one of the programs that `tests/tools` provides. It cannot see the user's
/// kubeconfig.
pub fn tool(name: &str) -> Command {
    let folder = env::var_os("ALLOT_TEST_BIN").expect(
        "this needs a real API server: use tests/run, or set ALLOT_TEST_BIN to what \
                 tests/tools prints",
    );
    let mut command = Command::new(Path::new(&folder).join(name));
    command.env("KUBECONFIG", "/dev/null");
    command
}

/// A loopback port that nothing listens on. It lies below the ephemeral range, so no connection
/// takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u16(..).into()));
    loop {
        let port = u16::try_from(11_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 21_000).unwrap();
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            return port;
        }
    }
}

/// A shell that runs a command if this process ends first: it waits on a pipe that only we hold
/// open.
struct LastWill(Child);

impl LastWill {
    fn new(command: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!(r#"read -r _ || {{ {command} "$0"; }}"#))
            .arg(argument);
        // In a group of its own, Ctrl-C does not reach it.
        shell
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self(shell.spawn().unwrap())
    }
}

impl Drop for LastWill {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().unwrap().write_all(b"revoked\n");
        let _ = self.0.wait();
    }
}

/// A temporary folder.
pub struct TempDirectory {
    folder: tempfile::TempDir,
    _will: LastWill,
}

impl TempDirectory {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("allot-test-")
            .tempdir()
            .unwrap();
        // The pause lets the processes that write here be killed first.
        Self {
            _will: LastWill::new("sleep 1; rm -rf", folder.path()),
            folder,
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// A server in the background, killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
    _will: LastWill,
}

impl Process {
    /// Starts `command`, appending all that it prints to `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self {
            _will: LastWill::new("kill -KILL", child.id().to_string()),
            child,
            log,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    /// Sends a signal, such as `TERM`, `STOP` or `CONT`.
    pub fn signal(&self, name: &str) {
        run(
            Command::new("sh")
                .arg("-c")
                .arg(format!("kill -{name} {}", self.id())),
            "",
        )
        .ok();
    }

    /// Waits until it ends.
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process ends", || self.child.try_wait().unwrap())
    }

    /// Waits until `ready` holds, and fails at once, with the log, if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, mut ready: impl FnMut() -> bool) {
        wait_until(
            &format!("the process that logs to {} is ready", self.log.display()),
            || {
                if let Some(status) = self.child.try_wait().unwrap() {
                    panic!("the process ended with {status}:\n{}", self.log());
                }
                ready()
            },
        );
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a command did.
#[derive(Debug)]
#[must_use = "assert the outcome"]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(
            self.code == 0,
            "exit code {}\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }

    /// Asserts failure, with `words` on standard error.
    #[track_caller]
    pub fn fails(self, words: &str) {
        assert!(
            self.code != 0 && self.stderr.contains(words),
            "expected a failure with {words:?}, got {self:#?}"
        );
    }
}

/// Runs `command` to its end, with `input` on standard input.
pub fn run(command: &mut Command, input: &str) -> Output {
    let child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output {
        code: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}
