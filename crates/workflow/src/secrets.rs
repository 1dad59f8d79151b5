//! Which secrets a job gets. No plan holds a secret: only the expressions that lead to one.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::expression::Term;
use crate::{Action, Contexts, ExpressionError, JobSpec, Scope, Template, Variables};

const TOKEN: &str = "GITHUB_TOKEN";

/// A calling job's `secrets:`, with the contexts that it sees besides the run's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub contexts: Contexts,
    pub secrets: Variables,
}

/// What expressions take from one context.
#[derive(Default)]
struct Demand {
    names: Vec<String>,
    /// It is passed whole, or indexed by something computed.
    is_for_all: bool,
}

impl Demand {
    fn add(&mut self, template: &Template, context: &str) {
        let before = self.names.len();
        self.names.extend(
            template
                .lookups()
                .filter(|(_, path)| path.len() == 2 && path[0] == context)
                .map(|(_, path)| path[1].to_owned()),
        );
        let mentions = template.terms().filter(|(_, term)| matches!(term, Term::Context(name) if name == context));
        self.is_for_all |= mentions.count() > self.names.len() - before;
    }

    fn names(&self, name: &str) -> bool {
        self.names.iter().any(|named| named.eq_ignore_ascii_case(name))
    }

    fn covers(&self, name: &str) -> bool {
        self.is_for_all || self.names(name)
    }
}

impl JobSpec {
    pub fn reads_secrets(&self) -> bool {
        let demand = self.demand("secrets");
        demand.is_for_all || !demand.names.is_empty()
    }

    /// Any action may take the token as the default of an input.
    pub fn needs_token(&self) -> bool {
        let (mut secrets, mut github) = (self.demand("secrets"), self.demand("github"));
        for handover in self.handovers.iter().filter(|_| self.reads_secrets()) {
            handover.secrets.0.visit(&mut |template| {
                secrets.add(template, "secrets");
                github.add(template, "github");
            });
        }
        secrets.covers(TOKEN)
            || github.names("token")
            || self.steps.iter().any(|step| matches!(step.action, Action::Uses { .. }))
    }

    /// Its `secrets` context: of those that its callers hand on, the ones that it names.
    pub fn secrets(
        &self,
        of_run: &Contexts,
        mut secrets: IndexMap<String, String>,
        token: Option<&str>,
    ) -> Result<IndexMap<String, String>, ExpressionError> {
        let with_token = |mut secrets: IndexMap<_, _>| {
            secrets.extend(token.map(|token| (TOKEN.to_owned(), token.to_owned())));
            secrets
        };
        let mut contexts = self.all_contexts(of_run);
        contexts["github"]["token"] = json!(token);
        for handover in &self.handovers {
            contexts.extend(handover.contexts.clone());
            contexts.insert("secrets".to_owned(), json!(with_token(secrets)));
            secrets = handover.secrets.render(&Scope::new(&contexts))?;
        }
        let demand = self.demand("secrets");
        Ok(with_token(secrets).into_iter().filter(|(name, _)| demand.covers(name)).collect())
    }

    fn demand(&self, context: &str) -> Demand {
        let mut demand = Demand::default();
        self.visit(&mut |template| demand.add(template, context));
        demand
    }
}
