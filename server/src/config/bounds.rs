//! The intervals and limits among the settings.

use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    /// How long a worker may be silent before its job goes to another.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// How long a job waits for a worker before it fails.
    #[serde(with = "humantime_serde")]
    pub queue_timeout: Duration,
    /// By how much a push's job is ahead of a pull request's, and so on for each step in priority.
    #[serde(with = "humantime_serde")]
    pub head_start: Duration,
    /// How long a worker gets no job after it has lost two in a row. It doubles with each further one.
    #[serde(with = "humantime_serde")]
    pub quarantine: Duration,
    /// The pause between two writes to GitHub for one installation.
    #[serde(with = "humantime_serde")]
    pub write_interval: Duration,
    /// How long a write to GitHub that got no clear answer may yet take effect. GitHub gives up on one after 10 s.
    #[serde(with = "humantime_serde")]
    pub landing: Duration,
    /// The pause after a first failure. It doubles up to `last_retry`.
    #[serde(with = "humantime_serde")]
    pub first_retry: Duration,
    #[serde(with = "humantime_serde")]
    pub last_retry: Duration,
    /// How long news of GitHub Actions' jobs is gathered before they are looked at. A workflow's end doesn't wait.
    #[serde(with = "humantime_serde")]
    pub gather: Duration,
    /// How often background work is looked for, in case a wake-up was missed.
    #[serde(with = "humantime_serde")]
    pub sweep: Duration,
    /// How often the space of expired toolchains, artifacts and caches is freed.
    #[serde(with = "humantime_serde")]
    pub collect: Duration,
    /// How often missed webhooks are asked for, and runs compared with the open pull requests.
    #[serde(with = "humantime_serde")]
    pub reconcile: Duration,
    /// For this long after a push, an approval has to name its commit: its writer may have read the one before.
    #[serde(with = "humantime_serde")]
    pub reading: Duration,
    /// How long a login lasts.
    #[serde(with = "humantime_serde")]
    pub session: Duration,
    /// How long GitHub's word on a person's rights is relied on.
    #[serde(with = "humantime_serde")]
    pub rights: Duration,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many workers a job may lose before it fails, so that one job can't take down a whole pool.
    pub attempts: i64,
    pub log_size: ByteSize,
    /// For pages and the API, from one address. With 0 there is no limit.
    pub requests_per_second: u32,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(60),
            queue_timeout: Duration::from_hours(24),
            head_start: Duration::from_hours(1),
            quarantine: Duration::from_mins(5),
            write_interval: Duration::from_secs(1),
            landing: Duration::from_secs(15),
            first_retry: Duration::from_secs(1),
            last_retry: Duration::from_mins(5),
            gather: Duration::from_secs(20),
            sweep: Duration::from_secs(5),
            collect: Duration::from_hours(1),
            reconcile: Duration::from_mins(10),
            reading: Duration::from_hours(1),
            session: Duration::from_hours(7 * 24),
            rights: Duration::from_mins(1),
        }
    }
}

impl Timing {
    pub(crate) fn retry_pause(&self, earlier_tries: i64) -> Duration {
        self.first_retry.saturating_mul(1 << earlier_tries.clamp(0, 30)).min(self.last_retry)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { attempts: 3, log_size: ByteSize::gib(1), requests_per_second: 100 }
    }
}
