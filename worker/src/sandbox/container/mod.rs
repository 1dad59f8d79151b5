//! A job's `container:`, through Podman or Docker. Its first process is the same launcher as a sandbox's. That calls
//! back on a socket and is handed the log's pipe, so nothing of a step goes by way of the engine.

mod engine;
mod image;
mod kit;
mod options;

use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use lockstep_protocol::Lease;
use lockstep_store::Owner;
use lockstep_workflow::{Container, unknown};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use tokio::net::UnixListener;

pub use engine::Engine;
pub use kit::Kit;

use super::{Access, Bind, CONNECT_ARGUMENT, INTERNAL_ARGUMENT, Sandbox};
use crate::job::{Log, StepResult, Variables, fail};
use crate::worker::Machine;
use image::Image;
use options::Options;

const LINK: &str = "/.lockstep/link";

/// A container that the worker's config allows, and whose image is here.
pub struct Prepared {
    pub engine: Engine,
    pub image: Image,
    /// Its `env`, and those among its options.
    pub variables: Variables,
    options: Options,
}

impl Prepared {
    pub async fn new(
        machine: &Machine,
        lease: &Lease,
        wanted: Container,
        directory: &Path,
        (log, output): (&Log, &OwnedFd),
        is_dry_run: bool,
    ) -> StepResult<Self> {
        if is_dry_run {
            return Ok(Self::rehearse(machine, wanted, log));
        }
        let Some(engine) = machine.config.containers.engine.as_deref().map(Engine::new) else {
            return fail(format!(
                "It has a `container`, but the worker {} runs none. Set `containers.engine` in its config to podman or docker.",
                machine.config.name
            ));
        };
        let options = Options::check(&wanted, &machine.config)
            .or_else(|cause| fail(format!("Its container can't start: {cause}.")))?;
        let image = Image::get(&engine, &machine.config, lease, &wanted, directory, (log, output)).await?;
        log.say(&format!("The image is {image}"));
        let variables = options.variables.clone().into_iter().chain(wanted.env).collect();
        Ok(Self { engine, image, variables, options })
    }

    fn rehearse(machine: &Machine, wanted: Container, log: &Log) -> Self {
        let engine = machine.config.containers.engine.as_deref().unwrap_or(Path::new("podman"));
        let volumes: String = wanted.volumes.iter().map(|volume| format!(" --volume {volume}")).collect();
        let (program, Container { image, options, .. }) = (engine.display(), &wanted);
        let options = if options.is_empty() { String::new() } else { format!(" {options}") };
        log.say(&format!("== Start the container\n$ {program} pull {image}"));
        log.say(&format!("$ {program} run{options}{volumes} {image}@{}", unknown::value("digest")));
        Self {
            engine: Engine::new(engine),
            image: Image::unknown(image),
            variables: wanted.env,
            options: Options::default(),
        }
    }

    /// Whom it runs as, in the image's own terms.
    pub fn user(&self) -> &str {
        self.options.user.as_deref().unwrap_or(&self.image.user)
    }

    /// Returns the sandbox and, if that is not the worker's own, the account of its processes.
    pub async fn start(
        &self,
        machine: &Machine,
        binds: &[Bind],
        directory: &Path,
        (log, output): (&Log, OwnedFd),
    ) -> StepResult<(Sandbox, Option<Owner>)> {
        let kit = machine.kit().await?;
        let link = directory.join("link");
        let listener = listen(&link).with_context(|| format!("cannot make a socket in {}", link.display()))?;
        let mut command = self.engine.command();
        // A raw socket on the worker's network would see its traffic, and a device node would outlive the container.
        command.args(
            "run --rm --pull=never --log-driver=none --network=host --cap-drop=NET_RAW --cap-drop=MKNOD".split(' '),
        );
        command
            .args(["--no-healthcheck", "--workdir=/", "--env=LD_PRELOAD="])
            .args(self.engine.is_podman.then_some("--http-proxy=false"));
        command.args(&self.options.words).args(machine.config.gpus.iter().filter_map(|gpu| gpu.container_option()));
        // After the job's own, which they replace.
        let memory = machine.config.memory_limit.map(|limit| limit.as_u64());
        command.args(memory.iter().flat_map(|bytes| [format!("--memory={bytes}"), format!("--memory-swap={bytes}")]));
        command.args(machine.config.process_limit.map(|limit| format!("--pids-limit={limit}")));
        let (uid, gid) = (rustix::process::geteuid(), rustix::process::getegid());
        if uid.is_root() {
            command.args(self.options.user.iter().map(|user| format!("--user={user}")));
        } else {
            log.say("This worker is not root, so the container runs as the worker's own user.");
            command
                .arg(format!("--user={}:{}", uid.as_raw(), gid.as_raw()))
                .args(self.engine.is_podman.then_some("--userns=keep-id"));
        }
        let own = [(kit.directory.clone(), kit::INSIDE), (link.clone(), LINK)];
        let own = own.map(|(source, inside)| Bind { source, inside: inside.into(), access: Access::ReadOnly });
        command.args(binds.iter().chain(&own).map(volume));
        command.arg(format!("--entrypoint={}", kit.program[0])).arg(&self.image.id).args(&kit.program[1..]);
        command.args([INTERNAL_ARGUMENT, CONNECT_ARGUMENT, &format!("{LINK}/socket")]);

        let start = log.mark();
        let copy = || output.try_clone().context("cannot copy the log's pipe");
        let mut child = command.stdout(copy()?).stderr(copy()?).spawn().with_context(|| self.engine.cannot_start())?;
        let socket = tokio::select! {
            accepted = listener.accept() => accepted.context("the container's launcher can't be heard")?.0,
            _ = child.wait() => return fail(format!("Its container did not start: {}", log.since(start))),
        };
        let greet = || {
            let peer = socket.peer_cred()?;
            let user = uid.is_root().then_some(Owner { uid: peer.uid(), gid: peer.gid() });
            std::os::unix::fs::fchown(&output, user.map(|user| user.uid), user.map(|user| user.gid))?;
            let (pipes, mut space) =
                ([output.as_fd()], [std::mem::MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&pipes));
            rustix::net::sendmsg(&socket, &[IoSlice::new(b"\n")], &mut control, SendFlags::empty())?;
            std::io::Result::Ok(user)
        };
        let user = greet().context("cannot hand the container its log")?;
        Ok((Sandbox::attach(child, socket, kit.program.clone()).await?, user))
    }
}

fn listen(directory: &Path) -> std::io::Result<UnixListener> {
    std::fs::create_dir(directory)?;
    std::fs::set_permissions(directory, PermissionsExt::from_mode(0o711))?;
    // A socket's path has about a hundred bytes at most.
    let handle = std::fs::File::open(directory)?;
    let socket = PathBuf::from(format!("/proc/self/fd/{}/socket", handle.as_raw_fd()));
    let listener = UnixListener::bind(&socket)?;
    // Nobody but the container and the worker gets past the data directory.
    std::fs::set_permissions(socket, PermissionsExt::from_mode(0o666))?;
    Ok(listener)
}

fn volume(Bind { source, inside, access }: &Bind) -> String {
    let mode = match access {
        Access::Writable => "rw".to_owned(),
        Access::Layered { writes, scratch } => format!("O,upperdir={},workdir={}", writes.display(), scratch.display()),
        Access::ReadOnly | Access::Link => "ro".to_owned(),
    };
    format!("--volume={}:{}:{mode}", source.display(), inside.display())
}
