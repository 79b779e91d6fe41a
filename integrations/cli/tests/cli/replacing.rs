//! What `COPY` keeps of a file that it replaces.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::{Folder, Run};

const NEW: &str = "n\n1\n";
const NOBODY: u32 = 65_534;

fn copy_to(name: &str) -> String {
    format!("COPY (SELECT 1 AS n) TO '{name}'")
}

fn old_file(folder: &Folder, mode: u32) -> PathBuf {
    let path = folder.write("old.csv", "old").0.path().join("old.csv");
    fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    path
}

#[test]
fn a_file_keeps_its_links_and_its_permissions() {
    let folder = Folder::new();
    let old = old_file(&folder, 0o640);
    symlink(&old, folder.0.path().join("link.csv")).unwrap();
    folder.run(&["-c", &copy_to("link.csv")]).ok();
    assert_eq!(fs::read_to_string(&old).unwrap(), NEW);
    assert_eq!(fs::metadata(&old).unwrap().mode() & 0o777, 0o640);

    fs::set_permissions(&old, Permissions::from_mode(0o440)).unwrap();
    folder.run(&["-c", &copy_to("old.csv")]).fails_with(&["read-only"]);
}

#[test]
fn a_name_may_be_as_long_as_the_file_system_allows() {
    let folder = Folder::new();
    let name = |bytes: usize| format!("{}.csv", "n".repeat(bytes - 4));
    for name in [247, 248, 255].map(name) {
        let path = folder.0.path().join(&name);
        folder.run(&["-c", &format!("COPY (SELECT 2 AS old) TO '{name}'")]).ok();
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        folder.run(&["-c", &copy_to(&name)]).ok();
        assert_eq!(fs::read_to_string(&path).unwrap(), NEW);
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o640);
    }
    folder.run(&["-c", &copy_to(&name(256))]).fails_with(&["too long"]);
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 3);
}

#[test]
fn a_dangling_link_gets_its_target() {
    let folder = Folder::new();
    let path = |name| folder.0.path().join(name);
    fs::create_dir(path("inner")).unwrap();
    symlink("inner/second", path("first.csv")).unwrap();
    symlink("../new", path("inner/second")).unwrap();
    symlink("circle.csv", path("circle.csv")).unwrap();
    folder.run(&["-c", &copy_to("first.csv")]).ok();
    folder.run(&["-c", &copy_to("circle.csv")]).fails_with(&["cannot write circle.csv"]);
    assert_eq!(fs::read_to_string(path("new")).unwrap(), NEW);
    assert!(["first.csv", "inner/second", "circle.csv"].iter().all(|link| path(link).is_symlink()));
}

/// Only root can make another user's file, so for other users this checks nothing.
#[test]
fn no_file_changes_its_owner() {
    let folder = Folder::new();
    let old = old_file(&folder, 0o644);
    if fs::metadata(&old).unwrap().uid() != 0 {
        return eprintln!("skipped: not root");
    }
    // The build's own folder may be closed to other users.
    let binary = folder.0.path().join("sigla");
    assert!(
        Command::new("cp")
            .arg(env!("CARGO_BIN_EXE_sigla"))
            .arg(&binary)
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(folder.0.path(), Permissions::from_mode(0o777)).unwrap();
    let as_nobody = || {
        let mut command = Command::new(&binary);
        command.current_dir(folder.0.path()).uid(NOBODY).gid(NOBODY);
        Run(command.args(["-c", &copy_to("old.csv")]).output().unwrap())
    };
    as_nobody().fails_with(&["Permission denied"]);
    old_file(&folder, 0o666);
    as_nobody().fails_with(&["same owner"]);
    assert_eq!(fs::read_to_string(&old).unwrap(), "old");

    chown(&old, Some(NOBODY), Some(NOBODY)).unwrap();
    as_nobody().ok();
    folder.run(&["-c", &copy_to("old.csv")]).ok();
    let new = fs::metadata(&old).unwrap();
    assert_eq!((new.uid(), new.gid(), new.len()), (NOBODY, NOBODY, NEW.len() as u64));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_keeps_its_access_list_and_gains_none() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    const ACCESS: &str = "system.posix_acl_access";
    // The owner and one other user may read and write; the group and the rest may not.
    let entries =
        [(1, 6, u32::MAX), (2, 6, NOBODY), (4, 0, u32::MAX), (16, 6, u32::MAX), (32, 0, u32::MAX)];
    let entry = |(tag, rights, id): (u8, u8, u32)| [[tag, 0, rights, 0], id.to_le_bytes()].concat();
    let list = [vec![2, 0, 0, 0], entries.map(entry).concat()].concat();

    let folder = Folder::new();
    let old = old_file(&folder, 0o640);
    let list_after_copy = || {
        folder.run(&["-c", &copy_to("old.csv")]).ok();
        let mut found = [0; 100];
        getxattr(&old, ACCESS, &mut found).ok().map(|length| found[..length].to_vec())
    };
    let set = |path, name| setxattr(path, name, &list, XattrFlags::empty());
    if set(folder.0.path(), "system.posix_acl_default").is_err() {
        return eprintln!("skipped: this file system has no access lists");
    }
    assert_eq!(list_after_copy(), None);
    set(&old, ACCESS).unwrap();
    assert_eq!(list_after_copy().as_ref(), Some(&list));
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_copy_leaves_no_draft() {
    let folder = Folder::new();
    let old = old_file(&folder, 0o600);
    let sql = format!("COPY ({}) TO 'old.csv'", crate::output::endless());
    let mut child = folder.command(&["-c", &sql]).spawn().unwrap();
    let inside = folder.0.path().canonicalize().unwrap();
    let draft = loop {
        assert!(child.try_wait().unwrap().is_none());
        let open = fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
        let ours =
            open.filter(|fd| fs::read_link(fd.path()).is_ok_and(|to| to.starts_with(&inside)));
        let mut files = ours.filter_map(|fd| fs::metadata(fd.path()).ok());
        if let Some(draft) = files.find(|file| file.is_file() && file.len() > 100) {
            break draft;
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    };
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(draft.mode() & 0o777, 0o600);
    assert_eq!(fs::read_to_string(old).unwrap(), "old");
    assert_eq!(fs::read_dir(inside).unwrap().count(), 1);
}
