//! `lockstep results`

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use lockstep_results::{Code, Saved, StepResults, TestResult, for_each_file, open_saved, read_log};
use lockstep_server::Policy;
use serde_json::json;

use crate::output::{Format, or_blank, printable, row};
use crate::{Answer, settings};

#[derive(clap::Args)]
pub struct Arguments {
    /// Logs, or reports of lit, gtest or JUnit; plain, gzip or zip. `run.zip#build` is the jobs in it with that word
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Name the watched features and the tests that only one of two files has, and exit with 1 if there are any
    #[arg(long)]
    compare: bool,
    /// List every test, and not only those that failed
    #[arg(long, conflicts_with = "compare")]
    all: bool,
    /// A TOML file with the keys of one [[policy]], which says what features are watched
    #[arg(long, value_name = "FILE", requires = "compare")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

/// A file that holds results, or one inside a zip.
struct Part {
    name: String,
    results: StepResults,
}

pub fn main(arguments: &Arguments) -> Result<Answer> {
    if !arguments.compare {
        let parts: Vec<_> = arguments.files.iter().map(|file| read(file)).collect::<Result<_>>()?;
        return show(&Vec::from_iter(parts.into_iter().flatten()), arguments);
    }
    let [left, right] = &arguments.files[..] else { bail!("--compare takes two files") };
    let policy: Policy = arguments.policy.as_deref().map(settings::read).transpose()?.unwrap_or_default();
    let whole = |file: &Path| {
        let (mut results, parts) = (StepResults::default(), read(file)?);
        let names = Vec::from_iter(parts.iter().map(|part| printable(&part.name))).join("\n  ");
        let probed = Vec::from_iter(parts.iter().filter_map(|part| part.results.features.clone()));
        parts.into_iter().for_each(|part| results.merge(part.results));
        // Together, one job's features would hide another's loss.
        let agree =
            results.features.iter().all(|all| probed.iter().all(|own| policy.lost_features(own, all).is_empty()));
        ensure!(
            agree,
            "{} is several jobs whose watched features differ; name one of these:\n  {names}",
            file.display()
        );
        anyhow::Ok(Part { name: file.display().to_string(), results })
    };
    compare(&[whole(left)?, whole(right)?], &policy, arguments.format)
}

fn read(given: &Path) -> Result<Vec<Part>> {
    let inside = given.to_str().filter(|_| !given.exists()).and_then(|text| text.rsplit_once('#'));
    let (path, word) = inside.map_or((given, String::new()), |(path, word)| (Path::new(path), word.to_lowercase()));
    let (mut parts, mut others) = (Vec::new(), Vec::new());
    let mut visit = |entry: Option<&str>, file: &mut dyn io::Read| {
        if !entry.unwrap_or_default().to_lowercase().contains(&word) {
            others.extend(entry.map(printable));
            return Ok(());
        }
        let name = format!("{}{}", path.display(), entry.map(|entry| format!("#{entry}")).unwrap_or_default());
        let results = match open_saved(file)? {
            Saved::Log(log) => read_log(log, Vec::new())?,
            Saved::Report(Ok(tests)) if tests.is_empty() => None,
            Saved::Report(Ok(tests)) => read_log(io::empty(), vec![(name.clone(), Ok(tests))])?,
            // A zip may hold any JSON or XML beside its reports.
            Saved::Report(Err(error)) if entry.is_some() => {
                eprintln!("{} is left out: {error}", printable(&name));
                None
            }
            Saved::Report(Err(error)) => return Err(io::Error::other(error)),
        };
        parts.extend(results.map(|results| Part { name, results }));
        Ok(())
    };
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}")?;
    File::open(path)
        .and_then(|file| {
            let bar = ProgressBar::new(file.metadata()?.len()).with_style(style);
            for_each_file(bar.wrap_read(file), &mut visit).map(|()| bar.finish_and_clear())
        })
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        !parts.is_empty() || others.is_empty(),
        "{} holds no test results; the other names in it are: {}",
        given.display(),
        others.join(", ")
    );
    ensure!(
        !parts.is_empty(),
        "{} holds no test results and no features; give a log of lit or gtest, or a report in JSON or JUnit XML, as from ctest --output-junit",
        given.display()
    );
    Ok(parts)
}

