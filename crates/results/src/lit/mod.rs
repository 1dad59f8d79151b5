//! lit tells its story in two halves. The JSON report has each test's result; only the printed output
//! has the probed features and the number of tests that never ran.

mod lines;
mod notes;
mod output;
mod quotes;
mod roll;
mod summary;
mod wording;

pub use lines::without_timestamp;
pub use output::{LitOutput, broken_suite, scan_lit_output, scan_lit_output_with};
