//! lit tells its story in two halves. The JSON report has each test's result; only the printed output
//! has the probed features and the number of tests that never ran.

mod lines;
mod notes;
mod output;
mod quotes;
mod report;
mod summary;

pub use output::{LitOutput, scan_lit_output};
pub use report::{ReportError, read_lit_report};

const BYTE_ORDER_MARK: &str = "\u{feff}";
