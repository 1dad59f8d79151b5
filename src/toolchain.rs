//! `lockstep toolchain`

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use lockstep_protocol::{Client, Content, DEFAULT_TOOLCHAIN, StoredToolchain, ToolchainQuery, is_variable_name};
use lockstep_store::{Cache, Progress, Transfer, Users};
use lockstep_worker::Toolchain;

use crate::remote::Remote;
use crate::{Answer, signals, steps};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put a toolchain on this machine, and print its environment: eval "$(lockstep toolchain fetch pr:123)"
    Fetch(Fetch),
    /// Put a directory's toolchain first in PATH and LD_LIBRARY_PATH for a job's later steps. It needs no server
    Use(steps::Use),
    /// The same, and hand it to the jobs that follow
    Publish(steps::Publish),
    /// Install the toolchain that an earlier job has published
    Install(steps::Install),
}

#[derive(clap::Args)]
pub struct Fetch {
    /// run:12, pr:34, a branch, a tag or a commit
    #[arg(value_name = "RUN|PR|BRANCH|COMMIT")]
    of: String,
    #[command(flatten)]
    remote: Remote,
    /// The toolchain's name in the workflow
    #[arg(long, default_value = DEFAULT_TOOLCHAIN)]
    name: String,
    /// Where toolchains are kept [default: $XDG_CACHE_HOME/lockstep]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// How much to keep of toolchains whose directories you have deleted, for later fetches to reuse
    #[arg(long, default_value = "10GiB", value_name = "SIZE")]
    cache_size: ByteSize,
}

pub async fn main(command: Command) -> Result<Answer> {
    match command {
        Command::Fetch(arguments) => fetch(arguments).await,
        Command::Use(step) => step.main(),
        Command::Publish(step) => step.main().await,
        Command::Install(step) => step.main().await,
    }
}

async fn fetch(fetch: Fetch) -> Result<Answer> {
    let remote = fetch.remote.connect()?;
    let query = ToolchainQuery { repository: remote.repository(), of: fetch.of.clone(), name: fetch.name.clone() };
    let stored = remote.ask(&query).await?;
    let Content::Toolchain(layout) = stored.publication.content.clone() else {
        bail!("{} is not a toolchain", fetch.name)
    };
    let run = &stored.run;
    eprintln!("Run {} of {}, at {}: {}", run.id, run.repository, run.head.short(), run.title.escape_debug());

    let data = std::path::absolute(fetch.data.clone().map_or_else(default_data, Ok)?)?;
    let root = data
        .join("toolchains")
        .join([&run.repository, &fetch.of, &fetch.name].map(|part| directory_name(part)).join("/"));
    let stop = signals::stop_token()?;
    stop.run_until_cancelled(install(&remote.client, &stored, &data, &root, fetch.cache_size))
        .await
        .context("it was interrupted")??;
    if let Some(at) = &layout.at {
        eprintln!("Jobs also find it at {}; binaries that they built may expect it there.", at.escape_debug());
    }

    let own = |name| std::env::var(name).unwrap_or_default();
    let toolchain = Toolchain { root: root.display().to_string(), tree: Some(stored.publication.tree), layout };
    print_exports(toolchain.environment(own("PATH"), own("LD_LIBRARY_PATH"))).map(|()| Answer::Good)
}

pub fn print_exports(variables: BTreeMap<String, String>) -> Result<()> {
    let mut script = String::new();
    for (name, value) in variables {
        ensure!(is_variable_name(&name), "the toolchain sets {name:?}, which is not a variable's name");
        script += &format!(
            "export {name}={}\n",
            shlex::try_quote(&value).with_context(|| format!("{name} has a NUL in it"))?
        );
    }
    Ok(std::io::stdout().write_all(script.as_bytes())?)
}

fn default_data() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Ok(cache
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("HOME is not set; give --data")?
        .join("lockstep"))
}

/// With no `:`, which would split the path in PATH.
fn directory_name(text: &str) -> String {
    let plain = text.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.+".contains(c), "-");
    if plain.starts_with(char::is_alphanumeric) { plain } else { format!("_{plain}") }
}

/// What was fetched under the same words before is replaced, once its successor is whole.
async fn install(
    client: &Client,
    stored: &StoredToolchain,
    data: &Path,
    root: &Path,
    cache_size: ByteSize,
) -> Result<()> {
    let parent = root.parent().unwrap_or(data);
    std::fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let cache = Cache::open(&data.join("toolchain-cache"), cache_size.as_u64(), Users::People)?;
    let stage = tempfile::tempdir_in(parent).with_context(|| format!("cannot write in {}", parent.display()))?;
    let (new, started, progress) = (stage.path().join("new"), Instant::now(), Progress::default());

    let (namespace, store) =
        (directory_name(&stored.run.repository).replace(['.', '+'], "_"), client.store(stored.repository));
    let transfer =
        with_bar(&progress, cache.install(&namespace, stored.publication.tree, &new, &store, &progress)).await?;
    if root.exists() {
        std::fs::rename(root, stage.path().join("old"))
            .with_context(|| format!("cannot replace {}", root.display()))?;
    }
    std::fs::rename(&new, root).with_context(|| format!("cannot create {}", root.display()))?;
    let (size, moved, seconds) =
        (ByteSize(transfer.bytes), ByteSize(transfer.moved_bytes), started.elapsed().as_secs_f64());
    eprintln!("{} files, {size}, in {}; fetched {moved} in {seconds:.1} s", transfer.files, root.display());
    Ok(())
}

async fn with_bar(
    progress: &Progress,
    work: impl Future<Output = Result<Transfer, lockstep_store::Error>>,
) -> Result<Transfer> {
    let bar = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?);
    let is_watched = std::io::stderr().is_terminal();
    let mut work = std::pin::pin!(work);
    loop {
        match tokio::time::timeout(Duration::from_millis(if is_watched { 100 } else { 5000 }), &mut work).await {
            Ok(ended) => {
                bar.finish_and_clear();
                return Ok(ended?);
            }
            Err(_) if is_watched => {
                bar.set_length(progress.total());
                bar.set_position(progress.done());
            }
            Err(_) => eprintln!("{} of {} so far", ByteSize(progress.done()), ByteSize(progress.total())),
        }
    }
}
