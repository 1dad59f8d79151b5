//! Headers and models that are broken, or made to do harm.

use std::fs;
use std::sync::LazyLock;

use lockstep_abi::{HeaderError, Headers, Rules, diff_headers, markdown_table};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::build::header;

#[test]
fn a_header_that_does_not_compile_gives_the_compilers_message_at_its_line() {
    for (text, words) in [("\n\nunknown_t f(void);", "unknown type name"), ("\n\n#include \"absent.h\"", "absent.h")] {
        let error = header(text).unwrap_err();
        assert!(error.is_bad_input());
        assert!(error.to_string().contains("api.h:3:") && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn a_host_file_is_refused_and_never_quoted() {
    let root = TempDir::new().unwrap();
    let (include, private) = (root.path().join("include"), root.path().join("private"));
    fs::create_dir(&include).unwrap();
    fs::write(&private, "int hunter2;\n").unwrap();
    std::os::unix::fs::symlink(&private, include.join("link.h")).unwrap();
    for text in [
        format!("#include {private:?}"),
        "#include \"../private\"".to_owned(),
        "#include \"link.h\"".to_owned(),
        format!("#line 1 {private:?}\n#error here"),
        format!("#line 1 {private:?}\nnot C"),
        format!(r#"__asm__(".inc" "bin \"{}\"");"#, private.display()),
        format!(r#"__asm__(".include \"{}\"");"#, private.display()),
        format!(r#"int x __attribute__((section(".data\n.incbin \"{}\"\n#"))) = 1;"#, private.display()),
    ] {
        fs::write(include.join("api.h"), &text).unwrap();
        let error = Headers::compile(&include, &["api.h".to_owned()], &[]).unwrap_err();
        assert!(matches!(error, HeaderError::HostFile(_) | HeaderError::AssemblerFile(_)), "{text}: {error}");
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[test]
fn nothing_of_a_header_reaches_the_assembler() {
    header(r#"__asm__(".err"); int x __attribute__((section(".data\n.err\n#"))) = 1; void f(void) { asm(".err"); }"#)
        .unwrap();
}

#[test]
fn headers_that_loop_reach_a_limit() {
    let doubling = |step: fn(u32, u32) -> String| (1..40).map(|n| step(n, n - 1)).collect::<String>();
    for text in [
        "#include \"api.h\"\n#include \"api.h\"".to_owned(),
        format!("#define M0 {}\n{}M39", "x".repeat(400), doubling(|n, m| format!("#define M{n} M{m} M{m}\n"))),
        format!("typedef int t0;{}", doubling(|n, m| format!("typedef void (*t{n})(t{m}, t{m});"))),
        format!("int {}p;", "*".repeat(500)),
    ] {
        let error = header(&text).unwrap_err();
        assert!(matches!(error, HeaderError::Limit(_)), "{error}");
    }
}

#[test]
fn an_include_that_never_ends_runs_out_of_time() {
    let include = TempDir::new().unwrap();
    mkfifoat(CWD, include.path().join("pipe"), Mode::RWXU).unwrap();
    fs::write(include.path().join("api.h"), "#include \"pipe\"").unwrap();
    let error = Headers::compile(include.path(), &["api.h".to_owned()], &[]).unwrap_err();
    assert!(error.to_string().contains("5 seconds"), "{error}");
}

const SAMPLE: &str =
    "#define N 1\nenum e { A, B }; typedef struct s { struct s *a; enum e b : 2; char c[3]; } t; t *f(t);";
static MODEL: LazyLock<Headers> = LazyLock::new(|| header(SAMPLE).unwrap());

#[test]
fn a_model_with_an_endless_name_is_refused() {
    let text = serde_json::to_string(&*MODEL).unwrap().replace("\"s\"", &format!("\"{}\"", "s".repeat(600)));
    assert!(serde_json::from_str::<Headers>(&text).is_err());
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_forged_model_can_be_compared(forgeries in prop::collection::vec(any::<(Index, Index)>(), 1..12)) {
        let mut forged = serde_json::to_value(&*MODEL).unwrap();
        for (place, choice) in forgeries {
            let mut leaves = leaves(&mut forged);
            let leaf = leaves.swap_remove(place.index(leaves.len()));
            match leaf {
                Value::Number(_) => *leaf = json!(choice.get(&[0, 1, u64::from(u32::MAX), u64::MAX])),
                Value::String(_) => *leaf = json!(choice.get(&["", "a", "A", "é(", "struct s", &i128::MIN.to_string()])),
                _ => {}
            }
        }
        if let Ok(forged) = serde_json::from_value::<Headers>(forged) {
            let rules = Rules::default();
            prop_assert_eq!(diff_headers(&forged, &forged, &rules), []);
            for changes in [diff_headers(&MODEL, &forged, &rules), diff_headers(&forged, &MODEL, &rules)] {
                prop_assert_eq!(markdown_table(&changes).lines().skip(2).count(), changes.len());
            }
        }
    }
}
