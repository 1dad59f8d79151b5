//! `lockstep abi diff`

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::world::{Ended, assert_has};

fn sides(old: &str, new: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    for (side, text) in [("old", old), ("new", new)] {
        fs::create_dir(root.path().join(side)).unwrap();
        fs::write(root.path().join(side).join("api.h"), text).unwrap();
    }
    root
}

fn diff(root: &TempDir, compiler: &str, arguments: &str) -> Ended {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep"));
    command.args(["abi", "diff"]).args(arguments.split(' ')).current_dir(root).env("CC", compiler);
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { code: output.status.code(), stdout, stderr }
}

#[test]
fn a_break_is_exit_1_in_every_format_until_the_rules_allow_it() {
    let root = sides("enum { A = 1 };", "enum { A = 2 };");
    let [text, json, markdown] = ["old new", "--json old new", "--markdown old new"].map(|it| diff(&root, "cc", it));
    assert_eq!([text.code, json.code, markdown.code], [Some(1); 3]);
    assert_has(&text.stdout, &["api.h:1: breaking, stable: A goes from 1 to 2\n    - A = 1\n    + A = 2\n"]);
    assert_eq!(serde_json::from_str::<Value>(&json.stdout).unwrap()["verdict"], "breaking");
    assert_has(&markdown.stdout, &["| breaking | stable | `A goes from 1 to 2` |"]);

    fs::write(root.path().join("rules.toml"), "ignored = ['A']").unwrap();
    let allowed = diff(&root, "cc", "--rules rules.toml old new");
    assert_eq!((allowed.code, &*allowed.stdout), (Some(0), "No ABI change.\n"));
}

#[test]
fn what_cannot_be_compared_is_exit_2() {
    let root = sides("int f(void);", "int f(void)) ;");
    fs::write(root.path().join("cut.so"), b"\x7fELF\x02\x01\x01").unwrap();
    fs::write(root.path().join("rules.toml"), "ignore = []").unwrap();
    for (compiler, arguments, words) in [
        ("cc", "old new", "in new: the headers do not compile:\napi.h:1: error"),
        ("cc", "--header absent.h old old", "absent.h is not a file"),
        ("cc", "--rules rules.toml old old", "unknown field `ignore`"),
        ("cc", "cut.so cut.so", "truncated or damaged"),
        ("./absent-cc", "old old", "install gcc, or set CC"),
    ] {
        let ended = diff(&root, compiler, arguments);
        assert_eq!((ended.code, &*ended.stdout), (Some(2), ""));
        assert_has(&ended.stderr, &[words]);
    }
}

/// The kernel lets a compiler read its own installation, so there it protects as little as a kernel without Landlock.
#[test]
fn a_host_file_that_the_compiler_can_read_is_still_not_quoted() {
    let root = sides("", "#include \"../lib/private\"");
    for directory in ["bin", "lib"] {
        fs::create_dir(root.path().join(directory)).unwrap();
    }
    let compiler = root.path().join("bin/wrapper");
    fs::write(&compiler, "#!/bin/sh\nexec cc \"$@\"\n").unwrap();
    fs::set_permissions(&compiler, fs::Permissions::from_mode(0o755)).unwrap();
    for content in
        ["int hunter2;", "hunter2 is not C", "#hunter2", "#error hunter2", "#include <hunter2>", "/* hunter2"]
    {
        fs::write(root.path().join("lib/private"), content).unwrap();
        let ended = diff(&root, "bin/wrapper", "old new");
        assert_has(&ended.stderr, &["../lib/private\", which is outside the include directories"]);
        assert!(!(ended.stdout + &ended.stderr).contains("hunter2"));
    }
}
