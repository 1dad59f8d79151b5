//! `lockstep backup` and `lockstep restore`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use indicatif::ProgressBar;
use lockstep_server::backup::{self, Tally};

use crate::{Answer, server, settings};

const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";

#[derive(clap::Args)]
pub struct Backup {
    #[command(flatten)]
    source: settings::Source,
    /// The file to write, such as lockstep.tar.zst. It replaces an older one only once it is whole
    file: PathBuf,
    /// Leave out toolchains, artifacts and caches, as for a bucket that is kept safe in another way
    #[arg(long)]
    without_store: bool,
}

#[derive(clap::Args)]
pub struct Restore {
    #[command(flatten)]
    source: settings::Source,
    /// A file of `lockstep backup`
    file: PathBuf,
}

fn describe(tally: Tally) -> String {
    format!("{} rows and {} objects of the store, {}", tally.rows, tally.objects, ByteSize(tally.bytes))
}

async fn with_progress(work: impl AsyncFnOnce(&dyn Fn(Tally)) -> Result<Tally>) -> Result<Tally> {
    let bar = ProgressBar::new_spinner();
    let outcome = work(&|tally| bar.set_message(describe(tally))).await;
    bar.finish_and_clear();
    outcome
}

pub async fn save(Backup { source, file, without_store }: Backup) -> Result<Answer> {
    let (config, cannot_write) = (server::load(&source)?, || format!("cannot write {}", file.display()));
    let directory = file.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let mut start = Vec::new();
    let replaces = File::open(&file).and_then(|old| old.take(ZSTD.len() as u64).read_to_end(&mut start)).is_ok();
    ensure!(
        start.is_empty() || start == ZSTD,
        "{} is not a backup, and would be lost; name another file",
        file.display()
    );
    // Only its owner can read it, which suits the tokens and private logs in it.
    let staged = tempfile::NamedTempFile::new_in(directory).with_context(cannot_write)?;
    let tally =
        with_progress(async |progress| backup::save(&config, !without_store, staged.as_file(), progress).await).await?;
    staged.as_file().sync_all().with_context(cannot_write)?;
    let file = if replaces && tally.lost > 0 { file.with_added_extension("incomplete") } else { file.clone() };
    staged.persist(&file).with_context(cannot_write)?;
    eprintln!("Saved {} to {}", describe(tally), file.display());
    if tally.lost > 0 {
        eprintln!(
            "The store lacked {} of the objects that the database names. If it was only freeing space, another backup will be \
             whole; otherwise check `data` and [store].",
            tally.lost
        );
    }
    Ok((tally.lost == 0).into())
}

pub async fn restore(Restore { source, file }: Restore) -> Result<Answer> {
    let config = server::load(&source)?;
    let restored = with_progress(async |progress| backup::restore(&config, File::open(&file)?, progress).await).await;
    eprintln!("Restored {}", describe(restored.with_context(|| format!("cannot restore {}", file.display()))?));
    Ok(Answer::Good)
}
