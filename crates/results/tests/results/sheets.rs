use lockstep_results::{Catalogue, Code, Durations, Sheet, TestResult, Verdicts};
use proptest::prelude::*;
use strum::VariantArray;

fn test(name: &str, code: Code, seconds: Option<f64>) -> TestResult {
    TestResult {
        name: name.into(),
        code,
        seconds,
        output: if code.is_failure() { format!("{name} é") } else { String::new() },
    }
}

/// Stores the catalogue's changed pages as the server does, and packs the tests.
fn store(pages: &mut Vec<Vec<u8>>, tests: &[TestResult], room: usize) -> Sheet {
    let (mut catalogue, names) = (Catalogue::read(pages).unwrap(), Vec::from_iter(tests.iter().map(|it| &*it.name)));
    for (index, page) in catalogue.add(&names, room).unwrap() {
        pages.truncate(index);
        pages.push(page);
    }
    Sheet::pack(tests, &catalogue.numbers(names.into_iter())).unwrap()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_run_is_read_back_whatever_names_came_before_and_after_and_whether_or_not_they_had_room(
        runs in prop::collection::vec(
            (prop::collection::vec(("[a-c]{0,3}", prop::sample::select(Code::VARIANTS)), 0..30), 0..20_usize),
            1..6,
        ),
    ) {
        let (mut pages, mut stored) = (Vec::new(), Vec::new());
        for (mut tests, room) in runs {
            tests.sort();
            let tests = Vec::from_iter(tests.iter().map(|(name, code)| test(name, *code, Some(1.5))));
            stored.push((store(&mut pages, &tests, room), tests));
        }

        let mut catalogue = Catalogue::read(&pages).unwrap();
        for (sheet, tests) in &stored {
            prop_assert_eq!(&sheet.unpack(&mut catalogue).unwrap(), tests);
        }
        let distinct = std::collections::BTreeSet::from_iter(catalogue.names());
        prop_assert_eq!(distinct.len(), catalogue.len());
    }

    #[test]
    fn a_duration_keeps_three_digits(exponent in -3.0..6.0_f64) {
        let seconds = 10_f64.powf(exponent);
        let sheet = store(&mut Vec::new(), &[test("a", Code::Pass, Some(seconds))], 1);
        let kept = Durations::read(&sheet.durations).unwrap().seconds(0).unwrap();
        prop_assert!((kept - seconds).abs() <= (seconds * 0.005).max(0.0005) + 1e-9, "{kept}");
    }
}

#[test]
fn a_run_like_the_last_adds_one_page_and_costs_few_bytes_a_result() {
    let run = |count: usize| Vec::from_iter((0..count).map(|it| test(&format!("Suite :: {it:05}"), Code::Pass, None)));
    let mut pages = Vec::new();
    store(&mut pages, &run(5000), usize::MAX);
    let before = pages.clone();

    let sheet = store(&mut pages, &run(5001), usize::MAX);

    assert_eq!((pages.len(), &pages[..2]), (3, &before[..2]));
    assert!(sheet.verdicts.len() + sheet.durations.len() + sheet.outputs.len() < 200);
    assert_eq!(sheet.unpack(&mut Catalogue::read(&pages).unwrap()).unwrap(), run(5001));
    assert_eq!(Verdicts::read(&sheet.verdicts).unwrap().find(5000), Some((5000, Code::Pass)));
}

#[test]
fn a_stored_sheet_stays_readable() {
    let frame = |plain: &[u8]| zstd::bulk::compress(plain, 1).unwrap();
    let outputs = frame(b"\x02\0\x04b \xc3\xa9");
    let sheet = Sheet {
        verdicts: frame(b"\x02\x01\x01\x01\0\x01\x02\x01\x08\x01\x01b"),
        durations: [frame(b"\x04\0"), frame(b"\x1b\0")].concat(),
        outputs: [&[1, outputs.len() as u8][..], &outputs].concat(),
    };
    let mut catalogue = Catalogue::read(&[frame(b"\x02\x01x\x01a")]).unwrap();

    assert_eq!(
        sheet.unpack(&mut catalogue).unwrap(),
        [test("a", Code::FlakyPass, Some(1.5)), test("b", Code::Xpass, None)]
    );
}
