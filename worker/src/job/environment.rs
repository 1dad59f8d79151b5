//! The one function that builds a step's environment, in every stage and on every worker.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use lockstep_protocol::{Layout, StepEnvironment};
use lockstep_store::Digest;
use lockstep_workflow::unknown;

use super::Variables;

const PATH: &str = "PATH";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
pub const LISTS: [&str; 2] = [PATH, LIBRARY_PATH];

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Toolchain {
    /// As the job sees it.
    pub root: String,
    /// There is none for one that no server has stored.
    pub tree: Option<Digest>,
    pub layout: Layout,
}

/// All that a step's variables come from, but for its own `env:`.
#[derive(Default)]
pub struct Environment {
    /// The worker's or the image's, with Lockstep's defaults.
    pub host: Variables,
    /// `GITHUB_*` and `RUNNER_*`, which as on GitHub nothing can set otherwise.
    pub fixed: Variables,
    /// `env:` of the container.
    pub container: Variables,
    /// `env:` of the workflow and the job.
    pub job: Variables,
    /// From `GITHUB_ENV`.
    pub exported: Variables,
    /// From `GITHUB_PATH`, oldest first.
    pub added_paths: Vec<String>,
    /// By name, oldest first.
    pub toolchains: IndexMap<String, Toolchain>,
    /// What the policy takes off both lists once there is a toolchain.
    pub dropped: Vec<String>,
    /// In a dry run, a step may have set any variable that is not here.
    pub has_unknown_exports: bool,
}

impl Toolchain {
    /// The variables that it sets, as a job on a machine with these two lists would have them.
    pub fn environment(self, path: String, library_path: String) -> BTreeMap<String, String> {
        let host = [(PATH.to_owned(), path), (LIBRARY_PATH.to_owned(), library_path)].into();
        Environment { host, toolchains: [(String::new(), self)].into(), ..Environment::default() }
            .for_step(&Variables::new())
    }

    fn variables(&self) -> Variables {
        let own = self.layout.env.iter().map(|(name, value)| (name.clone(), value.replace("{root}", &self.root)));
        own.chain([("LOCKSTEP_TOOLCHAIN".to_owned(), self.root.clone())]).collect()
    }

    pub(crate) fn directories(&self, list: &str) -> impl DoubleEndedIterator<Item = String> {
        let directories = if list == PATH { &self.layout.bin } else { &self.layout.lib };
        directories.iter().map(|directory| format!("{}/{directory}", self.root).trim_end_matches("/.").to_owned())
    }
}

impl Environment {
    pub fn for_step(&self, step: &Variables) -> BTreeMap<String, String> {
        let of_toolchains: Vec<_> = self.toolchains.values().map(Toolchain::variables).collect();
        let weakest_first: Vec<_> = [&self.host, &self.container, &self.job, &self.exported]
            .into_iter()
            .chain(&of_toolchains)
            .chain([step, &self.fixed])
            .collect();
        let mut variables: BTreeMap<_, _> =
            weakest_first.iter().copied().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();

        for list in LISTS {
            let leading = self.toolchains.values().rev().flat_map(|toolchain| toolchain.directories(list));
            let added = self.added_paths.iter().rev().filter(|_| list == PATH);
            // Without a toolchain the strongest setting replaces the others, as in Actions. With one, they all follow
            // it, so that a stage which sets the list still finds all that a stage which doesn't would.
            let settings = weakest_first.iter().rev().filter_map(|layer| layer.get(list));
            let settings = settings.take(if self.toolchains.is_empty() { 1 } else { usize::MAX });
            let following = added
                .chain(settings)
                .flat_map(|value| value.split(':'))
                .filter(|element| !self.drops(element))
                .map(str::to_owned);
            // An empty element would mean the current directory.
            let elements: IndexSet<_> = leading.chain(following).filter(|element| !element.is_empty()).collect();
            if elements.is_empty() {
                variables.remove(list);
            } else {
                variables.insert(list.to_owned(), Vec::from_iter(elements).join(":"));
            }
        }
        variables
    }

    /// In a dry run, after a step that would have started a process.
    pub fn add_unknown_exports(&mut self, may_add_paths: bool) {
        self.has_unknown_exports = true;
        self.added_paths.extend(may_add_paths.then(|| unknown::value("GITHUB_PATH")));
    }

    fn drops(&self, element: &str) -> bool {
        let element = path_clean::clean(element);
        !self.toolchains.is_empty()
            && self.dropped.iter().any(|dropped| element.is_absolute() && element.starts_with(dropped))
    }

    /// What is stored of the variables that [`Self::for_step`] gave.
    pub fn record(&self, variables: &BTreeMap<String, String>) -> StepEnvironment {
        StepEnvironment {
            path: variables.get(PATH).cloned().unwrap_or_default(),
            ld_library_path: variables.get(LIBRARY_PATH).cloned().unwrap_or_default(),
            toolchains: self
                .toolchains
                .iter()
                .filter_map(|(name, toolchain)| Some((name.clone(), toolchain.tree?)))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn toolchain(name: &str) -> (String, Toolchain) {
        let layout = Layout { bin: vec!["bin".into()], lib: vec!["lib".into(), "lib64".into()], ..Layout::default() };
        (name.to_owned(), Toolchain { root: format!("/t/{name}"), tree: None, layout })
    }

    const LIST: &str = "(/a|/b|/c|/t/old/lib|/t/old/bin|)(:(/a|/b|/c|/t/new/lib|)){0,3}";

    fn layer() -> impl Strategy<Value = Variables> {
        let pairs = prop::collection::vec(("PATH|LD_LIBRARY_PATH", LIST), 0..3);
        pairs.prop_map(|pairs| pairs.into_iter().collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn toolchains_lead_whatever_else_sets_the_lists(
            host in layer(), job in layer(), exported in layer(), step in layer(),
            added_paths in prop::collection::vec(LIST, 0..3),
        ) {
            let toolchains = [toolchain("old"), toolchain("new")].into();
            let environment = Environment { host, job, exported, added_paths, toolchains, ..Environment::default() };
            let variables = environment.for_step(&step);

            let leading = [(PATH, "/t/new/bin:/t/old/bin"), (LIBRARY_PATH, "/t/new/lib:/t/new/lib64:/t/old/lib:/t/old/lib64")];
            for (list, leading) in leading {
                prop_assert!(variables[list].starts_with(leading), "{}", variables[list]);
                let elements: Vec<_> = variables[list].split(':').collect();
                prop_assert!(!elements.contains(&""));
                for layer in [&environment.host, &environment.job, &environment.exported, &step] {
                    for brought in layer.get(list).into_iter().flat_map(|value| value.split(':')) {
                        prop_assert!(brought.is_empty() || elements.contains(&brought));
                    }
                }
            }
        }
    }
}
