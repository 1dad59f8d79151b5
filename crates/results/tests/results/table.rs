use lockstep_results::table::{self, Table};
use lockstep_results::{Code, TestResult};
use strum::VariantArray;

fn test(name: &str, code: Code, output: &str) -> TestResult {
    TestResult { name: name.into(), code, seconds: Some(1.5), output: output.into() }
}

fn sent(table: &Table) -> Table {
    serde_json::from_str(&serde_json::to_string(table).unwrap()).unwrap()
}

#[test]
fn a_stored_table_stays_readable_and_one_that_is_cut_short_is_refused() {
    let stored = b"\x01\x01\x15\x1e\x28\xb5\x2f\xfd\x20\x15\xa9\0\0\x01\x01t\x05XPASS\x01\0\0\0\0\0\0\xf8\x3f\x02no";

    assert_eq!(table::unpack(stored).unwrap(), [test("t", Code::Xpass, "no")]);
    assert!((0..stored.len()).all(|length| table::unpack(&stored[..length]).is_err()));
    for count in [0, 2] {
        assert!(table::unpack(&[&[count], &stored[1..]].concat()).is_err(), "its rows are not {count}");
    }
}

#[test]
fn every_code_survives_in_a_table_of_any_length() {
    for count in [0, 1, 2048, 2049, 7000] {
        let codes = Code::VARIANTS.iter().cycle().take(count).enumerate();
        let tests: Vec<_> = codes.map(|(index, code)| test(&index.to_string(), *code, "é")).collect();
        assert_eq!(table::unpack(&table::pack(&tests).unwrap()).unwrap(), tests);
    }
}

#[test]
fn a_small_table_can_not_fill_the_memory() {
    let tests = vec![test("t", Code::Fail, &"x".repeat(4000)); 1000];
    let packed = table::pack(&tests).unwrap();

    assert_eq!(table::unpack(&packed).unwrap(), tests);
    assert!(matches!(table::unpack(&packed[..packed.len() / 2]), Err(table::Error::TooDense)));
}

#[test]
fn a_table_arrives_sorted_and_is_stored_as_it_last_was() {
    let [a, b] = ["a", "b"].map(|name| test(name, Code::Pass, ""));
    let stored = |table: &Table| table::unpack(&table.packed().unwrap()).unwrap();

    let arrived = sent(&vec![b.clone(), a.clone()].into());
    assert_eq!((&arrived[..], stored(&arrived)), (&[a.clone(), b.clone()][..], vec![a.clone(), b]));

    let mut changed = sent(&arrived);
    changed.pop();
    assert_eq!(stored(&changed), [a]);
}
