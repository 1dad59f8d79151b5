//! A job that calls a reusable workflow, and what that workflow declares for its callers.

use serde_json::{Map, Value as Json};

use crate::data::Data;
use crate::diagnostic::{Located, Problem, quote, unknown};
use crate::inputs::{self, Input};
use crate::{Contexts, Reference, Scope, Variables};

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub target: Located<Reference>,
    /// Located by their keys.
    pub with: Vec<Located<(String, Data)>>,
    pub secrets: Secrets,
}

#[derive(Clone, Debug)]
pub(crate) enum Secrets {
    Inherit,
    Named { names: Vec<Located<String>>, values: Variables },
}

/// `on.workflow_call`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interface {
    pub inputs: Vec<Input>,
    /// Each with whether it is required.
    pub secrets: Vec<(String, bool)>,
    pub outputs: Variables,
}

impl Call {
    /// All that is wrong with the call whatever its expressions give.
    pub fn check(&self, interface: &Interface) -> Vec<Problem> {
        let mut problems = Vec::new();
        let missing = |kind: &str, name: &str| {
            let workflow = quote(&self.target.value.to_string());
            Problem::new(self.target.at, format!("{workflow} needs the {kind} {}", quote(name)))
        };
        for given in &self.with {
            let fits = given.try_with(|(name, value)| {
                let input = inputs::find(&interface.inputs, name)?;
                match value.is_constant().then(|| value.evaluate(&Scope::new(&Contexts::new()))) {
                    Some(Ok(json)) => input.convert((&json).into()).map(drop),
                    _ => Ok(()),
                }
            });
            problems.extend(fits.err());
        }
        let is_given = |input: &Input| self.with.iter().any(|given| given.value.0.eq_ignore_ascii_case(&input.name));
        let lacking = interface.inputs.iter().filter(|input| input.must_be_given() && !is_given(input));
        problems.extend(lacking.map(|input| missing("input", &input.name)));

        if let Secrets::Named { names, .. } = &self.secrets {
            let declared = Vec::from_iter(interface.secrets.iter().map(|(name, _)| name.as_str()));
            let strays = names.iter().filter(|given| !declared.iter().any(|it| it.eq_ignore_ascii_case(&given.value)));
            problems.extend(strays.map(|given| Problem::new(given.at, unknown("secret", &given.value, &declared))));
            let is_given = |name: &str| names.iter().any(|given| given.value.eq_ignore_ascii_case(name));
            let lacking = interface.secrets.iter().filter(|(name, required)| *required && !is_given(name));
            problems.extend(lacking.map(|(name, _)| missing("secret", name)));
        }
        problems
    }

    /// The `inputs` context of the called workflow.
    pub fn inputs(&self, interface: &Interface, scope: &Scope) -> Result<Json, Problem> {
        let evaluate = |given: &Located<(String, Data)>| {
            given.try_with(|(name, value)| value.evaluate(scope).map(|json| (name.clone(), json)))
        };
        let given: Map<_, _> = self.with.iter().map(evaluate).collect::<Result<_, _>>()?;
        self.target.try_with(|_| inputs::resolve(&interface.inputs, &given, scope))
    }
}
