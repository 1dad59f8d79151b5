//! Whether programs can start here. The dynamic loader is asked to load each and stop, so none of them runs.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::elf::Elf;

/// The kernel reads no more of a `#!` line.
const SHEBANG_BYTES: u64 = 256;

pub fn obstacles(programs: &[PathBuf], variables: &BTreeMap<String, String>) -> Vec<String> {
    let machine = Elf::read(Path::new("/proc/self/exe")).map(|elf| elf.machine);
    let obstacle = |program: &PathBuf| {
        let cause = match Elf::read(program) {
            Some(elf) if Some(elf.machine) != machine => Some("it is built for another kind of processor".to_owned()),
            Some(elf) => elf
                .interpreter
                .and_then(|loader| absent("dynamic loader", &loader).or_else(|| unmet_needs(program, variables))),
            None if !program.exists() => Some("it is a link that leads nowhere".to_owned()),
            None => interpreter(program).and_then(|interpreter| absent("interpreter", &interpreter)),
        };
        cause.map(|cause| format!("{}: {cause}", program.display()))
    };
    programs.iter().filter_map(obstacle).collect()
}

fn absent(role: &str, path: &str) -> Option<String> {
    (!Path::new(path).exists()).then(|| format!("its {role} {path} is not on this worker"))
}

fn interpreter(script: &Path) -> Option<String> {
    let first = BufReader::new(std::fs::File::open(script).ok()?.take(SHEBANG_BYTES)).lines().next()?.ok()?;
    Some(first.strip_prefix("#!")?.split_whitespace().next()?.to_owned())
}

/// The loader's own words for each library or symbol version that it can't find.
fn unmet_needs(program: &Path, variables: &BTreeMap<String, String>) -> Option<String> {
    let mut trace = Command::new(program);
    trace.env_clear().envs(variables).env("LD_TRACE_LOADED_OBJECTS", "1").stdin(Stdio::null());
    let output = match trace.output() {
        Ok(output) => output,
        Err(error) => return Some(error.to_string()),
    };
    let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    let own_name = format!("{}: ", program.display());
    let is_complaint = |line: &&str| {
        (line.contains("not found") && !line.contains("weak version")) || line.contains("error while loading")
    };
    let complaints =
        printed.lines().filter(is_complaint).map(|line| line.trim().trim_start_matches(&own_name).to_owned());
    complaints.take(5).reduce(|all, next| format!("{all}; {next}"))
}
