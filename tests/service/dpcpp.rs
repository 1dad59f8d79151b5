//! The same service with Intel's real DPC++: a 3 GB toolchain, and SYCL kernels that run on the CPU.

use std::path::Path;

use crate::world::{Process, assert_has, lockstep};

#[tokio::test]
#[ignore = "installs two releases of DPC++; run scripts/test --real"]
async fn the_example_keeps_its_features_with_lockstep_and_loses_them_without() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/dpcpp");

    let with = Process::start("demo", lockstep(&["demo", "--once", "--sample"]).arg(&example)).end_at_leisure().await;
    let mut by_hand = tokio::process::Command::new(example.join("without-lockstep"));
    let without = Process::start("by hand", &mut by_hand).end_at_leisure().await;

    assert_eq!((with.code, without.code), (Some(0), Some(0)));
    assert_has(&with.stdout, &["#1 success", "#2 action_required"]);
    assert_has(&with.stderr, &["running on cpu", "ABI breaks"]);
    assert_has(&without.stdout, &["Lost in the build stage: opencl_dev_kit preview-breaking-changes-supported"]);
}
