//! Runs the `sigla` binary as a user would.

mod binary_files;
mod copy;
mod csv_files;
mod folders;
mod memory;
mod output;
#[cfg(unix)]
mod replacing;
mod scripts;
mod tpch;
mod types;

use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

/// A folder for one test's files, in which the command runs.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sigla"));
        command.current_dir(self.0.path()).args(arguments).env_remove("RUST_BACKTRACE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &[&str]) -> Run {
        self.run_with_input(arguments, "")
    }

    fn run_with_input(&self, arguments: &[&str], input: &str) -> Run {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Run(child.wait_with_output().unwrap())
    }

    /// Runs `sql` with the file as table `t`, and CSV as the output.
    fn query(&self, path: &str, sql: &str) -> Run {
        self.run(&["--table", &format!("t={path}"), "--format", "csv", "-c", sql])
    }
}

fn sigla(arguments: &[&str]) -> Run {
    Folder::new().run(arguments)
}

struct Run(Output);

impl Run {
    fn stdout(&self) -> String {
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    fn stderr(&self) -> String {
        String::from_utf8(self.0.stderr.clone()).unwrap()
    }

    /// The output of a run that must have succeeded.
    #[track_caller]
    fn ok(&self) -> String {
        assert!(self.0.status.success(), "{}", self.stderr());
        self.stdout()
    }

    #[track_caller]
    fn fails_with(&self, phrases: &[&str]) {
        let message = self.stderr();
        assert_eq!(self.0.status.code(), Some(1), "{}{message}", self.stdout());
        for phrase in phrases {
            assert!(message.contains(phrase), "no {phrase:?} in: {message}");
        }
    }
}
