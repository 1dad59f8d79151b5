//! A finished run as text.

use lockstep_protocol::RunDetail;

pub fn render(run: &RunDetail) -> String {
    let mut lines = Vec::new();
    lines.extend(run.problems.iter().chain(&run.warnings).cloned());
    for job in &run.jobs {
        let conclusion = job.conclusion.map_or_else(|| job.state.to_string(), |conclusion| conclusion.to_string());
        let why = job.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        lines.push(format!("{conclusion:<10} {}{why}", job.name));
    }
    for finding in run.findings.iter().map(|detail| &detail.finding) {
        let weight = if finding.blocking { "blocking" } else { "note" };
        lines.push(format!("{weight:<10} {} {}: {}", finding.kind, finding.subject, finding.message));
    }
    lines.push(run.headline.clone());
    lines.join("\n")
}
