use lockstep_abi::{Change, Headers, Rules, Surface, Verdict, diff_headers, markdown_table};

use crate::build::header;

fn diff(old: &str, new: &str) -> Vec<Change> {
    diff_headers(&header(old).unwrap(), &header(new).unwrap(), &Rules::default())
}

#[track_caller]
fn check(old: &str, new: &str, expected: &[&str]) {
    let changes: Vec<_> =
        diff(old, new).iter().map(|change| format!("{}: {}", change.verdict, change.message)).collect();
    assert_eq!(changes, expected);
}

fn table(name: &str, slots: &str) -> String {
    let slots: String = slots.split(' ').map(|slot| format!("void (*{slot})(void);\n")).collect();
    format!("typedef struct {name} {{\n{slots}}} {name};\n")
}

#[test]
fn comments_order_attributes_and_spelling_are_no_change() {
    let old = "#include <stdint.h>\n#define N 16\n#define A_FLAGS_MASK 1\nint f(uint32_t a);\nvoid g();";
    let new = "\u{feff}#include <stdio.h>\r\n#define N (1 << 4)\r\n#define A_FLAGS_MASK 3\r\n/* Why. */\r\n\
               [[deprecated(\"use \\\"f\\\";\")]] void g(void);\r\n__attribute__((visibility(\"default\"))) int f(unsigned b);";
    check(old, new, &[]);
}

#[test]
fn a_signature_is_compared_through_its_typedefs() {
    check("void f(void *);", "void f(void **);", &["breaking: f has another signature"]);
    check("void f(char *);", "void f(const char *);", &["source-only: f changes only in its qualifiers"]);
    let with = |of| format!("typedef {of} count; count f(void);");
    check(
        &with("int"),
        &with("long"),
        &["breaking: f has another signature", "breaking: count goes from int to long int"],
    );
    check("int f(int);", "int f(int, ...);", &["breaking: f has another signature"]);
    check("int f(void);", "int f(void) __asm__(\"f2\");", &["breaking: f now links as f2"]);
}

