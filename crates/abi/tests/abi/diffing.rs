use std::io::Cursor;

use lockstep_abi::{Change, Library, Rules, Surface};

use crate::build::{compile, functions, library};

fn diff(old: &Library, new: &Library) -> Vec<Change> {
    lockstep_abi::diff(old, new, &Rules::default())
}

fn messages(old: &Library, new: &Library) -> Vec<String> {
    diff(old, new).into_iter().map(|change| change.message).collect()
}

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
fn only_an_evident_rename_is_one_change() {
    let [old, new] = ["urCommandBufferEnqueueExp urFinish", "urEnqueueCommandBufferExp urFlush"]
        .map(|names| library(&functions(names), ""));
    let expected = [
        "urFinish is no longer exported",
        "urCommandBufferEnqueueExp is now urEnqueueCommandBufferExp",
        "urFlush is new",
    ];
    assert_eq!(messages(&old, &new), expected);
}

#[test]
fn cxx_names_are_demangled_and_a_constructors_symbols_are_one_change() {
    let old = library(&functions("_ZN4sycl5queueC1Ev _ZN4sycl5queueC2Ev _ZN4sycl4waitEi"), "");
    let new = library(&functions("_ZN4sycl4waitEl"), "");
    assert_eq!(
        messages(&old, &new),
        ["sycl::queue::queue() is no longer exported", "sycl::wait(int) is now sycl::wait(long)"]
    );
    assert_eq!(diff(&old, &new)[0].old.as_deref(), Some("_ZN4sycl5queueC1Ev _ZN4sycl5queueC2Ev"));
}

#[test]
fn a_namespace_marks_what_it_holds_and_not_what_takes_it_as_an_argument() {
    let rules = Rules { experimental: vec!["experimental".to_owned()], ..Rules::default() };
    for (symbol, surface) in [
        ("_ZN4sycl12experimental1fEv", Surface::Experimental),
        ("_ZTVN4sycl12experimental5graphE", Surface::Experimental),
        ("_ZN4sycl1fENS_12experimental5graphE", Surface::Stable),
        ("_ZN4sycl1fINS_12experimental5graphEEEvv", Surface::Stable),
    ] {
        let changes = lockstep_abi::diff(&library(&functions(symbol), ""), &library("", ""), &rules);
        assert_eq!(changes[0].surface, surface, "{changes:?}");
    }
}

#[test]
fn a_new_soname_and_a_resized_variable_break() {
    let build = |source, soname| Library::read(Cursor::new(compile(source, "", &["-shared", soname]))).unwrap();
    let (old, new) = (build("int table[2];", "-Wl,-soname,libx.so.8"), build("int table[3];", "-Wl,-soname,libx.so.9"));
    assert_eq!(changes(&old, &new), ["breaking soname-changed libx.so.8", "breaking data-changed table"]);
    assert_eq!(messages(&old, &new), ["libx.so.8 is now libx.so.9", "table goes from 8 to 12 bytes"]);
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
    assert_eq!(changes(&old, &library(&functions("a b c"), "V2 { *; };")), ["breaking version-renamed V1"]);
    assert_eq!(diff(&old, &library(&functions("a b c"), "V2 { *; };"))[0].affected, ["V1", "a", "b", "c"]);
    assert_eq!(
        changes(&old, &library(&functions("a b"), "V2 { *; };")),
        ["breaking version-renamed V1", "breaking function-removed c"]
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
