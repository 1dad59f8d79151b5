use std::collections::BTreeMap;

use lockstep_workflow::{Event, evaluate, parse};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::triggers::listening;
use crate::{push, scope, workflow};

const SAMPLE: &str = "\
on: { push: { branches: ['rel-[0-9]+', '**/x'] } }
env: &env { A: '${{ format(github.event_name, 1) }}' }
jobs:
  a:
    if: always()
    strategy: { matrix: { n: [1, 2], exclude: [n: 1], include: [m: 3] } }
    runs-on: ['${{ matrix.n }}']
    steps:
      - run: |
          echo ${{ join(matrix.*, 'é') }}
        env: *env
";

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "${{", "}}", "'", "(", ")", "[", "]", "{", "}", ",", ".", "*", "!", "&&", "<", "-", ": ", "\n", "\r", " ",
    "é", "0", "?", "\\", "*env", "<<", "github", "case(", "format(", "'{0}'", "true",
];

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 500, ..Default::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_file_is_planned_or_refused_at_a_place_in_it(
        edits in prop::collection::vec((any::<Index>(), select(PIECES)), 1..4),
    ) {
        let mut source = SAMPLE.to_owned();
        for (place, piece) in edits {
            source.insert_str(source.floor_char_boundary(place.index(source.len())), piece);
        }
        match parse("ci.yml", source.as_bytes()) {
            Ok(workflow) => prop_assert!(!workflow.next_jobs(&push(), &BTreeMap::new()).is_empty()),
            Err(errors) => {
                let lines = 1..=source.split(['\n', '\r']).count();
                prop_assert!(!errors.is_empty() && errors.iter().all(|error| lines.contains(&error.line)));
            }
        }
    }

    #[test]
    fn parentheses_change_no_value(pieces in prop::collection::vec(select(PIECES), 1..5)) {
        let (expression, contexts) = (pieces.concat(), push());
        if let Ok(value) = evaluate(&expression, &scope(&contexts)) && !expression.trim().is_empty() {
            prop_assert_eq!(evaluate(&format!("({expression})"), &scope(&contexts)), Ok(value));
        }
    }

    #[test]
    fn any_text_survives_quoting_and_json(text in ".*") {
        let expression = format!("fromJSON(toJSON('{}'))", text.replace('\'', "''"));
        prop_assert_eq!(evaluate(&expression, &scope(&push())), Ok(json!(text)));
    }

    #[test]
    fn an_escaped_pattern_matches_only_its_own_text(name in "[ -~é]{1,8}") {
        let pattern: String = name.chars().flat_map(|c| ['\\', c]).collect();
        let workflow = workflow(&listening(&json!({"push": {"tags": pattern}}).to_string()));
        let starts = |git_ref: String| workflow.is_triggered_by(&Event::Push { git_ref: &git_ref, changed: None });
        prop_assert_eq!([1, 2].map(|times| format!("refs/tags/{}", name.repeat(times))).map(starts), [true, false]);
    }
}
