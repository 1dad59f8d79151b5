use std::fs;
use std::process::Command;

use lockstep_results::{StepResults, read_report, scan_lit_output};
use tempfile::TempDir;

const CONFIG: &str = r#"
import lit.formats

config.name = "e2e"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
if "global" in lit_config.params:
    shared = lit_config.params["global"].replace(",", " ")
    lit_config.note("Global features: " + shared)
    lit_config.note("Per-device features:")
    if "device" in lit_config.params:
        lit_config.note("\t" + lit_config.params["device"] + ": aspect-fp64 " + shared)
"#;

/// Runs each test as a shell script and reports its output as it is, without the prefix of lit's own shell.
pub const RAW_FORMAT: &str = r#"
import raw_format

config.test_format = raw_format.Raw()
"#;

const RAW_FORMAT_MODULE: &str = r#"
import subprocess

import lit.formats
import lit.Test


class Raw(lit.formats.FileBasedTest):
    def execute(self, test: lit.Test.Test, lit_config: object) -> lit.Test.Result:
        ran = subprocess.run(["sh", test.getSourcePath()], capture_output=True, text=True)
        code = {0: lit.Test.PASS, 77: lit.Test.SKIPPED}.get(ran.returncode, lit.Test.FAIL)
        return lit.Test.Result(code, f"Exit Code: {ran.returncode}\n\n{ran.stdout}")
"#;

pub const PASSES: &str = "RUN: true";
pub const FAILS: &str = "RUN: false";

/// A lit suite in a temporary directory.
pub struct Suite(TempDir);

/// What a shell script that calls lit left behind.
pub struct Ran {
    pub succeeded: bool,
    pub log: String,
    pub reports: Vec<(String, Vec<u8>)>,
}

impl Suite {
    pub fn new(tests: &[(&str, &str)]) -> Self {
        Self::configured("", tests)
    }

    pub fn configured(config: &str, tests: &[(&str, &str)]) -> Self {
        let root = TempDir::new().unwrap();
        fs::write(root.path().join("lit.cfg.py"), [CONFIG, config].concat()).unwrap();
        fs::write(root.path().join("raw_format.py"), RAW_FORMAT_MODULE).unwrap();
        for (name, text) in tests {
            fs::write(root.path().join(format!("{name}.test")), format!("{text}\n")).unwrap();
        }
        Self(root)
    }

    /// Runs `script` as a test step does, with the request for reports in `LIT_OPTS`. Other reports go in `$REPORTS`.
    pub fn run(&self, script: &str) -> Ran {
        // lit deadlocks now and then when it stops its workers early.
        self.try_to_run(script).or_else(|| self.try_to_run(script)).expect("it hung twice")
    }

    fn try_to_run(&self, script: &str) -> Option<Ran> {
        let reports = TempDir::new().unwrap();
        let options =
            format!("-j1 --order=lexical --use-unique-output-file-name -o {}/r.json", reports.path().display());
        let output = Command::new("timeout")
            .args(["60", "sh", "-c", &format!("exec 2>&1; {script}")])
            .current_dir(self.0.path())
            .env("LIT_OPTS", options)
            .env("REPORTS", reports.path())
            .env("PYTHONPATH", self.0.path())
            .output()
            .unwrap();
        let log = String::from_utf8(output.stdout).unwrap();
        assert_ne!(output.status.code(), Some(127), "put lit on PATH (pip install lit): {log}");
        let files = fs::read_dir(reports.path()).unwrap().map(Result::unwrap);
        let reports = files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()));
        (output.status.code() != Some(124)).then(|| Ran {
            succeeded: output.status.success(),
            log,
            reports: reports.collect(),
        })
    }
}

impl Ran {
    pub fn results(&self) -> StepResults {
        let reports = self.reports.iter().map(|(name, json)| (name.clone(), read_report(json.as_slice())));
        StepResults::assemble(scan_lit_output(self.log.as_bytes()).unwrap(), reports.collect())
    }

    #[track_caller]
    pub fn assert_incomplete(&self, cause: &str) {
        let results = self.results();
        assert!(results.incomplete.as_ref().is_some_and(|why| why.contains(cause)), "{results:?}\n{}", self.log);
        assert!(!results.is_green());
    }
}
