//! `lockstep results`, `lockstep toolchain use` and `lockstep test`, with no server.

use std::io::Write;

use tempfile::TempDir;

use crate::world::runner::zip;
use crate::world::{Ended, Process, assert_has};

/// A directory with a lit suite of three tests, one of which fails.
async fn with_suite() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let config = "import lit.formats\nconfig.name = 'Suite'\nconfig.suffixes = ['.test']\nconfig.test_format = lit.formats.ShTest()\n\
                  lit_config.note('Global features: linux ' + lit_config.params.get('more', 'zstd'))\n";
    std::fs::create_dir(directory.path().join("suite")).unwrap();
    for (name, text) in
        [("lit.cfg.py", config), ("a.test", "RUN: true"), ("b.test", "RUN: true"), ("c.test", "RUN: false")]
    {
        std::fs::write(directory.path().join("suite").join(name), text).unwrap();
    }
    directory
}

async fn bash(directory: &TempDir, script: &str) -> Ended {
    let own = std::path::Path::new(env!("CARGO_BIN_EXE_lockstep")).parent().unwrap().display();
    let mut bash = tokio::process::Command::new("bash");
    bash.args(["-c", script]).env_clear().env("PATH", format!("{own}:{}", std::env::var("PATH").unwrap()));
    Process::start("bash", bash.current_dir(directory)).end().await
}

#[tokio::test]
async fn a_log_reads_the_same_however_it_was_saved() {
    let directory = with_suite().await;
    let log = bash(&directory, "lit -v suite 2>&1").await.stdout;
    let stamped =
        String::from_iter(log.lines().map(|line| format!("2027-01-02T03:04:05.6789012Z \x1b[1m{line}\x1b[0m\r\n")));
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(stamped.as_bytes()).unwrap();
    let forms = [
        log.clone().into_bytes(),
        format!("\u{feff}{stamped}").into_bytes(),
        format!("\u{feff}{stamped}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip.finish().unwrap(),
        String::from_iter(stamped.lines().map(|line| format!("e2e\tRun the tests\t{line}\n"))).into_bytes(),
        zip([("0_e2e.txt", &stamped), ("e2e/3_Test.txt", &stamped), ("1_lint.txt", &"fine".to_owned())]
            .map(|(name, text)| (name, text.as_bytes()))),
    ];

    for form in forms {
        std::fs::write(directory.path().join("saved"), form).unwrap();
        let ended = bash(&directory, "lockstep results saved").await;

        let (_, rest) = ended.stdout.split_once('\n').unwrap();
        assert_eq!(
            (ended.code, rest),
            (Some(1), "  Features: linux zstd\n  Results: 2 PASS, 1 FAIL\n  FAIL Suite :: c.test\n")
        );
    }
    assert_has(
        &bash(&directory, "lit -v suite 2>&1 | lockstep results --all /dev/stdin").await.stdout,
        &["PASS Suite :: a.test"],
    );
}

#[tokio::test]
async fn a_file_with_no_results_says_so() {
    let directory = tempfile::tempdir().unwrap();
    for (text, cause) in [
        ("", "holds no test results"),
        ("make: done", "holds no test results"),
        ("{\"tests\": [", "truncated"),
        ("PK\x03\x04", "cannot read saved"),
    ] {
        std::fs::write(directory.path().join("saved"), text).unwrap();
        let ended = bash(&directory, "lockstep results saved").await;

        assert_eq!((ended.code, &*ended.stdout), (Some(2), ""));
        assert_has(&ended.stderr, &[cause]);
    }
}

#[tokio::test]
async fn a_comparison_names_only_what_the_other_file_is_known_to_lack() {
    let directory = with_suite().await;
    let make = "lit -v suite -o all.json > all.log 2>&1; lit -sv suite > brief.log 2>&1; rm suite/b.test
                lit -v suite -D more=unwatched > fewer.log 2>&1";
    bash(&directory, make).await;
    let compare = async |files: &str| {
        let ended = bash(&directory, &format!("lockstep results --compare --csv {files}")).await;
        (ended.code.unwrap(), ended.stdout.replace("KIND,NAME,ONLY IN\n", ""))
    };

    assert_eq!(
        compare("fewer.log all.log").await,
        (1, "feature,zstd,all.log\ntest,Suite :: b.test,all.log\n".to_owned())
    );
    assert_eq!(compare("all.log brief.log").await, (0, String::new()));
    assert_eq!(compare("all.json all.log").await, (0, String::new()));

    let as_gh = |log: &str| format!("sed 's/^/build {log}\\tTest\\t2027-01-02T03:04:05.6789012Z /' {log}.log");
    bash(&directory, &format!("({}; {}) > run.log", as_gh("fewer"), as_gh("all"))).await;
    assert_eq!(compare("run.log#all all.log").await, (0, String::new()));
    assert_eq!(compare("run.log#fewer brief.log").await, (1, "feature,zstd,brief.log\n".to_owned()));
    assert_eq!(compare("run.log#build all.log").await, (2, String::new()), "one job would hide the other's loss");
}

#[tokio::test]
async fn a_command_gets_the_toolchain_first_whatever_the_shell_has_set_since() {
    let directory = with_suite().await;
    let script = r#"mkdir -p kit/bin kit/lib; eval "$(lockstep toolchain use kit --env 'KIT={root}')"
        export LD_LIBRARY_PATH=/stale PATH=/stale:$PATH
        lockstep test -- 'echo "${PATH%%:*} $LD_LIBRARY_PATH $KIT"; (sleep 20 &); lit suite --filter a.test'"#;

    let ended = bash(&directory, script).await;

    let kit = directory.path().join("kit").display().to_string();
    assert_eq!(ended.code, Some(0));
    assert_has(&ended.stdout, &[&format!("{kit}/bin {kit}/lib:/stale {kit}\n")]);
    assert_eq!(bash(&directory, "lockstep toolchain use kit --at suite").await.code, Some(2));
    assert_eq!(bash(&directory, "lockstep toolchain use kit --at there && test -d there/bin").await.code, Some(0));
    for (command, cause) in [("'lit suite || true'", "1 of 3 tests failed"), ("true", "no test report was written")] {
        let ended = bash(&directory, &format!("lockstep test -- {command}")).await;
        assert_eq!(ended.code, Some(1));
        assert_has(&ended.stderr, &[cause]);
    }
}
