//! Workflows with the files that they use. The caller does the reading: it adds what is wanted until nothing is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use crate::call::Call;
use crate::diagnostic::{Position, Problem, describe, quote, unknown};
use crate::syntax::{parse_action, parse_workflow};
use crate::{Definition, Diagnostic, Outline, Reference, Severity, Workflow};

/// As on GitHub.
const MAX_LEVELS: usize = 10;
const MAX_CALLED: usize = 50;
const MAX_ACTIONS: usize = 200;

const GOES_WITHOUT: &str = "no step uses a `lockstep/*` action, so this workflow goes without one PATH and \
    LD_LIBRARY_PATH in all stages, lost features, triage of its tests, and the ABI check of its libraries";

pub(crate) type Called = BTreeMap<Reference, Arc<Workflow>>;

#[derive(Default)]
pub struct Library {
    files: BTreeMap<Reference, File>,
}

enum File {
    Workflow(Arc<Workflow>),
    Action(Box<Definition>),
    Invalid(Vec<Diagnostic>),
    /// Why it can't be read.
    Absent(String),
}

impl File {
    fn read(reference: &Reference, bytes: Result<&[u8], String>) -> Self {
        let file = match bytes {
            Err(cause) => Ok(Self::Absent(cause)),
            Ok(bytes) if reference.is_action_file() => {
                parse_action(&reference.to_string(), bytes).map(|action| Self::Action(action.into()))
            }
            Ok(bytes) => parse_workflow(reference, bytes).map(|workflow| Self::Workflow(workflow.into())),
        };
        file.unwrap_or_else(Self::Invalid)
    }
}

/// What a workflow uses, directly or not.
#[derive(Default)]
pub struct Uses {
    /// They are in the library, and valid or not.
    pub found: BTreeSet<Reference>,
    /// Not in the library yet.
    pub wanted: BTreeSet<Reference>,
}

impl Library {
    /// Adds a file's bytes, or the reason that there are none.
    pub fn add(&mut self, reference: &Reference, bytes: Result<&[u8], String>) {
        self.files.insert(reference.clone(), File::read(reference, bytes));
    }

    /// As [`Self::add`], on all cores.
    pub fn add_all(&mut self, files: Vec<(Reference, Result<Vec<u8>, String>)>) {
        let read = |(reference, bytes): (Reference, Result<Vec<u8>, String>)| {
            let file = File::read(&reference, bytes.as_deref().map_err(String::clone));
            (reference, file)
        };
        self.files.par_extend(files.into_par_iter().with_max_len(1).map(read));
    }

    /// The workflow by itself, whose calls lead nowhere yet.
    pub fn get(&self, reference: &Reference) -> Result<&Workflow, Vec<Diagnostic>> {
        let problem = match self.files.get(reference) {
            Some(File::Workflow(workflow)) => return Ok(workflow),
            Some(File::Invalid(errors)) => return Err(errors.clone()),
            Some(File::Absent(cause)) => Problem::new(Position::START, cause),
            _ => Problem::new(Position::START, "this is not a workflow"),
        };
        Err(describe(Severity::Error, &reference.to_string(), "", [&problem]))
    }

    pub fn uses(&self, root: &Reference) -> Uses {
        let (mut uses, mut pending) = (Uses::default(), vec![root.clone()]);
        while let Some(reference) = pending.pop() {
            let outline = match self.files.get(&reference) {
                None => {
                    uses.wanted.insert(reference);
                    continue;
                }
                Some(File::Absent(_)) => continue,
                _ if uses.found.len() > MAX_CALLED + MAX_ACTIONS || !uses.found.insert(reference) => continue,
                Some(File::Invalid(_)) => continue,
                Some(File::Action(action)) => &action.outline,
                Some(File::Workflow(workflow)) => {
                    pending.extend(workflow.calls().take(MAX_CALLED + 1).map(|call| call.target.value.clone()));
                    &workflow.outline
                }
            };
            pending.extend(outline.actions.iter().take(MAX_ACTIONS).map(|used| self.action_file(&used.action.value)));
        }
        uses
    }

    /// The workflow, ready to plan, with the warnings of all that it uses. What was never added is not checked.
    pub fn link(&self, root: &Reference) -> Result<Workflow, Vec<Diagnostic>> {
        let (warnings, called) = self.examine(root)?;
        Ok(Workflow { warnings, called: Arc::new(called), ..self.get(root)?.clone() })
    }

    fn examine(&self, root: &Reference) -> Result<(Vec<Diagnostic>, Called), Vec<Diagnostic>> {
        let mut linker =
            Linker { library: self, called: BTreeMap::new(), heights: BTreeMap::new(), errors: Vec::new() };
        let workflow = self.get(root)?;
        linker.follow(workflow, &mut vec![root]);
        if !linker.errors.is_empty() {
            return Err([linker.errors, workflow.warnings.clone()].concat());
        }
        let (Uses { found, wanted }, mut warnings, mut uses_lockstep) = (self.uses(root), Vec::new(), false);
        for file in [root].into_iter().chain(found.iter().filter(|other| *other != root)).map(|it| &self.files[it]) {
            let (own, outline) = match file {
                File::Workflow(workflow) => (&workflow.warnings, Some(&workflow.outline)),
                File::Action(action) => (&action.warnings, Some(&action.outline)),
                // As on GitHub, a broken action fails only the step that reaches it.
                File::Invalid(errors) => (errors, None),
                File::Absent(_) => continue,
            };
            warnings.extend(own.iter().cloned().chain(outline.into_iter().flat_map(|it| self.check_actions(it))));
            uses_lockstep |= outline.is_some_and(|outline| outline.uses_lockstep);
        }
        if !uses_lockstep && wanted.is_empty() && workflow.triggers.starts_by_itself() {
            warnings.extend(workflow.outline.describe(Severity::Note, [&Problem::new(workflow.jobs_at, GOES_WITHOUT)]));
        }
        Ok((warnings, linker.called))
    }

