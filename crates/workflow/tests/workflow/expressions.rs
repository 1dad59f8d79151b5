use lockstep_workflow::{Condition, ExpressionError, Scope, Status, Template, Variables, evaluate};
use serde_json::{Value, from_value, json};

use crate::{assert_says, contexts, scope};

fn eval(expression: &str) -> Result<Value, ExpressionError> {
    let pools = json!([{"Name": "cuda", "gpus": 2}, {"name": "pvc"}]);
    let contexts = contexts(json!({"vars": {"pools": pools}, "env": {"proxy": "lower", "PROXY": "upper"}}));
    evaluate(expression, &scope(&contexts))
}

#[test]
fn expressions_have_githubs_values() {
    for (expression, expected) in [
        ("'CUDA' == 'cuda' && '0x20' == 32 && '' == false", json!(true)),
        ("'inf' == Infinity || 'gpu' < 1 || NaN == NaN", json!(false)),
        ("vars.missing.deeper || 'it''s unset'", json!("it's unset")),
        ("0 && fromJSON('never read')", json!(0)),
        ("!'false'", json!(false)),
        ("VARS.pools.*.NAME", json!(["cuda", "pvc"])),
        ("vars.pools['0'].gpus >= 2", json!(true)),
        ("env.PROXY", json!("upper")),
        ("vars.pools == vars.pools", json!(true)),
        ("fromJSON('[]') == fromJSON('[]')", json!(false)),
        ("contains(vars.pools.*.name, 'PVC') && !contains(vars.pools.*.name, 'pv')", json!(true)),
        ("startsWith('sycl-rel', 'SYCL') && endsWith(120, 20)", json!(true)),
        ("join(vars.pools.*.name, '+')", json!("cuda+pvc")),
        ("format('{{{1}}} {0}', null, vars)", json!("{Object} ")),
        ("format('{0} {1} {2}', 0.30000000000000004, 1e15, 0.000025)", json!("0.3 1E+15 2.5E-05")),
        ("toJSON(vars.pools.*.gpus)", json!("[\n  2\n]")),
        ("case(1 > 2, 'a', 2 > 1, 'b', 'c')", json!("b")),
    ] {
        assert_eq!(eval(expression), Ok(expected), "{expression}");
    }
}

#[test]
fn mistakes_are_explained() {
    for (expression, cause) in [
        ("var.pools", "did you mean `vars`?"),
        ("startWith('a', 'b')", "did you mean `startsWith`?"),
        ("env.a == \"b\"", "single quotes"),
        ("env.a = 1", "expected an operator"),
        ("contains('a')", "too few arguments"),
        ("format('{1}', 0)", "no argument for `{1}`"),
        ("fromJSON(env.unset)", "empty text"),
        ("hashFiles('*.lock')", "`hashFiles` needs a job's workspace"),
    ] {
        assert_says(eval(expression).unwrap_err(), cause);
    }
}

#[test]
fn expressions_are_bounded_in_length_depth_and_output() {
    assert_says(eval(&format!("'{}'", "x".repeat(21_000))).unwrap_err(), "longer than 21000");
    for deep in ["(".repeat(9000), "!".repeat(9000), format!("env{}", ".a".repeat(9000)), "1<".repeat(9000)] {
        assert_says(eval(&deep).unwrap_err(), "more than 50 levels");
    }
    for call in ["format('{0}{0}{0}', ", "toJSON("] {
        assert_says(eval(&format!("{}'x'{}", call.repeat(40), ")".repeat(40))).unwrap_err(), "more than 4 MiB");
    }
}

#[test]
fn a_condition_needs_success_unless_it_asks_about_the_status() {
    let contexts = contexts(json!({}));
    for (source, expected) in [
        ("", [true, false, false, false]),
        ("'always()'", [true, false, false, false]),
        ("${{ false }}", [false, false, false, false]),
        ("${{ false }} && ${{ false }}", [true, false, false, false]),
        ("failure()", [false, true, false, false]),
        ("${{ !Cancelled() }}", [true, true, false, true]),
        ("always()", [true, true, true, true]),
    ] {
        let condition: Condition = from_value(json!(source)).unwrap();
        let statuses = [Status::Success, Status::Failure, Status::Cancelled, Status::Skipped];
        assert_eq!(
            statuses.map(|status| condition.decide(&Scope { status, ..Scope::new(&contexts) }).unwrap().unwrap()),
            expected
        );
        assert_eq!(json!(condition), json!(source));
    }
}

#[test]
fn templates_give_text_flags_minutes_and_mappings() {
    let contexts = contexts(json!({"matrix": {"jobs": 8, "soft": "false", "env": {"CC": "clang", "N": 1}}}));
    let scope = &scope(&contexts);
    let template = |source: &str| from_value::<Template>(json!(source)).unwrap();
    assert_eq!(template("-j${{ matrix.jobs }} ${{ '}}' }}${{ steps.none }}").render(scope).unwrap(), "-j8 }}");
    assert_eq!(template("${{ matrix.soft }}").flag(scope), Ok(false));
    assert_eq!(template("${{ matrix.jobs > 4 }}").flag(scope), Ok(true));
    assert_says(template("${{ matrix.jobs }}").flag(scope).unwrap_err(), "expected true or false");
    assert_eq!(template("0.5").minutes(scope).unwrap().as_secs(), 30);
    for source in ["0", "-1", "1e300", "soon", "${{ NaN }}", "${{ true }}"] {
        assert_says(template(source).minutes(scope).unwrap_err(), "a number of minutes");
    }

    let render = |source| from_value::<Variables>(source).unwrap().render(scope);
    assert_eq!(json!(render(json!("${{ matrix.env }}")).unwrap()), json!({"CC": "clang", "N": "1"}));
    assert_says(render(json!({"ALL": "${{ matrix.env }}"})).unwrap_err(), "`ALL` is a list or mapping");
}
