//! The times of `schedule`.

use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::diagnostic::quote;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cron {
    pub expression: String,
    pub timezone: Option<String>,
}

impl Cron {
    /// Its first time after `after`. There is none for a day that never comes, such as 30 February.
    pub fn next(&self, after: Timestamp) -> Result<Option<Timestamp>, String> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.build().parse(&self.expression).map_err(|error| {
            format!("{} is not minute, hour, day, month and weekday: {error}", quote(&self.expression))
        })?;
        let zone = self.timezone.as_deref().map_or(Ok(TimeZone::UTC), |name| {
            TimeZone::get(name)
                .map_err(|_| format!("{} is no time zone; name one such as `Europe/Warsaw`", quote(name)))
        })?;
        Ok(cron.find_next_occurrence(&after.to_zoned_datetime(zone), false).ok().map(|time| time.timestamp()))
    }
}
