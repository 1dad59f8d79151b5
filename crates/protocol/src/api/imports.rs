//! Filling the history from the runs that GitHub Actions has made.

use super::{answered, asked};

asked! {
    pub struct Import {
        pub repository: Option<String>,
        /// A date, or a length such as `30d`.
        pub since: String,
        pub cursor: Option<String>,
    }

    pub struct ImportQuery {
        pub repository: Option<String>,
    }
}

answered! {
    pub struct Listed {
        /// How many of this part's workflow runs were new to the history.
        pub new_runs: usize,
        /// The `cursor` of the next part. After the last, the server begins to read their jobs.
        pub next: Option<String>,
        /// GitHub's rate limit is reached: ask for `next` after so long.
        pub wait_seconds: u64,
    }

    pub struct ImportProgress {
        /// The commits whose jobs are still to be read.
        pub left: i64,
        /// Those that the server has given up on. Another import tries them again.
        pub failed: i64,
        /// Why one of them waits, or has failed.
        pub cause: Option<String>,
    }
}
