use lockstep_workflow::Event;

use crate::{RUNS, assert_says, errors, workflow};

pub fn listening(on: &str) -> String {
    format!("on: {on}\njobs: {{ a: {{ {RUNS} }} }}")
}

fn starts(on: &str, event: Event) -> bool {
    workflow(&listening(on)).is_triggered_by(&event)
}

#[test]
fn patterns_are_not_globs() {
    for (patterns, matching, other) in [
        ("'*.md'", "README.md", "docs/a.md"),
        ("'**/docs/**'", "docs/a/b", "mydocs/a"),
        ("'**.td'", "llvm/lib/X86.td", "X86_td"),
        ("'a.cp?p'", "a.cp", "a.cpxp"),
        ("'v[1-3]+.x'", "v12.x", "v4.x"),
        (r"'libc\+\+/*'", "libc++/a", "libcc/a"),
        ("'sycl/**', '!sycl/doc/**', 'sycl/doc/*.def'", "sycl/doc/a.def", "sycl/doc/a.md"),
    ] {
        let on = format!("{{ push: {{ paths: [{patterns}] }} }}");
        let changes = |path: &str| starts(&on, Event::Push { git_ref: "refs/heads/x", changed: Some(&[path.into()]) });
        assert!(changes(matching) && !changes(other), "{patterns}");
    }
    for (pattern, cause) in [("+a", "repeat"), ("[a", "has no `]`"), ("[z-a]", "ranges"), ("!a", "matches nothing")] {
        assert_says(&errors(listening(&format!("{{ push: {{ tags: '{pattern}' }} }}")))[0], cause);
    }
}

#[test]
fn filtering_only_branches_leaves_out_tags_and_the_reverse() {
    for (filters, expected) in [
        ("", [true, true, true]),
        ("branches: main", [true, false, false]),
        ("branches-ignore: main", [false, true, false]),
        ("tags: 'v*'", [false, false, true]),
        ("branches: main, tags-ignore: nightly", [true, false, true]),
        ("paths: 'src/**'", [false, false, true]),
    ] {
        let on = format!("{{ push: {{ {filters} }} }}");
        let refs = ["refs/heads/main", "refs/heads/topic", "refs/tags/v1"];
        assert_eq!(refs.map(|git_ref| starts(&on, Event::Push { git_ref, changed: Some(&[]) })), expected, "{filters}");
    }
    assert!(starts("{ push: { paths: x } }", Event::Push { git_ref: "refs/heads/new", changed: None }));
}

#[test]
fn a_pull_request_must_pass_every_filter() {
    let changed = ["README.md".to_owned(), "main.cpp".to_owned()];
    let event = |action, base_branch, files| Event::PullRequest { action, base_branch, changed: &changed[..files] };
    let on = "{ pull_request: { branches: main, paths-ignore: '*.md' } }";
    assert!(starts(on, event("synchronize", "main", 2)));
    assert!(!starts(on, event("synchronize", "main", 1)));
    assert!(!starts(on, event("synchronize", "release", 2)));
    assert!(!starts(on, event("labeled", "main", 2)));
    assert!(starts("{ pull_request: { types: labeled } }", event("labeled", "main", 2)));
    assert!(!starts("push", event("opened", "main", 2)));
}
