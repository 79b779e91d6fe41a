//! Running out of memory, and Ctrl-C while tables load.

use crate::Folder;

/// A table `t` of the numbers below 1,000.
fn numbers() -> Folder {
    let folder = Folder::new();
    folder.write("t.csv", (0..1000).fold("n\n".to_owned(), |text, n| text + &format!("{n}\n")));
    folder
}

const LARGE: &str =
    "SELECT repeat('x', 500) || a.n || ' ' || b.n || ' ' || c.n AS s FROM t a, t b, t c";

#[test]
fn a_table_past_the_limit_names_the_option() {
    let run = |limit, sql: &str| {
        numbers().run(&["--table", "t=t.csv", "--table-memory-limit", limit, "-c", sql])
    };
    run("1kB", "").fails_with(&["\"t\" needs", "limit's 1000 bytes", "--table-memory-limit"]);
    let create = format!("CREATE TABLE u AS {LARGE}");
    run("10MB", &create).fails_with(&["\"u\" needs", "LINE 1", "--table-memory-limit"]);
    assert!(run("10MB", "SELECT sum(n) FROM t").ok().contains("499500"));
}

#[cfg(target_os = "linux")]
#[test]
fn under_ulimit_what_does_not_fit_gets_a_message() {
    let folder = numbers();
    for limit in ["-v 400000", "-d 300000"] {
        let run = |sql: &str| {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh"]);
            shell.args([env!("CARGO_BIN_EXE_sigla"), "--table", "t=t.csv", "-c", sql]);
            shell.args(["--spill-limit", "100MB"]);
            crate::Run(shell.current_dir(folder.0.path()).output().unwrap())
        };
        assert!(run("SELECT sum(n) FROM t").ok().contains("499500"));
        run(&format!("CREATE TABLE u AS {LARGE}")).fails_with(&["out of memory for tables"]);
        run(&format!("SELECT count(*) FROM (SELECT DISTINCT s FROM ({LARGE}))"))
            .fails_with(&["of the spill limit's"]);
    }
}

/// The file is a pipe that never ends. Ctrl-C starts out ignored, as it does in a container.
#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_ends_a_load() {
    use rustix::fs::{CWD, Mode, mkfifoat};

    let folder = Folder::new();
    let path = folder.0.path().join("t.csv");
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "trap '' INT && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_sigla")]);
    let mut child =
        shell.args(["--table", &format!("t={}", path.display()), "-c", ""]).spawn().unwrap();
    let _opened_by_both = std::fs::File::options().write(true).open(&path).unwrap();
    let kill = format!("kill -INT {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

/// The one value is far longer than a pipe holds, so its write cannot end.
#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_write_that_nobody_reads() {
    let (folder, sql) = (Folder::new(), "SELECT repeat('x', 5000000) AS x");
    let mut child = folder.command(&["--format", "csv", "-c", sql]).spawn().unwrap();
    std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 100]).unwrap();
    let kill = format!("kill -INT {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert!(matches!(child.wait().unwrap().code(), Some(1 | 130)));
}
