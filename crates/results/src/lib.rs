//! What a test step found: the result of each test, the features that the suite probed, and whether
//! the results can be trusted to be whole. Everything reads from a stream; nothing here opens a file.

mod features;
mod lit;
mod step;
mod test_result;

pub use features::Features;
pub use lit::{LitOutput, ReportError, read_lit_report, scan_lit_output};
pub use step::StepResults;
pub use test_result::{Code, TestResult};
