use lockstep_workflow::Plan;
use serde_json::json;

use crate::{RUNS, assert_says, errors, first_jobs, one_job, spec};

fn with_matrix(matrix: &str) -> String {
    one_job(&format!("strategy: {{ matrix: {{ {matrix} }} }}, {RUNS}"))
}

#[test]
fn the_product_is_cut_by_exclude_and_then_extended_by_include() {
    let legs = first_jobs(&with_matrix(
        "pool: [cuda, pvc], opt: [0, 2], exclude: [{pool: PVC, opt: '0'}],
         include: [{jobs: 4}, {pool: cuda, jobs: 8}, {pool: pvc, opt: 0}, {pool: hip}, {pool: hip, jobs: 1}]",
    ));
    let legs: Vec<_> = legs.iter().map(|leg| (leg.name.as_str(), spec(leg).contexts["matrix"].clone())).collect();
    let expected = [
        ("build (cuda, 0)", json!({"pool": "cuda", "opt": 0, "jobs": 8})),
        ("build (cuda, 2)", json!({"pool": "cuda", "opt": 2, "jobs": 8})),
        ("build (pvc, 2)", json!({"pool": "pvc", "opt": 2, "jobs": 4})),
        ("build (pvc, 0)", json!({"pool": "pvc", "opt": 0})),
        ("build (hip)", json!({"pool": "hip"})),
        ("build (hip, 1)", json!({"pool": "hip", "jobs": 1})),
    ];
    assert_eq!(legs, expected);
}

#[test]
fn an_exclude_matches_part_of_a_nested_value() {
    let legs = first_jobs(&with_matrix("cc: [{name: gcc, v: 13}, {name: icx, v: 2}], exclude: [cc: {name: gcc}]"));
    assert_eq!(Vec::from_iter(legs.iter().map(|leg| &leg.name)), ["build (icx, 2)"]);
}

#[test]
fn each_leg_evaluates_its_own_settings() {
    let legs = first_jobs(&one_job(
        "name: 'On ${{ matrix.pool[0] }}', runs-on: [Linux, '${{ matrix.pool }}'], steps: [run: make],
         timeout-minutes: '${{ strategy.job-total }}', continue-on-error: '${{ strategy.job-index == 1 }}',
         strategy: {fail-fast: false, max-parallel: 1, matrix: {pool: [[cuda], [pvc, gpu]]}}",
    ));
    let Plan::Run {
        spec,
        terms: lockstep_workflow::Terms { labels, fail_fast: false, max_parallel: Some(1), continue_on_error: true, .. },
    } = &legs[1].plan
    else {
        panic!("{legs:?}")
    };
    assert_eq!(labels, &["Linux", "pvc", "gpu"]);
    assert_eq!((legs[1].name.as_str(), spec.timeout.as_secs()), ("On pvc", 120));
}

#[test]
fn a_bad_matrix_is_an_error_with_a_position() {
    let sixteen = format!("{:?}", Vec::from_iter(0..16));
    let full = format!("a: {sixteen}, b: {sixteen}");
    assert_eq!(first_jobs(&with_matrix(&full)).len(), 256);
    for (matrix, cause) in [
        (format!("{full}, include: [a: 16]"), "more than 256 jobs"),
        ((0..40).map(|axis| format!("x{axis}: {sixteen}, ")).collect(), "only 256 jobs"),
        ("pool: [a], exclude: [pol: a]".into(), "did you mean `pool`?"),
        ("pool: [a], exclude: [pool: a]".into(), "gives no jobs"),
        (format!("{full}, include: [note: {}]", "x".repeat(5000)), "1 MiB of values"),
        ("pool: []".into(), "at least one value"),
    ] {
        let error = &errors(with_matrix(&matrix))[0];
        assert_says(error, "ci.yml:3:32: ");
        assert_says(error, cause);
    }
}

#[test]
fn legs_cannot_multiply_a_file_without_bound() {
    let matrix = with_matrix(&format!("n: {:?}", Vec::from_iter(0..256)));
    let jobs = first_jobs(&format!("{matrix}env: {{ BIG: {} }}", "x".repeat(300_000)));
    let Plan::Invalid { message } = &jobs[0].plan else { panic!("{} legs", jobs.len()) };
    assert_says(message, "ci.yml:3:3: with this job, the jobs ready to start take more than 64 MiB");
}
