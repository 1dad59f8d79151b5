//! Masks a job's report, as its log is. Each struct is taken apart by name, so that a new field can't be forgotten.

use lockstep_protocol::{Annotation, Ending, Report, StepEnvironment, StepReport, TestReport};
use lockstep_results::{StepResults, TestResult};

use super::Log;

pub fn redact(report: &mut Report, log: &Log) {
    // The actions refuse a secret in what they put into publications and caches.
    let Report {
        has_sickened_worker: _,
        ending,
        steps,
        outputs,
        tests,
        publications: _,
        caches: _,
        models: _,
        headers: _,
    } = report;
    let mut dropped = Vec::new();
    log.with_masks(|masks| {
        outputs.retain(|name, value| {
            let has_secret = masks.hide(value);
            dropped.extend(has_secret.then(|| name.clone()));
            !has_secret
        });
        if let Ending::Failed(cause) | Ending::Abandoned(cause) | Ending::CannotStart { cause, .. } = ending {
            masks.hide_pieces(cause);
        }
        let results = tests.iter_mut().flat_map(|test| test.results.tests.iter_mut().chain(&mut test.retried));
        results.filter(|result| !result.output.is_empty()).for_each(|result| masks.hide_pieces(&mut result.output));
        let mut hide = |text: &mut String| _ = masks.hide(text);
        steps.iter_mut().for_each(|step| redact_step(step, &mut hide));
        tests.iter_mut().for_each(|test| redact_tests(test, &mut hide));
    });
    dropped
        .iter()
        .for_each(|name| log.say(&format!("Warning: the output {name:?} holds a secret, so it is left out.")));
}

fn redact_step(step: &mut StepReport, hide: &mut impl FnMut(&mut String)) {
    let StepReport {
        name,
        error,
        environment,
        annotations,
        summary,
        outcome: _,
        tolerated: _,
        skipped_for_failure: _,
        seconds: _,
        is_hand_off: _,
    } = step;
    [name, summary].into_iter().chain(error).for_each(&mut *hide);
    if let Some(StepEnvironment { path, ld_library_path, toolchains: _ }) = environment {
        [path, ld_library_path].into_iter().for_each(&mut *hide);
    }
    for Annotation { title, message, file, level: _, lines: _ } in annotations {
        [title, message].into_iter().chain(file).for_each(&mut *hide);
    }
}

fn redact_tests(test: &mut TestReport, hide: &mut impl FnMut(&mut String)) {
    let TestReport { suite, command, exit, results, retried, step: _, stage: _, shard: _, linking: _ } = test;
    let StepResults { tests, incomplete, features: _, unnamed: _, devices: _ } = results;
    [suite, command].into_iter().chain(exit).chain(incomplete).for_each(&mut *hide);
    for TestResult { name, output, code: _, seconds: _ } in tests.iter_mut().chain(retried) {
        [name, output].into_iter().for_each(&mut *hide);
    }
}
