use lockstep_results::{Code, TestResult, table};
use strum::VariantArray;

#[test]
fn a_stored_table_keeps_its_bytes_and_one_that_is_cut_short_is_refused() {
    let stored = b"\x01\x01t\x05XPASS\x01\0\0\0\0\0\0\xf8\x3f\x02no";
    let tests = [TestResult { name: "t".into(), code: Code::Xpass, seconds: Some(1.5), output: "no".into() }];

    assert_eq!(table::encode(&tests).unwrap(), stored);
    assert_eq!(table::decode(stored).unwrap(), tests);
    assert!((0..stored.len()).all(|length| table::decode(&stored[..length]).is_err()));
}

#[test]
fn every_code_survives() {
    let test = |code: &Code| TestResult { name: String::new(), code: *code, seconds: None, output: String::new() };
    let tests: Vec<_> = Code::VARIANTS.iter().map(test).collect();
    assert_eq!(table::decode(&table::encode(&tests).unwrap()).unwrap(), tests);
}
