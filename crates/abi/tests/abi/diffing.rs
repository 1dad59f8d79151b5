use lockstep_abi::{Library, Surface, diff};
use serde_json::json;

use crate::build::{functions, library};

fn changes(old: &Library, new: &Library) -> Vec<String> {
    diff(old, new).iter().map(|change| format!("{} {} {}", change.verdict, change.kind, change.subject)).collect()
}

#[test]
fn a_new_body_is_no_change() {
    let script = "V1 { *; };";
    let old = library("int f(void) { return 1; }", script);
    assert_eq!(diff(&old, &library("static int two = 2; int f(void) { return two; }", script)), []);
}

#[test]
fn a_rename_is_a_removal_and_an_addition() {
    let [old, new] = ["urCommandBufferEnqueueExp", "urEnqueue"].map(|name| library(&functions(name), "V1 { *; };"));
    let expected = json!([
        {
            "kind": "function-removed", "subject": "urCommandBufferEnqueueExp",
            "verdict": "breaking", "surface": "experimental",
        },
        { "kind": "function-added", "subject": "urEnqueue", "verdict": "compatible", "surface": "stable" },
    ]);
    assert_eq!(serde_json::to_value(diff(&old, &new)).unwrap(), expected);
}

#[test]
fn a_variable_that_becomes_a_function_is_gone() {
    let (data, function) = (library("int x;", ""), library(&functions("x"), ""));
    assert_eq!(changes(&data, &function), ["breaking data-removed x", "compatible function-added x"]);
    assert_eq!(changes(&function, &data), ["breaking function-removed x", "compatible data-added x"]);
}

#[test]
fn a_renamed_node_is_one_change_and_hides_no_removal() {
    let old = library(&functions("a b c"), "V1 { *; };");
    assert_eq!(changes(&old, &library(&functions("a b c"), "V2 { *; };")), ["breaking version-removed V1"]);
    assert_eq!(
        changes(&old, &library(&functions("a b"), "V2 { *; };")),
        ["breaking version-removed V1", "breaking function-removed c"]
    );
}

#[test]
fn a_symbol_that_leaves_a_living_node_is_removed() {
    let source = functions("a b");
    let old = library(&source, "V1 { a; b; };");
    assert_eq!(changes(&old, &library(&source, "V1 { a; }; V2 { b; } V1;")), ["breaking function-removed b"]);
    let emptied = changes(&old, &library(&source, "V1 {}; V2 { a; b; } V1;"));
    assert_eq!(emptied, ["breaking function-removed a", "breaking function-removed b"]);
}

#[test]
fn gaining_versions_is_harmless_and_losing_them_is_not() {
    let (plain, versioned) = (library(&functions("a"), ""), library(&functions("a"), "V1 { a; };"));
    assert_eq!(diff(&plain, &versioned), []);
    assert_eq!(changes(&versioned, &plain), ["breaking version-removed V1"]);
}

#[test]
fn only_a_whole_word_marks_a_name_as_experimental() {
    let experimental = "urFooExp urGetCommandBufferExpProcAddrTable urUSMExp ur_exp_foo UR_EXP_FOO expFoo urFooEXP";
    let stable = "urExportMemory urRegexp ur_export UR_EXPORT REGEXP urIndexPool _ZN4sycl3expEf";
    for (names, surface) in [(experimental, Surface::Experimental), (stable, Surface::Stable)] {
        let changes = diff(&library(&functions(names), ""), &library("", ""));
        assert_eq!(changes.len(), 7);
        assert!(changes.iter().all(|change| change.surface == surface), "{changes:?}");
    }
}
