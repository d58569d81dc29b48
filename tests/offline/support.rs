//! Runs `allot` in a folder of its own, where it cannot find the user's kubeconfig.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub const ALLOT: &str = env!("CARGO_BIN_EXE_allot");

/// A temporary folder that is the working directory and the home of the commands run in it.
pub struct TempDirectory(tempfile::TempDir);

/// What a finished command left.
#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl TempDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// `program` with an empty environment. `args` are split at spaces.
    pub fn command(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .args(args.split_whitespace())
            .current_dir(self.path())
            .stdin(Stdio::null());
        command.env_clear().env("HOME", self.path());
        command
    }

    pub fn allot(&self, args: &str) -> Outcome {
        Outcome::of(&mut self.command(ALLOT, args))
    }

    pub fn allot_with_stdin(&self, args: &str, stdin: &str) -> Outcome {
        Outcome::of(
            self.command(ALLOT, args)
                .stdin(fs::File::open(self.write(".stdin", stdin)).unwrap()),
        )
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Asserts success, and returns stdout.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.stdout
    }

    /// Asserts the exit code, and that stderr holds `message`.
    #[track_caller]
    pub fn fails(&self, code: i32, message: &str) {
        assert!(
            self.code == code && self.stderr.contains(message),
            "wanted {code} and {message:?}: {self:#?}"
        );
    }
}
