//! What a test step can tell by itself. Whose fault a failure is takes the history, and is left to the gate.

use lockstep_protocol::{Stage, TestReport};

pub const LOST: &str = "Lost feature";
const LINES_SHOWN: usize = 50;

/// `lost` is unknown where there was nothing to compare.
pub fn findings(report: &TestReport, lost: Option<Vec<String>>, failure: Option<&String>) -> Vec<String> {
    let mut lines =
        vec![format!("Results of {} ({}): {}", report.suite, report.stage, report.results.describe_counts())];
    if lost.is_none() && report.stage == Stage::RunOnly {
        lines.push(
            "Features were not compared: that takes a build stage of this suite, and feature notes in both".to_owned(),
        );
    }
    for feature in lost.into_iter().flatten() {
        lines.push(format!("{LOST} {feature}: the build stage lacked it, so the tests that need it were never built"));
    }
    for library in &report.linking.libraries {
        if let Some((found, how)) = library.found.as_ref().zip(library.led_astray.as_ref()) {
            lines.push(format!("{} resolves to {found}, and not to the toolchain's own, {how}", library.name));
        }
    }
    lines.extend(report.results.failures().take(LINES_SHOWN).map(|test| format!("Failing test {}", test.name)));
    lines.extend(failure.map(|cause| format!("The step fails: {cause}")));
    lines.iter().map(|line| line.replace(char::is_control, " ")).collect()
}

/// As a block of code, in which a test's name can't be markup.
pub fn markdown(findings: &[String]) -> String {
    format!("\n### Lockstep\n\n{}\n", findings.iter().map(|line| format!("    {line}\n")).collect::<String>())
}
