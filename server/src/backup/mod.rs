//! An installation as one file, which either database can be restored from.
//!
//! It is a tar archive, compressed with zstd:
//!
//! ```text
//! lockstep-backup.json         the version of the database's schema
//! store/<repository>/<object>  packs and manifests, before and after the tables
//! tables/<table>/<number>      JSON: the names of the columns, and some rows
//! end                          without it the archive was cut short
//! ```

mod restore;
mod save;

use serde::{Deserialize, Serialize};

pub use restore::restore;
pub use save::save;

use crate::database::Cell;

const HEADER: &str = "lockstep-backup.json";
const END: &str = "end";

#[derive(Serialize, Deserialize)]
struct Header {
    schema: usize,
    /// Of the program that wrote it.
    version: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

/// What has been copied so far.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub rows: u64,
    pub objects: u64,
    pub bytes: u64,
    /// Objects that the database names, and the store no longer has.
    pub lost: u64,
}
