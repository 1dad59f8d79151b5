//! What `shell` stands for.

/// The words that run a script, with `{0}` for its file. Never empty.
pub fn shell_command(shell: Option<&str>) -> Result<Vec<String>, String> {
    let template = match shell.map(|shell| shell.trim().to_lowercase()).as_deref() {
        None => "bash -e {0}",
        Some("bash") => "bash --noprofile --norc -e -o pipefail {0}",
        Some("sh") => "sh -e {0}",
        Some("python") => "python {0}",
        Some("pwsh") => "pwsh -command \". '{0}'\"",
        Some(_) => shell.unwrap_or_default(),
    };
    shlex::split(template).filter(|words| words.iter().any(|word| word.contains("{0}"))).ok_or_else(|| {
        format!("the shell {template:?} is unknown; use bash, sh, python, pwsh, or a command with {{0}} in it")
    })
}
