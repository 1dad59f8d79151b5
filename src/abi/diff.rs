//! `lockstep abi diff`

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use lockstep_abi::{Change, Headers, Library, Rules, Surface, Verdict};
use serde_json::json;
use walkdir::WalkDir;

use crate::{Answer, settings};

#[derive(clap::Args)]
pub struct Arguments {
    /// A shared library, or an include directory
    old: PathBuf,
    /// Its newer version
    new: PathBuf,
    /// A header to compile, by its path from OLD and NEW [default: every *.h]
    #[arg(long = "header", value_name = "PATH")]
    headers: Vec<String>,
    /// A directory of other projects' headers that these include
    #[arg(short = 'I', long = "include", value_name = "DIRECTORY")]
    includes: Vec<PathBuf>,
    /// A TOML file with the API's conventions [default: Unified Runtime's]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Print the verdict and the changes as JSON
    #[arg(long)]
    json: bool,
    /// Print the changes as a Markdown table
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub fn main(arguments: &Arguments) -> Result<Answer> {
    let rules = arguments.rules.as_deref().map(settings::read).transpose()?.unwrap_or_default();
    let changes = compare(arguments, &rules)?;
    let verdict = Verdict::worst(&changes);
    let report = if arguments.json {
        format!("{:#}", json!({ "verdict": verdict, "changes": changes }))
    } else if arguments.markdown {
        format!("{}\n\n{}", summary(&changes), lockstep_abi::markdown_table(&changes))
    } else {
        changes.iter().map(describe).chain([summary(&changes)]).collect()
    };
    writeln!(std::io::stdout(), "{}", report.trim_end())?;
    Ok((verdict != Verdict::Breaking).into())
}

fn compare(arguments: &Arguments, rules: &Rules) -> Result<Vec<Change>> {
    let (old, new) = (&*arguments.old, &*arguments.new);
    let is_directory =
        |path: &Path| Ok::<_, anyhow::Error>(path.metadata().with_context(|| cannot_read(path))?.is_dir());
    match (is_directory(old)?, is_directory(new)?) {
        (true, true) => {
            let compile = |directory: &Path| {
                let headers =
                    if arguments.headers.is_empty() { all_headers(directory)? } else { arguments.headers.clone() };
                Headers::compile(directory, &headers, &arguments.includes)
                    .with_context(|| format!("in {}", directory.display()))
            };
            let (old, new) = std::thread::scope(|scope| {
                let (old, new) = (scope.spawn(|| compile(old)), compile(new));
                (old.join().unwrap_or_else(|_| Err(anyhow!("compiling the old headers failed"))), new)
            });
            // The process is about to end, and so need not spend time on freeing the models.
            let (old, new) = (ManuallyDrop::new(old?), ManuallyDrop::new(new?));
            Ok(lockstep_abi::diff_headers(&old, &new, rules))
        }
        (false, false) => {
            ensure!(arguments.headers.is_empty(), "with --header, OLD and NEW are include directories, not files");
            Ok(lockstep_abi::diff(&library(old)?, &library(new)?, rules))
        }
        _ => bail!("give two libraries or two include directories, not one of each"),
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn library(path: &Path) -> Result<Library> {
    ensure!(path.is_file(), "{} is not a regular file; name a shared library", path.display());
    ensure!(
        path.extension().is_none_or(|it| it != "h"),
        "{} is a header; name its directory, and it with --header",
        path.display()
    );
    Library::read(File::open(path).with_context(|| cannot_read(path))?).with_context(|| cannot_read(path))
}

fn all_headers(directory: &Path) -> Result<Vec<String>> {
    let mut headers = BTreeSet::new();
    for entry in WalkDir::new(directory) {
        let path = entry.with_context(|| cannot_read(directory))?.into_path();
        if path.extension().is_some_and(|extension| extension == "h") {
            headers.insert(path.strip_prefix(directory)?.to_string_lossy().into_owned());
        }
    }
    ensure!(!headers.is_empty(), "{} has no *.h file; name the headers with --header", directory.display());
    Ok(headers.into_iter().collect())
}

fn describe(change: &Change) -> String {
    let place =
        change.file.as_ref().zip(change.line).map(|(file, line)| format!("{file}:{line}: ")).unwrap_or_default();
    let mut lines = vec![format!("{place}{}, {}: {}", change.verdict, change.surface, change.message)];
    // An addition, or a change of a library's symbol, is clear from its message.
    if change.verdict > Verdict::Compatible && change.file.is_some() && change.old != change.new {
        lines.extend(change.old.iter().map(|old| format!("    - {old}")));
        lines.extend(change.new.iter().map(|new| format!("    + {new}")));
    }
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}

fn summary(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "No ABI change.".to_owned();
    }
    let with = |verdict| changes.iter().filter(move |change| change.verdict == verdict);
    let stable = with(Verdict::Breaking).filter(|change| change.surface == Surface::Stable).count();
    let [breaking, source, compatible] =
        [Verdict::Breaking, Verdict::SourceOnly, Verdict::Compatible].map(|it| with(it).count());
    format!(
        "Verdict: {}. Changes: {breaking} breaking ({stable} stable), {source} source-only, {compatible} compatible.",
        Verdict::worst(changes)
    )
}
