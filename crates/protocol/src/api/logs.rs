//! A log by its lines, which count from 1.

use super::{JobRow, answered, asked};
use crate::AttemptId;

asked! {
    pub struct LinesQuery {
        pub id: AttemptId,
        /// The first line wanted. Without it, the log's end is given.
        pub from: Option<u32>,
        /// From 1 to 5000; 1000 unless given. Fewer come if they are long.
        pub limit: Option<u32>,
    }

    pub struct LogSearch {
        pub id: AttemptId,
        /// Letter case doesn't count.
        pub text: String,
        pub cursor: Option<String>,
    }
}

answered! {
    pub struct LogWindow {
        pub job: JobRow,
        pub lines: Vec<LogLine>,
        pub total_lines: i64,
        pub bytes: i64,
        /// The first line that reports an error.
        pub first_error: Option<i64>,
        /// Why the attempt was lost, if it was, and the job's last one if that is another.
        pub loss: Option<String>,
        pub later_attempt: Option<AttemptId>,
        /// More may come.
        pub is_live: bool,
        /// It has outlived the server's `retention.logs`.
        pub has_expired: bool,
    }

    pub struct LogLine {
        pub number: i64,
        /// With its colour codes. A line of over 4096 bytes is cut, and ends in an ellipsis.
        pub text: String,
    }
}
