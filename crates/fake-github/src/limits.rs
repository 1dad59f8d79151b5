//! Rate limits, counted for each installation.

use std::collections::HashMap;
use std::time::Duration;

use axum::http::Method;
use jiff::Timestamp;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const WRITE_POINTS: u32 = 5;

/// So much in a window of time, which opens with its first call.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub amount: u32,
    pub per: Duration,
}

/// The default is GitHub's.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The primary limit. The other rates are secondary limits.
    pub calls: Rate,
    /// For each endpoint: a read costs 1 and a write 5.
    pub points: Rate,
    /// Every POST counts. GitHub doesn't say whether new check runs do, so a client must be ready for it.
    pub content_creation: Vec<Rate>,
    pub concurrent_calls: u16,
    pub token_lifetime: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            calls: Rate { amount: 5000, per: HOUR },
            points: Rate { amount: 900, per: MINUTE },
            content_creation: vec![Rate { amount: 80, per: MINUTE }, Rate { amount: 500, per: HOUR }],
            concurrent_calls: 100,
            token_lifetime: HOUR,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Window {
    pub used: u32,
    pub ends: Timestamp,
}

pub(crate) enum Throttle {
    Primary,
    Secondary { retry_after: Duration },
}

#[derive(PartialEq, Eq, Hash)]
enum Meter {
    Calls,
    Points(Method, String),
    ContentCreation(usize),
}

#[derive(Default)]
pub(crate) struct Meters(HashMap<(u64, Meter), Window>);

impl Meters {
    /// Counts a call against every limit, or against none if one refuses it. Also gives the primary limit's window.
    pub fn charge(
        &mut self,
        limits: &Limits,
        installation: u64,
        method: &Method,
        route: &str,
    ) -> (Window, Option<Throttle>) {
        let now = Timestamp::now();
        let points = if method == Method::GET { 1 } else { WRITE_POINTS };
        let mut costs =
            vec![(Meter::Calls, limits.calls, 1), (Meter::Points(method.clone(), route.into()), limits.points, points)];
        if method == Method::POST {
            let rates = limits.content_creation.iter().enumerate();
            costs.extend(rates.map(|(index, rate)| (Meter::ContentCreation(index), *rate, 1)));
        }

        let mut primary = Window::default();
        let mut charged = Vec::new();
        for (meter, rate, cost) in costs {
            let key = (installation, meter);
            let fresh = Window { used: 0, ends: after(now, rate.per) };
            let window = self.0.get(&key).copied().filter(|window| window.ends > now).unwrap_or(fresh);
            let is_primary = key.1 == Meter::Calls;
            if is_primary {
                primary = window;
            }
            if rate.amount - window.used < cost {
                let retry_after = window.ends.duration_since(now).unsigned_abs();
                return (
                    primary,
                    Some(if is_primary { Throttle::Primary } else { Throttle::Secondary { retry_after } }),
                );
            }
            charged.push((key, Window { used: window.used + cost, ..window }));
        }
        self.0.extend(charged);
        (Window { used: primary.used + 1, ..primary }, None)
    }
}

pub(crate) fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.checked_add(duration).unwrap_or(Timestamp::MAX)
}
