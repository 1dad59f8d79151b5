use std::fs;
use std::io::Cursor;
use std::process::Command;

use lockstep_abi::{HeaderError, Headers, Library};
use tempfile::TempDir;

/// Compiles `source`, and returns the file that `cc` wrote. `script` is a version script, or empty.
pub fn compile(source: &str, script: &str, options: &[&str]) -> Vec<u8> {
    let directory = TempDir::new().unwrap();
    let mut cc = Command::new("cc");
    cc.current_dir(&directory).args(["-fPIC", "source.c", "-o", "output"]).args(options);
    fs::write(directory.path().join("source.c"), source).unwrap();
    if !script.is_empty() {
        fs::write(directory.path().join("exports.map"), script).unwrap();
        cc.arg("-Wl,--version-script,exports.map");
    }
    let output = cc.output().expect("put a C compiler on PATH as cc");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(directory.path().join("output")).unwrap()
}

pub fn library(source: &str, script: &str) -> Library {
    Library::read(Cursor::new(compile(source, script, &["-shared"]))).unwrap()
}

/// C source that defines an empty function for each word of `names`.
pub fn functions(names: &str) -> String {
    names.split_whitespace().map(|name| format!("void {name}(void) {{}}\n")).collect()
}

/// The model of one header, `api.h`.
pub fn header(text: &str) -> Result<Headers, HeaderError> {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("api.h"), text).unwrap();
    Headers::compile(directory.path(), &["api.h".to_owned()], &[])
}
