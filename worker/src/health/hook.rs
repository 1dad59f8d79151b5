//! Runs one of the operator's commands on the host.

use std::process::Stdio;

use anyhow::Result;
use humantime_serde::re::humantime::format_duration;
use lockstep_protocol::Sickness;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::Moment;
use crate::Config;
use crate::sandbox::host_command;

/// Of its output, the last so many bytes are kept, and fewer of them as evidence.
const KEPT_BYTES: usize = 1 << 20;
const EVIDENCE_BYTES: usize = 16 << 10;

/// Ends all that a hook has started, also if the hook is given up.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

/// Returns what it printed.
pub async fn run(config: &Config, name: &str, script: &str, moment: Moment) -> Result<String, Sickness> {
    let mut output = Vec::new();
    let ended = tokio::time::timeout(config.hooks.timeout, execute(config, script, moment, &mut output)).await;
    let output = String::from_utf8_lossy(&output).into_owned();
    let how = match ended {
        Ok(Ok(status)) if status.success() => return Ok(output),
        Ok(Ok(status)) => format!("failed ({status})"),
        Ok(Err(error)) => format!("could not run: {error:#}"),
        Err(_) => format!("did not end within {}", format_duration(config.hooks.timeout)),
    };
    Err(Sickness { cause: format!("its {name} hook {how}"), evidence: evidence(&output) })
}

pub fn evidence(output: &str) -> String {
    output[output.ceil_char_boundary(output.len().saturating_sub(EVIDENCE_BYTES))..].trim().to_owned()
}

async fn execute(
    config: &Config,
    script: &str,
    moment: Moment,
    output: &mut Vec<u8>,
) -> Result<std::process::ExitStatus> {
    let (reader, writer) = std::io::pipe()?;
    let devices = Vec::from_iter(config.devices.iter().map(|path| path.to_string_lossy())).join(" ");
    let mut command = host_command("/bin/sh".as_ref());
    command.args(["-c", script]).envs(&config.env).env("LOCKSTEP_WORKER", &config.name);
    command.env("LOCKSTEP_DEVICES", devices).env("LOCKSTEP_MOMENT", moment.to_string());
    let mut child = command.stdout(Stdio::from(writer.try_clone()?)).stderr(writer).spawn()?;
    drop(command);
    let _group = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).map(Group);
    let (mut reader, mut buffer) = (pipe::Receiver::from_owned_fd(reader.into())?, vec![0; 64 << 10]);
    loop {
        // It has ended when its process has, though a daemon that it started may keep the pipe.
        tokio::select! {
            Ok(length @ 1..) = reader.read(&mut buffer) => output.extend(&buffer[..length]),
            status = child.wait() => {
                let length = rustix::io::read(&reader, &mut *buffer).unwrap_or(0);
                output.extend(&buffer[..length]);
                return Ok(status?);
            }
        }
        if output.len() > 2 * KEPT_BYTES {
            output.drain(..KEPT_BYTES);
        }
    }
}
