use lockstep_results::{Code, ReportError, read_report};

use crate::suite::{FAILS, PASSES, Suite};

const TO_XML: &str = "LIT_OPTS='-j1 --order=lexical' lit --xunit-xml-output $REPORTS/r.xml";

#[test]
fn lits_xml_gives_the_names_and_codes_of_its_json() {
    let suite = Suite::new(&[("a", PASSES), ("b", "XFAIL: *\nRUN: true"), ("c", "REQUIRES: gpu\nRUN: true")]);
    let stories = ["lit", TO_XML].map(|lit| {
        let results =
            suite.run(&format!("mkdir -p x/y; echo 'RUN: echo \"]]>\" && false' >x/y/d.test; {lit} .")).results();
        assert_eq!((&results.incomplete, results.tests[2].missing_features()), (&None, vec!["gpu"]));
        let failures: Vec<_> = results.failures().map(|test| test.signature()).collect();
        (failures, results.tests.iter().map(|test| (test.name.clone(), test.code)).collect::<Vec<_>>())
    });
    assert_eq!(stories[0], stories[1]);
}

#[test]
fn lits_xml_alone_shows_that_a_run_was_cut_short() {
    let suite = Suite::new(&[("a", FAILS), ("b", PASSES), ("c", PASSES)]);
    let ran = suite.run(&format!("{TO_XML} . --max-failures 1 --filter-out c.test >/dev/null 2>&1"));
    ran.assert_incomplete("cut short");
    assert_eq!(ran.results().counts(), [(Code::Skipped, 1), (Code::Excluded, 1), (Code::Fail, 1)].into());
}

#[test]
fn other_programs_xml_is_read() {
    let xml = r#"<testsuite name="all" errors="1"><testsuite name="inner">
        <testcase classname="pkg.Math" name="adds" time="1.5"><system-out>noise</system-out></testcase>
        <testcase classname="pkg.Math" name="divides"><error message="short">1 &lt; &#50;</error></testcase>
        <testcase name="rounds"><failure message="only this"/><skipped/></testcase>
    </testsuite></testsuite>"#;
    let tests = read_report(xml.as_bytes()).unwrap();
    let read: Vec<_> = tests.iter().map(|test| (&*test.name, test.code, test.seconds, test.output.trim())).collect();
    let expected = [
        ("pkg.Math.adds", Code::Pass, Some(1.5), ""),
        ("pkg.Math.divides", Code::Unresolved, None, "1 < 2"),
        ("inner.rounds", Code::Fail, None, "only this"),
    ];
    assert_eq!(read, expected);
}

#[test]
fn xml_that_cannot_be_trusted_is_refused_with_its_cause() {
    for (xml, cause) in [
        (r#"<!DOCTYPE t [<!ENTITY e "text">]><testsuite name="&e;"/>"#, "DOCTYPE"),
        ("<testsuite>&nbsp;</testsuite>", "nbsp"),
        ("<html></html>", "<html>"),
        ("<testsuite/><testsuite/>", "second document"),
        ("<testsuite><testcase></testsuite>", "testcase"),
        (r#"<testsuite failures="1"><testcase name="a"/></testsuite>"#, "counts failures"),
        (&"<testsuite>".repeat(100), "nested"),
    ] {
        let error = read_report(xml.as_bytes()).unwrap_err();
        assert!(matches!(&error, ReportError::Malformed(why) if why.contains(cause)), "{error}");
    }
}
