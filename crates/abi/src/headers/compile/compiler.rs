//! Runs the C compiler with little time, memory and disk, and with few files in its reach.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, io, thread};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, path_beneath_rules};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::HeaderError;

const MAX_SECONDS: u64 = 5;
const MAX_MEMORY_MIB: u64 = 1024;
const MAX_OUTPUT_MIB: u64 = 16;
const SYSTEM: [&str; 7] = ["/usr", "/bin", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache", "/etc/alternatives"];
pub const UNIT: &str = "unit.i";

pub struct Compiler {
    /// `$CC` may have options after the program.
    words: Vec<String>,
    directories: Vec<PathBuf>,
    scratch: TempDir,
}

pub struct Preprocessed {
    /// As far as the compiler got.
    pub text: String,
    pub failure: Option<String>,
    pub system_directories: Vec<PathBuf>,
    /// Every file that was read. `#embed` leaves no other trace.
    pub dependencies: Vec<String>,
}

impl Compiler {
    pub fn new(directories: &[PathBuf]) -> Result<Self, HeaderError> {
        let command = env::var("CC").ok().filter(|command| !command.trim().is_empty()).unwrap_or("cc".to_owned());
        let words = command.split_whitespace().map(str::to_owned).collect();
        Ok(Self { words, directories: directories.to_vec(), scratch: TempDir::new()? })
    }

    pub fn preprocess(&self, headers: &[String]) -> Result<Preprocessed, HeaderError> {
        let mut command = self.command(&self.directories[0])?;
        command.args(["-E", "-dD", "-Wp,-v", "-MD", "-MT", "unit", "-MF"]).arg(self.path("dependencies"));
        command.arg("-I.").args(self.directories[1..].iter().flat_map(|directory| [Path::new("-I"), directory]));
        // Headers that are shared with C++ often use `bool` without it.
        command.args(["-include", "stdbool.h"]);
        command.args(headers.iter().flat_map(|header| ["-include".to_owned(), format!("./{header}")]));
        command.args(["-x", "c", "-"]);
        let (status, log) = self.run(command)?;

        // The list comes before the first header is read, so no header can add to it.
        let Some((search, message)) = log.split_once("End of search list.\n") else {
            return Err(self.broken(log.lines().next().unwrap_or("it lists no include directories")));
        };
        let listed = search.rsplit("search starts here:\n").next().unwrap_or_default().lines();
        let dependencies = if status.success() { self.read("dependencies")? } else { String::new() };
        let dependencies =
            dependencies.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
        Ok(Preprocessed {
            text: self.read("output")?,
            failure: (!status.success()).then(|| message.to_owned()),
            system_directories: listed
                .map(|line| PathBuf::from(line.trim()))
                .filter(|path| path.is_absolute())
                .collect(),
            dependencies: dependencies.split_ascii_whitespace().skip(1).map(|file| file.replace('\0', " ")).collect(),
        })
    }

    /// The object file, or the compiler's message.
    pub fn compile(&self, unit: &str) -> Result<Result<Vec<u8>, String>, HeaderError> {
        fs::write(self.path(UNIT), unit)?;
        let mut command = self.command(self.scratch.path())?;
        command.args(["-c", "-pipe", "-gdwarf-5", "-gno-column-info", "-fno-eliminate-unused-debug-types"]);
        command.args([UNIT, "-o", "unit.o"]);
        let (status, log) = self.run(command)?;
        Ok(if status.success() { Ok(fs::read(self.path("unit.o"))?) } else { Err(log) })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn read(&self, name: &str) -> io::Result<String> {
        let text = String::from_utf8(fs::read(self.path(name))?);
        Ok(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    fn broken(&self, cause: &str) -> HeaderError {
        HeaderError::Compiler(self.words.join(" "), cause.to_owned())
    }

    fn program(&self) -> Result<PathBuf, HeaderError> {
        let (name, path) = (&self.words[0], env::var_os("PATH").unwrap_or("/usr/bin:/bin".into()));
        let directories = if name.contains('/') { vec![PathBuf::new()] } else { env::split_paths(&path).collect() };
        let found = directories.into_iter().map(|directory| directory.join(name)).find(|file| file.is_file());
        Ok(std::path::absolute(found.ok_or_else(|| self.broken("it was not found"))?)?)
    }

    fn command(&self, directory: &Path) -> Result<Command, HeaderError> {
        // The limit on processor time ends a compiler that outlives this process.
        let (kibibytes, blocks, seconds) = (MAX_MEMORY_MIB << 10, MAX_OUTPUT_MIB << 11, MAX_SECONDS * 2);
        let limits = format!("ulimit -c 0; ulimit -v {kibibytes}; ulimit -f {blocks}; ulimit -t {seconds}");
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &format!("{limits}; exec \"$@\""), "sh"]).arg(self.program()?).args(&self.words[1..]);
        command.args(["-std=gnu17", "-w", "-Wfatal-errors"]).current_dir(directory).process_group(0);
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path))).env("TMPDIR", self.scratch.path());
        command.stdin(Stdio::null()).stdout(File::create(self.path("output"))?).stderr(File::create(self.path("log"))?);
        Ok(command)
    }

    fn run(&self, mut command: Command) -> Result<(ExitStatus, String), HeaderError> {
        let program = self.program()?.canonicalize()?;
        let installation = program.ancestors().nth(2).into_iter();
        let parts =
            installation.flat_map(|prefix| ["bin", "include", "lib", "lib64", "libexec"].map(|part| prefix.join(part)));
        let mut readable: Vec<_> =
            SYSTEM.iter().map(PathBuf::from).chain(parts).chain(self.directories.clone()).collect();
        readable.push(program);

        let status = thread::scope(|scope| {
            let (sender, ended) = mpsc::channel();
            // Landlock binds the thread that asks for it, and that thread's children.
            let start = scope.spawn(|| {
                confine(&readable, self.scratch.path()).map_err(io::Error::other)?;
                command.spawn()
            });
            let mut child = start.join().map_err(|_| io::Error::other("its thread failed"))??;
            let group = Pid::from_child(&child);
            scope.spawn(move || sender.send(child.wait()));
            match ended.recv_timeout(Duration::from_secs(MAX_SECONDS)) {
                Ok(status) => Ok(status?),
                Err(_) => {
                    // It fails only if the compiler has just ended.
                    let _ = kill_process_group(group, Signal::KILL);
                    Err(HeaderError::Limit(format!("{MAX_SECONDS} seconds")))
                }
            }
        })?;

        let log = self.read("log")?;
        let says = |phrases: &[&str]| !status.success() && phrases.iter().any(|phrase| log.contains(phrase));
        if says(&["File size limit exceeded", "File too large"])
            || fs::metadata(self.path("log"))?.len() >= MAX_OUTPUT_MIB << 20
        {
            Err(HeaderError::Limit(format!("{MAX_OUTPUT_MIB} MiB of output")))
        } else if says(&["out of memory", "memory exhausted"]) {
            Err(HeaderError::Limit(format!("{MAX_MEMORY_MIB} MiB of memory")))
        } else if says(&["#include nested"]) {
            Err(HeaderError::Limit("200 nested includes".to_owned()))
        } else if let Some(file) = log.lines().find_map(denied_file) {
            Err(HeaderError::HostFile(file.to_owned()))
        } else {
            Ok((status, log))
        }
    }
}

/// The file that Landlock kept from the compiler. It ends the run, so a host file has had no chance to name it.
fn denied_file(line: &str) -> Option<&str> {
    let is_quotation = line.contains(" | ");
    line.strip_suffix(": Permission denied")?
        .split_once("fatal error: ")
        .filter(|_| !is_quotation)
        .map(|(_, file)| file)
}

/// Does nothing on a kernel without Landlock.
fn confine(readable: &[PathBuf], scratch: &Path) -> Result<(), RulesetError> {
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(ABI::V3))?.create()?;
    let ruleset = ruleset.add_rules(path_beneath_rules(readable, AccessFs::from_read(ABI::V3)))?;
    let writable = [scratch, Path::new("/dev/null")];
    ruleset.add_rules(path_beneath_rules(writable, AccessFs::from_all(ABI::V3)))?.restrict_self().map(drop)
}
