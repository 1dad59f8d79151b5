use jiff::civil::{Date, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

/// A day in UTC, or an exact time. "Until" a day includes all of it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let exact = text.parse().ok().map(|time| Self { start: time, end: time });
        let day = || {
            // With the year first, the order is beyond doubt whatever the separator.
            let date =
                Date::strptime("%Y-%m-%d", text.replace(['/', '.'], "-")).ok().filter(|date| date.year() >= 1000)?;
            let start = Offset::UTC.to_timestamp(date.to_datetime(Time::midnight())).ok()?;
            Some(Self { start, end: start.checked_add(SignedDuration::from_hours(24)).ok()? })
        };
        exact.or_else(day).ok_or_else(|| format!("{text:?} is not a date; write year-month-day, as in 2027-03-01"))
    }
}