    /// All that there is to say of a file, be it a workflow or an action.
    pub fn diagnostics(&self, root: &Reference) -> Vec<Diagnostic> {
        match self.files.get(root) {
            Some(File::Action(action)) => [action.warnings.clone(), self.check_actions(&action.outline)].concat(),
            _ => self.examine(root).map_or_else(|errors| errors, |(warnings, _)| warnings),
        }
    }

    fn action_file(&self, action: &Reference) -> Reference {
        let [usual, other] = action.action_files();
        if matches!(self.files.get(&usual), Some(File::Absent(_))) { other } else { usual }
    }

    /// GitHub only warns of these too. An earlier step may even write the action.
    fn check_actions(&self, outline: &Outline) -> Vec<Diagnostic> {
        let mut problems = BTreeSet::new();
        for used in &outline.actions {
            let (at, name) = (used.action.at, quote(&format!("./{}", used.action.value)));
            match self.files.get(&self.action_file(&used.action.value)) {
                Some(File::Absent(_)) => {
                    let cause = "has no `action.yml` here, so the step fails unless an earlier one puts it there";
                    problems.insert(Problem::new(at, format!("{name} {cause}")));
                }
                Some(File::Action(action)) => {
                    let names = Vec::from_iter(action.inputs.iter().map(|input| input.name.as_str()));
                    let strays = used.inputs.iter().filter(|given| !names.contains(&given.value.as_str()));
                    problems.extend(strays.map(|given| Problem::new(given.at, unknown("input", &given.value, &names))));
                    for input in action.inputs.iter().filter(|input| input.required && input.default.is_none()) {
                        if used.inputs.iter().all(|given| given.value != input.name) {
                            problems.insert(Problem::new(at, format!("{name} needs the input {}", quote(&input.name))));
                        }
                    }
                }
                _ => {}
            }
        }
        outline.describe(Severity::Warning, &problems)
    }
}

struct Linker<'a> {
    library: &'a Library,
    called: Called,
    /// How many levels each workflow that has been followed makes, itself included.
    heights: BTreeMap<&'a Reference, usize>,
    errors: Vec<Diagnostic>,
}

impl<'a> Linker<'a> {
    /// `callers` ends with this workflow. Returns its height.
    fn follow(&mut self, workflow: &'a Workflow, callers: &mut Vec<&'a Reference>) -> usize {
        let (mut problems, mut height) = (BTreeSet::new(), 0);
        for call in workflow.calls() {
            match self.enter(call, callers, &mut problems) {
                Ok(below) => height = height.max(below),
                Err(message) => _ = problems.insert(Problem::new(call.target.at, message)),
            }
        }
        self.errors.extend(workflow.outline.describe(Severity::Error, &problems));
        height + 1
    }

    fn enter(
        &mut self,
        call: &'a Call,
        callers: &mut Vec<&'a Reference>,
        problems: &mut BTreeSet<Problem>,
    ) -> Result<usize, String> {
        let target = &call.target.value;
        let name = quote(&target.to_string());
        if let Some(start) = callers.iter().position(|caller| *caller == target) {
            let cycle = Vec::from_iter(callers[start..].iter().map(|caller| quote(&caller.to_string())));
            return Err(format!("the workflows form a cycle: {} calls {name}", cycle.join(" calls ")));
        }
        let called = match self.library.files.get(target) {
            None => return Ok(1),
            Some(File::Absent(cause)) => return Err(format!("cannot read {name}: {cause}")),
            Some(File::Action(_)) => return Err(format!("{name} is an action, which only a step can use")),
            Some(File::Workflow(called)) => called,
            Some(File::Invalid(errors)) => {
                if self.heights.insert(target, 1).is_none() {
                    self.errors.extend_from_slice(errors);
                }
                return Ok(1);
            }
        };
        let interface =
            called.triggers.call.as_ref().ok_or_else(|| format!("{name} lacks `workflow_call` in its `on`"))?;
        problems.extend(call.check(interface));
        if callers.len() + self.heights.get(target).unwrap_or(&1) > MAX_LEVELS {
            return Err(format!("with {name}, workflows call one another more than {MAX_LEVELS} levels deep"));
        }
        if !self.heights.contains_key(target) {
            if self.called.len() == MAX_CALLED {
                return Err(format!("with {name}, more than {MAX_CALLED} workflows are called"));
            }
            self.called.insert(target.clone(), called.clone());
            callers.push(target);
            let height = self.follow(called, callers);
            callers.pop();
            self.heights.insert(target, height);
        }
        Ok(self.heights[target])
    }
}