#[test]
fn every_form_of_declaration_is_found() {
    let types = "typedef int fn(int); struct s { int x; };";
    let old = "fn a, *b; int (c)(void); void (*d(int))(int); extern struct s e[2]; unsigned long const *f(void), g;\n\
               __typeof__(int) h(void); static inline int i(void) { __asm__ volatile(\"nop\"); return 1; } int j = sizeof(int[2]);";
    let changes = diff(&format!("{types}{old}"), types);
    let mut found: Vec<_> =
        changes.iter().map(|change| (&*change.subject, change.verdict == Verdict::Breaking)).collect();
    found.sort_unstable();
    assert_eq!(found, ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"].map(|name| (name, name != "i")));
}

#[test]
fn a_rename_is_one_change() {
    check("int urQueueWait(int);", "int urQueueWaitAll(int);", &["breaking: urQueueWait is now urQueueWaitAll"]);
    check("enum e { A, B };", "enum e { A, C };", &["source-only: B is now C"]);
    check("struct s { int a; };", "struct s { int b; };", &["source-only: s.a is now b"]);
    let with = |name| format!("typedef struct {name} {{ struct {name} *next; }} {name}; void f({name} *);");
    check(&with("node"), &with("link"), &["source-only: node is now link"]);
    check("struct a { int x; };", "struct b { long y; };", &["breaking: a is removed", "compatible: b is new"]);
}

#[test]
fn layout_is_the_compilers() {
    let plain = "struct s { char a; int b; int c; };";
    let packed = ["breaking: s.b moves from byte 4 to byte 1, which moves s.c"];
    check(plain, &format!("#pragma pack(1)\n{plain}"), &packed);
    check(
        "struct s { int a; };",
        "struct __attribute__((aligned(16))) s { int a; };",
        &["breaking: s goes from 4 to 16 bytes"],
    );
    let bits = |width| format!("struct s {{ int a : {width}; int b : 2; }};");
    check(&bits(3), &bits(4), &["breaking: s.a goes from int : 3 to int : 4, which moves s.b"]);
    let inner = |of| format!("typedef struct {{ union {{ {of} a; long b; }}; struct {{ {of} c; }} d; }} s;");
    check(
        &inner("int"),
        &inner("float"),
        &["breaking: s.a goes from int to float", "breaking: s.d.c goes from int to float"],
    );
    check("struct s { long a; int b; };", "struct s { long a; int b, c; };", &["breaking: s.c is inserted at the end"]);
    check(
        "struct s { int a; };",
        "struct s;\nstruct s *f(void);",
        &["breaking: s is now opaque", "compatible: f is new"],
    );
}

#[test]
fn a_table_may_grow_only_at_its_end() {
    let with = |slots| table("x_dditable_t", slots);
    check(&with("a b"), &with("a b c"), &["compatible: x_dditable_t.c is new"]);
    check(&table("x", "a"), &table("x", "a b"), &["breaking: x.b is inserted at the end"]);
    check(&with("a b c"), &with("a c"), &["breaking: x_dditable_t.b is removed, which moves x_dditable_t.c"]);

    let [change] = &diff(&with("a b c"), &with("a newExp b c"))[..] else { panic!("one cause is one change") };
    assert_eq!(change.message, "x_dditable_t.newExp is inserted before b, which moves the 2 members after it");
    assert_eq!(change.affected, ["x_dditable_t.b", "x_dditable_t.c"]);
    assert_eq!((change.surface, change.file.as_deref(), change.line), (Surface::Stable, Some("api.h"), Some(3)));
    assert_eq!(change.new.as_deref(), Some("void (*newExp)(void)"));
    assert_eq!(diff(&with("a bExp"), &with("a c bExp"))[0].surface, Surface::Experimental);
}

#[test]
fn enumerators_and_constants_keep_their_values() {
    let shifted =
        ["breaking: B goes from 1 to 2, and those after it shift by as much (2 of them)", "compatible: X is new"];
    check("enum { A, B, C, D };", "enum { A, X, B, C, D };", &shifted);
    check("enum e { A = -1, B };", "enum e { A = -1 };", &["breaking: B is removed"]);
    check(
        "#define A 1\n#define B (A + 1)",
        "#define A 2\n#define B (A + 1)",
        &["breaking: A goes from 1 to 2", "breaking: B goes from 2 to 3"],
    );
    check(
        "#define A \"x\"\n#define B 1",
        "#define A \"y\"",
        &["breaking: A goes from \"x\" to \"y\"", "source-only: B is removed"],
    );
    assert_eq!(diff("enum exp_e { A };", "enum exp_e { A = 1 };")[0].surface, Surface::Experimental);
}

#[test]
fn the_rules_hold_all_that_is_particular_to_one_api() {
    let with =
        |value, slots| header(&format!("enum {{ X_API_VERSION_CURRENT = {value} }};{}", table("ops", slots))).unwrap();
    let verdicts = |rules: &str| {
        let changes = diff_headers(&with(1, "a"), &with(2, "a b"), &serde_json::from_str(rules).unwrap());
        changes.iter().map(|change| change.verdict).collect::<Vec<_>>()
    };
    assert_eq!(verdicts("{}"), [Verdict::Breaking; 2]);
    assert_eq!(verdicts(r#"{ "growable": ["op*"], "api_version_change": "compatible" }"#), [Verdict::Compatible; 2]);
    assert_eq!(verdicts(r#"{ "ignored": ["ops", "X_*"] }"#), []);
}

#[test]
fn a_removal_points_at_its_nearest_survivor() {
    let [change] = &diff("int a(void);\n\n\n\nint b(int n);\nint c(void);", "int a(void);\nint c(void);")[..] else {
        panic!()
    };
    assert_eq!((change.line, change.old.as_deref(), &change.new), (Some(2), Some("int b(int n)"), &None));
}

#[test]
fn an_identity_survives_unrelated_edits_and_not_a_different_break() {
    let identity = |old: &str, new: &str| diff(old, new)[0].identity();
    let with = |slots| table("x_dditable_t", slots);
    let inserted = identity(&with("a b"), &with("a n b"));
    assert_eq!(
        inserted,
        identity(&format!("int f(void);\n{}", with("z a b c")), &format!("int f(void);\n{}", with("z a n b c")))
    );
    assert_ne!(inserted, identity(&with("a b"), &with("n a b")));
    let renumbered = identity("enum { A = 1, B = 5 };", "enum { A = 2, B = 5 };");
    assert_eq!(renumbered, identity("enum { A = 1, B = 5, C };", "enum { A = 2, B = 5, C };"));
    assert_ne!(renumbered, identity("enum { A = 1, B = 5 };", "enum { A = 3, B = 5 };"));
    assert_ne!(renumbered, identity("enum { A = 1, B = 5 };", "enum { A = 2, B = 6 };"));
    assert_ne!(identity("void f(int);", "void f(long);"), identity("void f(int);", "void f(char);"));
}

#[test]
fn a_model_survives_storage() {
    let model =
        header("#define N 1\nenum e { A }; struct o; struct s { const enum e a : 2; }; void f(struct o *);").unwrap();
    assert_eq!(serde_json::from_str::<Headers>(&serde_json::to_string(&model).unwrap()).unwrap(), model);
}

#[test]
fn a_headers_text_is_only_code_in_markdown() {
    let table = markdown_table(&diff("#define A 1", "#define A \"` @team | <b>\""));
    let row = "| breaking | stable | `A goes from 1 to \"' @team \\| <b>\"` | `#define A 1` | `#define A \"' @team \\| <b>\"` | `api.h:1` |";
    assert_eq!(table.lines().skip(2).collect::<Vec<_>>(), [row]);
}
