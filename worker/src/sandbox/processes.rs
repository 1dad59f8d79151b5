//! A job's processes, as /proc shows them.

use std::collections::HashMap;
use std::path::Path;

const MAX_NAMED: usize = 50;
const MAX_FILES_NAMED: usize = 5;

/// Each comes after its parent.
pub fn descendants(of: u32) -> Vec<u32> {
    let with_parent = |entry: std::fs::DirEntry| {
        let id: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // "pid (name) state parent ...", where the name may hold anything.
        Some((id, String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<u32>().ok()?))
    };
    let mut children = HashMap::<_, Vec<_>>::new();
    for (id, parent) in std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent) {
        children.entry(parent).or_default().push(id);
    }
    let (mut found, mut next) = (children.remove(&of).unwrap_or_default(), 0);
    while let Some(id) = found.get(next) {
        found.extend(children.remove(id).unwrap_or_default());
        next += 1;
    }
    found
}

/// A line for each of this process's descendants. Of their arguments it names only files, which tell which test is
/// meant: any other may be a secret.
pub fn describe_own(heading: &str) -> String {
    let describe = |id: u32| {
        let (words, directory) = (std::fs::read(format!("/proc/{id}/cmdline")).ok()?, format!("/proc/{id}/cwd"));
        let words = String::from_utf8_lossy(&words);
        let (program, arguments) = words.split_once('\0')?;
        let files =
            arguments.split('\0').filter(|word| Path::new(&directory).join(word).is_file()).take(MAX_FILES_NAMED);
        let line = Vec::from_iter(program.split(' ').take(1).chain(files)).join(" ");
        Some(format!("  - {}\n", line.replace(char::is_control, " ")))
    };
    let lines: String = descendants(std::process::id()).into_iter().filter_map(describe).take(MAX_NAMED).collect();
    if lines.is_empty() { lines } else { format!("\n{heading}\n{lines}") }
}
