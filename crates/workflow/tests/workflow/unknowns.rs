use lockstep_workflow::{Condition, Contexts, Template, unknown};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{contexts, scope};

fn with_outputs(outputs: Value) -> Contexts {
    contexts(json!({ "steps": { "a": { "outputs": outputs } }, "env": { "ON": "yes" } }))
}

fn dry() -> Contexts {
    let mut contexts = with_outputs(unknown::open(json!({})));
    unknown::begin_dry_run(&mut contexts);
    contexts
}

fn expression() -> impl Strategy<Value = String> {
    let leaves = [
        "steps.a.outputs.x",
        "steps.*.outputs.x",
        "steps.a.outputs.*",
        "env.ON",
        "env.OFF",
        "''",
        "'yes'",
        "0",
        "true",
    ];
    prop::sample::select(leaves.map(str::to_owned).to_vec()).prop_recursive(3, 12, 2, |inner| {
        let shapes =
            ["(A && B)", "(A || B)", "!A", "(A == B)", "contains(A, B)", "format('{0}-', A)", "join(A)", "toJSON(A)"];
        (prop::sample::select(shapes.to_vec()), inner.clone(), inner).prop_map(|(shape, a, b)| {
            shape
                .chars()
                .map(|c| {
                    if c == 'A' {
                        a.clone()
                    } else if c == 'B' {
                        b.clone()
                    } else {
                        c.to_string()
                    }
                })
                .collect()
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_a_dry_run_calls_known_holds_whatever_a_step_gives(expression in expression(), output in "|yes|0|other") {
        let (dry, real) = (dry(), with_outputs(json!({ "x": output })));
        let condition = Condition::try_from(expression.clone()).unwrap();
        let text = Template::try_from(format!("<${{{{ {expression} }}}}>")).unwrap();

        if let Some(foreseen) = condition.decide(&scope(&dry)).unwrap() {
            prop_assert_eq!(condition.decide(&scope(&real)), Ok(Some(foreseen)));
        }
        let foreseen = text.render(&scope(&dry)).unwrap();
        prop_assert!(unknown::is_in(&foreseen) || text.render(&scope(&real)) == Ok(foreseen));
    }
}

#[test]
fn outside_a_dry_run_no_text_is_unknown() {
    let real = with_outputs(json!({ "x": unknown::value("forged") }));
    let condition = Condition::try_from("steps.a.outputs.x == 'yes'".to_owned()).unwrap();
    assert_eq!((condition.decide(&scope(&real)), condition.decide(&scope(&dry()))), (Ok(Some(false)), Ok(None)));
}