fn show(parts: &[Part], Arguments { format, all, .. }: &Arguments) -> Result<Answer> {
    let is_green = parts.iter().all(|part| part.results.is_green());
    if !format.is_for_people() {
        let describe = |Part { name, results }: &Part| {
            json!({
                "file": name, "features": results.features, "devices": results.devices, "counts": results.counts(),
                "incomplete": results.incomplete, "tests": *results.tests,
            })
        };
        let rows = parts.iter().flat_map(|part| {
            part.results.tests.iter().map(|test| row![part.name, test.code, test.name, or_blank(test.seconds)])
        });
        format.print(&Vec::from_iter(parts.iter().map(describe)), &["FILE", "RESULT", "TEST", "SECONDS"], rows)?;
        return Ok(is_green.into());
    }
    let mut out = io::BufWriter::new(io::stdout().lock());
    let words = |features: &BTreeSet<String>| Vec::from_iter(features.iter().map(String::as_str)).join(" ");
    for Part { name, results } in parts {
        let mut lines = Vec::new();
        if let Some(features) = &results.features {
            lines.push(format!("Features: {}", words(&features.global)));
            lines.extend(features.devices.iter().map(|(device, own)| format!("Features of {device}: {}", words(own))));
        }
        lines.push(format!("Results: {}", results.describe_counts()));
        lines.extend(results.incomplete.iter().map(|cause| format!("They are not whole: {cause}")));
        let listed = results.tests.iter().filter(|test| *all || test.code.is_failure());
        writeln!(out, "{}", printable(name))?;
        for line in lines.into_iter().chain(listed.map(|test| format!("{} {}", test.code, test.name))) {
            writeln!(out, "  {}", printable(&line))?;
        }
    }
    out.flush()?;
    Ok(is_green.into())
}

/// Nothing is said to be missing from a file that might only have kept quiet about it.
fn compare([left, right]: &[Part; 2], policy: &Policy, format: Format) -> Result<Answer> {
    let (mut features, mut tests, mut has_compared) = (Vec::new(), Vec::new(), false);
    for (one, other) in [(left, right), (right, left)] {
        match (&one.results.features, &other.results.features) {
            (Some(own), Some(theirs)) => {
                has_compared = true;
                features
                    .extend(policy.lost_features(theirs, own).into_iter().map(|name| row!["feature", name, one.name]));
            }
            (_, None) => eprintln!("{} has no feature notes, so features are not compared.", other.name),
            (None, Some(_)) => {}
        }
        if other.results.names_every_test() {
            has_compared = true;
            let (own, theirs) = (selected(&one.results.tests), selected(&other.results.tests));
            tests.extend(own.difference(&theirs).map(|name| row!["test", name, one.name]));
        } else {
            eprintln!("{} does not name all of its tests, so none is said to be missing from it.", other.name);
        }
    }
    ensure!(has_compared, "nothing can be compared; give lit --param print_features=True, and -v or --output");
    let rows = [features, tests].concat();
    let whole = Vec::from_iter(rows.iter().map(|row| json!({ "kind": row[0], "name": row[1], "only_in": row[2] })));
    if rows.is_empty() && format.is_for_people() {
        return format.say("Neither has a watched feature or a test that the other lacks.").map(|()| Answer::Good);
    }
    format.print(&whole, &["KIND", "NAME", "ONLY IN"], rows)?;
    Ok(whole.is_empty().into())
}

fn selected(tests: &[TestResult]) -> BTreeSet<&str> {
    tests.iter().filter(|test| test.code != Code::Excluded).map(|test| test.name.as_str()).collect()
}
