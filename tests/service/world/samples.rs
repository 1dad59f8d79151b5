//! Repositories for the stories.

use std::path::Path;

use lockstep_fake_github::Change;

pub const WORKFLOW: &str = ".lockstep/workflows/ci.yml";

/// A workflow for pull requests and pushes. `jobs` is YAML, indented by any amount.
pub fn workflow(jobs: &str) -> Change {
    Change::file(WORKFLOW, format!("name: CI\non: [pull_request, push]\njobs:{jobs}\n"))
}

/// As [`workflow`], for the stories that need no run on trunk.
pub fn pull_workflow(jobs: &str) -> Change {
    Change::file(WORKFLOW, format!("name: CI\non: pull_request\njobs:{jobs}\n"))
}

/// A change that matters to no job.
pub fn note(text: &str) -> [Change; 1] {
    [Change::file("NOTES", text)]
}

pub fn demo_path(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/demo").join(path)
}

/// The files under one of the demo sample's directories.
pub fn demo(directory: &str) -> Vec<Change> {
    files_under(&demo_path(directory), "")
}

/// A directory's files, to be committed at `place`.
pub fn files_under(root: &Path, place: &str) -> Vec<Change> {
    let files = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let change = |entry: walkdir::DirEntry| {
        Change::executable(
            Path::new(place).join(entry.path().strip_prefix(root).unwrap()).to_str().unwrap(),
            std::fs::read(entry.path()).unwrap(),
        )
    };
    files.map(change).collect()
}

/// Builds `loader.c` and publishes it as the toolchain's `libur_loader.so`.
pub const BUILD_LOADER: &str = "
  build:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - run: |
          mkdir -p install/lib
          if [ -f loader.c ]; then cc -shared -fPIC loader.c -o install/lib/libur_loader.so.0.12.0; fi
          ln -s libur_loader.so.0.12.0 install/lib/libur_loader.so
      - uses: lockstep/publish-toolchain@v1
        with: { path: install }
";

pub fn loader(functions: &[&str]) -> Change {
    Change::file("loader.c", functions.iter().map(|name| format!("void {name}(void) {{}}\n")).collect::<String>())
}

/// A lit suite in `suite/`, with a test for each name and command.
pub fn suite(tests: &[(&str, &str)]) -> Vec<Change> {
    let config = "import lit.formats\nconfig.name = 'Suite'\nconfig.suffixes = ['.test']\n\
                  config.test_format = lit.formats.ShTest()\n";
    let tests = tests.iter().map(|(name, lines)| test(name, lines));
    tests.chain([Change::file("suite/lit.cfg.py", config)]).collect()
}

/// A job `name` on a pool, whose one test step has these inputs besides `suite: e2e`.
pub fn test_job(name: &str, pool: &str, with: &str) -> String {
    let test = format!("{{ uses: lockstep/test@v1, with: {{ suite: e2e, {with} }} }}");
    format!("\n  {name}: {{ runs-on: {pool}, steps: [uses: actions/checkout@v4, {test}] }}")
}

/// A repository whose one job, `e2e`, runs a [`suite`] on the pool `cuda`.
pub fn tested(tests: &[(&str, &str)]) -> Vec<Change> {
    [suite(tests), vec![workflow(&test_job("e2e", "cuda", "run: lit -v suite"))]].concat()
}

/// A test of a [`suite`], as a change by itself.
pub fn test(name: &str, lines: &str) -> Change {
    Change::file(format!("suite/{name}.test"), format!("{lines}\n"))
}
