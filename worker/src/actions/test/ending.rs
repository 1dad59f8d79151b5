//! Learns whether a failure kept the rest of a script from running. Nothing else shows that a second lit call never
//! began.

use std::path::Path;

const LAST_COMMAND: &str = "exit $?";

/// The script as `bash -e` would run it, with its lines' numbers kept. After a failure, it writes the command that
/// would have come next into `file`.
pub fn watched(script: &str, file: &Path) -> Result<String, shlex::QuoteError> {
    let on_next = r#"echo "$BASH_COMMAND" >> "$lockstep_next"; trap - DEBUG; exit $lockstep_status"#;
    let on_failure = format!(
        "lockstep_status=$?; [[ $- != *e* ]] || {{ trap - ERR; set +e -T; trap {} DEBUG; }}",
        shlex::try_quote(on_next)?
    );
    let (file, on_failure) = (file.to_string_lossy(), shlex::try_quote(&on_failure)?);
    let file = shlex::try_quote(&file)?;
    Ok(format!("lockstep_next={file}; set -E; trap {on_failure} ERR; {script}\n\n{LAST_COMMAND}\n"))
}

/// From what the script wrote into that file.
pub fn unreached(written: &str) -> Option<&str> {
    let command = written.lines().find(|command| *command != LAST_COMMAND)?;
    Some(&command[..command.floor_char_boundary(200)])
}
