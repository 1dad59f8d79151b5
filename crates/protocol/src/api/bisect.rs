//! One test over stored toolchains, down to the commit that broke it.

use super::{Commit, answered, asked};
use crate::{BisectionId, BisectionState, JobId, Outcome, RunId, Sha};

asked! {
    pub struct Bisect {
        pub repository: Option<String>,
        /// Its whole name, or the path after its suite's.
        pub test: String,
        /// A tag, branch or commit with whose toolchain it passes.
        pub good: String,
        /// A later one with whose toolchain it fails.
        pub bad: String,
        /// Without it, one on which the test has failed.
        pub pool: Option<String>,
        /// How often it is run with each toolchain, from 1 to 500. One failure makes that toolchain bad.
        pub times: Option<u32>,
    }

    pub struct BisectionQuery {
        pub id: BisectionId,
    }
}

answered! {
    pub struct Bisection {
        pub id: BisectionId,
        pub repository: String,
        pub test: String,
        pub pool: String,
        /// The run whose job, and whose copy of the test, every probe uses.
        pub run: RunId,
        pub state: BisectionState,
        /// How it stands, in a sentence.
        pub message: String,
        /// How many commits of the range have a stored toolchain.
        pub toolchains: usize,
        pub probes: Vec<Probe>,
        /// These three are known once its state is `found`.
        pub last_good: Option<Sha>,
        pub first_bad: Option<Sha>,
        /// The commits after the last good one, up to the first bad one: the newest 200.
        pub suspects: Vec<Commit>,
    }

    pub struct Probe {
        pub commit: Sha,
        pub job: JobId,
        /// There is none while it runs.
        pub outcome: Option<Outcome>,
    }
}
