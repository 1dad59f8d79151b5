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

impl Period {
    /// A day, a time, or a length such as `7d` before `now`.
    pub fn past(text: &str, now: Timestamp) -> Result<Self, String> {
        Self::around(text, |length| now.checked_sub(length).ok())
    }

    /// The same, with a length counted from `now` on.
    pub fn future(text: &str, now: Timestamp) -> Result<Self, String> {
        Self::around(text, |length| now.checked_add(length).ok())
    }

    fn around(text: &str, from_now: impl Fn(SignedDuration) -> Option<Timestamp>) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let length = |(unit, minutes): (&str, i64)| {
            Some(i64::from(lower.strip_suffix(unit)?.trim().parse::<u16>().ok()?) * minutes)
        };
        let minutes = [("min", 1), ("h", 60), ("d", 24 * 60), ("w", 7 * 24 * 60)].into_iter().find_map(length);
        match minutes.or((lower == "now").then_some(0)).and_then(|minutes| from_now(SignedDuration::from_mins(minutes)))
        {
            Some(time) => Ok(Self { start: time, end: time }),
            None => text
                .to_owned()
                .try_into()
                .map_err(|advice| format!("{advice} or 2027-03-01 14:30, or a length such as 30min, 12h, 7d or 2w")),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // As the pages show one.
        let in_utc = || {
            Some(format!("{}Z", text.to_uppercase().trim_end_matches("UTC").trim_end()))
                .filter(|_| text.contains(':'))?
                .parse()
                .ok()
        };
        let exact = text.parse().ok().or_else(in_utc).map(|time| Self { start: time, end: time });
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
