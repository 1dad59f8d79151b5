//! A suite that is split among jobs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Stage;

/// As many as a matrix has legs.
const MAX_SHARDS: u32 = 256;

/// Written `2/4`, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shard {
    pub number: u32,
    pub count: u32,
}

impl Shard {
    pub fn is_valid(self) -> bool {
        (1..=self.count).contains(&self.number) && self.count <= MAX_SHARDS
    }
}

impl FromStr for Shard {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (number, count) = text.split_once('/').ok_or(())?;
        let parse = |part: &str| part.trim().parse().map_err(drop);
        Some(Self { number: parse(number)?, count: parse(count)? }).filter(|shard| shard.is_valid()).ok_or(())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardQuery {
    pub suite: String,
    pub stage: Stage,
    pub shard: Shard,
}

/// Which tests are a shard's. The last takes all that no other has, so a test with no record is never lost.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShardPlan {
    /// There are no durations on record, so each takes as many.
    Even,
    Only(Vec<String>),
    AllBut(Vec<String>),
}
