//! What a test step found: the result of each test, the features that the suite probed, and whether
//! the results can be trusted to be whole. Everything reads from a stream; nothing here opens a file.

mod backend;
mod catalogue;
mod devices;
mod failure;
mod features;
mod lit;
mod report;
mod saved;
mod sheet;
mod step;
pub mod table;
mod test_result;

pub use catalogue::Catalogue;
pub use devices::Device;
pub use features::Features;
pub use lit::{LitOutput, scan_lit_output, without_timestamp};
pub use report::{ReportError, read_report};
pub use saved::{Saved, for_each_file, open_saved, read_log};
pub use sheet::{Durations, Sheet, Verdicts};
pub use step::StepResults;
pub use test_result::{Code, TestResult, gtest_filter, name_pattern};

const BYTE_ORDER_MARK: &str = "\u{feff}";
