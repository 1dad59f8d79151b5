//! `lockstep import`

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use lockstep_protocol::{Import, ImportQuery};

use crate::Answer;
use crate::output::printable;
use crate::remote::Remote;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// Where there is no terminal for a bar.
const LOOKS_FOR_A_LINE: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "OWNER/NAME")]
    of: Option<String>,
    /// A date, or a length of time
    #[arg(long, default_value = "30d")]
    since: String,
    #[command(flatten)]
    remote: Remote,
}

pub async fn main(Arguments { of, since, remote }: Arguments) -> Result<Answer> {
    let remote = remote.connect()?;
    let (repository, mut cursor, mut new_runs) = (of.or(remote.repository()), None, 0);
    loop {
        let listed = remote.ask(&Import { repository: repository.clone(), since: since.clone(), cursor }).await?;
        (new_runs, cursor) = (new_runs + listed.new_runs, listed.next);
        match listed.wait_seconds {
            0 => eprintln!("New runs so far: {new_runs}"),
            seconds => eprintln!("Waiting {seconds} s for GitHub's rate limit"),
        }
        if cursor.is_none() {
            break;
        }
        tokio::time::sleep(Duration::from_secs(listed.wait_seconds)).await;
    }
    eprintln!("The server reads their jobs, and goes on if you stop this command.");
    let style = ProgressStyle::with_template("{bar:30} {pos} of {len} commits, {eta} left {wide_msg}")?;
    let (bar, mut total, mut looks) = (ProgressBar::new(0).with_style(style), 0, 0);
    let progress = loop {
        let progress = remote.ask(&ImportQuery { repository: repository.clone() }).await?;
        let (left, cause) = (progress.left.unsigned_abs(), printable(progress.cause.as_deref().unwrap_or_default()));
        if left == 0 {
            break progress;
        }
        (total, looks) = (total.max(left), looks + 1);
        if !std::io::stderr().is_terminal() && looks % LOOKS_FOR_A_LINE == 1 {
            eprintln!("{} of {total} commits. {cause}", total - left);
        }
        bar.set_length(total);
        bar.set_position(total - left);
        bar.set_message(cause);
        tokio::time::sleep(LOOK_INTERVAL).await;
    };
    bar.finish_and_clear();
    match progress.failed {
        0 => eprintln!("The history is complete since {since}."),
        failed => {
            let cause = printable(&progress.cause.unwrap_or_default());
            eprintln!("The jobs of {failed} commits could not be read; import again to retry them. {cause}");
        }
    }
    Ok((progress.failed == 0).into())
}
