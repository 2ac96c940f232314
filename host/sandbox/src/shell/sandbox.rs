//! One agent's sandbox: its supervisor and its private folders.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Dir;
use parking_lot::Mutex;
use remit_protocol::{Code, ToolError};

use super::brokerage::Brokerage;
use super::cell::Cell;
use super::launcher::{LinkedCache, Step, Supervisor, text};
use super::ports::Ports;
use super::process::Gauge;
use super::reach::Opening;
use super::{ShellConfig, Support, Tier, caches, git, spelling, system_secrets};
use crate::Workspace;
use crate::workspace::{Guard, PrivateFolder};

/// One agent's sandbox. Dropping it ends its processes and removes its private files. Its methods block.
pub struct Sandbox {
    pub(super) config: ShellConfig,
    pub(super) tier: Tier,
    pub(super) began: SystemTime,
    pub(super) supervisor: Supervisor,
    /// The toolchains, and what must be hidden in them.
    pub(super) toolchains: Vec<Opening>,
    pub(super) hidden: Vec<PathBuf>,
    /// A cell whose program has ended. Reusing it is what makes a command cheap.
    pub(super) idle: Mutex<Option<Arc<Cell>>>,
    pub(super) gauge: Mutex<Gauge>,
    pub(super) scratch: Dir,
    pub(super) brokerage: Option<Brokerage>,
    pub(super) linked_caches: Vec<LinkedCache>,
    pub(super) ports: Ports,
    pub(super) denies: Arc<crate::workspace::Denies>,
    dir: Dir,
    folder: PrivateFolder,
}

impl Sandbox {
    /// Refused, with the cause and the remedy, where commands cannot be confined.
    pub fn start(config: &ShellConfig, workspace: &Workspace) -> Result<Arc<Self>, ToolError> {
        // The search takes about as long as all the rest.
        std::thread::scope(|scope| {
            let search = || system_secrets::find(workspace, config);
            let search = std::thread::Builder::new().spawn_scoped(scope, search).map_err(unavailable)?;
            let mut sandbox = Self::start_in_best_tier(config, workspace)?;
            let failed = |_| unavailable(io::Error::other("the search for the system's secrets failed"));
            sandbox.hidden.extend(search.join().map_err(failed)?);
            Ok(Arc::new(sandbox))
        })
    }

    fn start_in_best_tier(config: &ShellConfig, workspace: &Workspace) -> Result<Self, ToolError> {
        let most = if config.settings().unconfined { Tier::None } else { config.settings().max_tier };
        let tried = Support::of_machine().try_up_to(most);
        let tier = config.tier();
        if tier < config.settings().min_tier {
            return Err(below_minimum(config));
        }
        if tier == Tier::None && !config.settings().unconfined {
            let obstacles = [Tier::Full, Tier::Reduced].map(|tier| Support::of_machine().obstacle(tier));
            let cause = match obstacles {
                [Some(full), Some(reduced)] => format!("{full}, and {reduced}"),
                _ => "the setting `shell.max-tier` rules out what it offers".into(),
            };
            let message = format!(
                "Commands cannot be confined on this machine, so none is run: {cause}. The file tools still work. \
                 The user can run `remit doctor` for remedies, or set `shell: {{unconfined: true}}` in config.yaml if \
                 a virtual machine around Remit is the boundary."
            );
            return Err(ToolError { code: Code::Unavailable, message, rule: Some("tier none".into()) });
        }
        Self::build(config, workspace, tier, tried).map_err(unavailable)
    }

    fn build(config: &ShellConfig, workspace: &Workspace, tier: Tier, tried: Option<Supervisor>) -> io::Result<Self> {
        let folder = PrivateFolder::create(&workspace.policy().temp, "shell")?;
        let dir = folder.open()?;
        ["tmp", "home"].iter().try_for_each(|name| dir.create_dir_all(name))?;
        git::furnish(&dir, folder.path())?;
        caches::furnish_home(&dir, config, workspace)?;

        let (found, private) = (config.toolchains(), &workspace.policy().private);
        let denied = workspace.denied_in_toolchains(&found.readable);
        let is_apart = |path: &&PathBuf| {
            !private.iter().chain(&denied).chain([&workspace.root().into()]).any(|top| path.starts_with(top))
        };
        let toolchains = found.readable.iter().filter(is_apart).map(|path| Opening::real(path, false)).collect();
        let beside_programs =
            found.program_folders.iter().filter(is_apart).flat_map(|folder| secrets_in(workspace, folder));
        let has_broker = tier == Tier::Reduced && config.has_broker();
        let brokerage = has_broker.then(|| Brokerage::new(config, workspace, &folder)).transpose()?;
        let stocks: Vec<_> = brokerage.iter().flat_map(Brokerage::private_paths).collect();
        let mut sandbox = Self {
            config: config.clone(),
            tier,
            began: SystemTime::now(),
            supervisor: tried.map_or_else(|| Supervisor::start(tier == Tier::Full), Ok)?,
            toolchains,
            hidden: found
                .hidden
                .iter()
                .chain(private)
                .chain(&denied)
                .chain(&stocks)
                .filter(|path| !path.starts_with(workspace.root()))
                .cloned()
                .chain(beside_programs)
                .collect(),
            idle: Mutex::default(),
            gauge: Mutex::default(),
            scratch: workspace.scratch()?.dir().try_clone()?,
            brokerage,
            linked_caches: vec![],
            ports: Ports::default(),
            denies: workspace.denies().clone(),
            dir,
            folder,
        };
        match tier {
            Tier::Full => {
                sandbox.furnish()?;
                sandbox.overlay_caches(|path| is_apart(&&path.into()));
            }
            Tier::Reduced if Support::of_machine().confines_signals() => {
                sandbox.supervisor.perform(&[Step::ScopeSignals])?;
            }
            Tier::Reduced | Tier::None => {}
        }
        if has_broker {
            sandbox.link_caches(workspace, |path| is_apart(&&path.into()))?;
        }
        Ok(sandbox)
    }

    /// Makes what all of this agent's commands share.
    fn furnish(&self) -> io::Result<()> {
        ["root", "proc", "pts", "shm"].iter().try_for_each(|name| self.dir.create_dir(name))?;
        let mount = |kind, at, options| Step::Mount {
            kind: text(kind),
            at: text(self.path().join(at)),
            options: text(options),
        };
        let (proc, terminals) = (mount("proc", "proc", ""), mount("devpts", "pts", "newinstance,ptmxmode=0666"));
        self.supervisor.perform(&[Step::OwnMounts, Step::Loopback, proc, terminals])
    }

    /// Mounts an overlay of `layers`, the topmost first, and returns its path. Its changes go to `NAME/upper`.
    pub fn mount_overlay(&self, name: &str, layers: &[&Path]) -> io::Result<PathBuf> {
        let [upper, work, merged] = ["upper", "work", "merged"].map(|part| Path::new(name).join(part));
        [&upper, &work, &merged].into_iter().try_for_each(|part| self.dir.create_dir_all(part))?;
        // Without this an overlay mounts, but then fails halfway through removing a folder. tmpfs lacks it before 6.6.
        let (upper_path, attribute) = (self.path().join(&upper), "user.remit-trial");
        rustix::fs::setxattr(&upper_path, attribute, b"", rustix::fs::XattrFlags::empty())?;
        rustix::fs::removexattr(&upper_path, attribute)?;
        let escaped = |path: &Path| -> Vec<u8> {
            let bytes = path.as_os_str().as_bytes().iter();
            bytes.flat_map(|byte| b"\\,:".contains(byte).then_some(b'\\').into_iter().chain([*byte])).collect()
        };
        let lower = layers.iter().map(|layer| escaped(layer)).collect::<Vec<_>>().join(&b':');
        let (upper, work) = (escaped(&self.path().join(upper)), escaped(&self.path().join(work)));
        // `volatile` spares a sync of the whole disk when it is unmounted.
        let options = [b"userxattr,volatile,lowerdir=", &lower[..], b",upperdir=", &upper, b",workdir=", &work, b"\0"];
        let at = self.path().join(merged);
        self.supervisor.perform(&[Step::Mount { kind: text("overlay"), at: text(&at), options: options.concat() }])?;
        Ok(at)
    }

    /// Has an overlay notice what was changed in its layers.
    pub fn refresh_overlay(&self, path: &Path) -> io::Result<()> {
        self.supervisor.perform(&[Step::Forget { at: text(path) }])
    }

    /// Its configuration.
    pub fn config(&self) -> &ShellConfig {
        &self.config
    }

    /// How its programs are confined.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// Whether it can keep programs from a path inside a writable folder, and [show](super::Reach::show) a private
    /// folder in the place of a real one.
    pub fn guards_in_place(&self) -> bool {
        self.tier == Tier::Full || self.has_broker()
    }

    /// Whether it can keep programs from `guards` while they work on the real files or an overlay of them. A mount
    /// covers only one spelling of a name, so on a file system that ignores case only a broker can.
    pub fn can_guard(&self, guards: &[Guard]) -> bool {
        self.has_broker() || (self.tier == Tier::Full && spelling::caseless_folders(guards).is_empty())
    }

    /// Whether a broker makes its programs' calls on files and sockets.
    pub fn has_broker(&self) -> bool {
        self.brokerage.is_some()
    }

    /// Whether its programs can use loopback, and reach single hosts through the proxy.
    pub fn has_network(&self) -> bool {
        self.tier != Tier::Reduced || self.has_broker()
    }

    /// The folder for its private files. Programs reach only the parts that are let in.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The handle of [`Self::path`].
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// The files and folders that hold all that its programs keep outside the workspace until it ends: their home, their
    /// temporary folder, and what they have made in `/tmp` and `/dev/shm`. Each is a name in a folder, and may be missing.
    pub fn passing_entries(&self) -> Vec<(&Dir, OsString)> {
        let own = ["home", "tmp", "shm"].map(|name| (&self.dir, name.into()));
        own.into_iter().chain(self.brokerage.iter().flat_map(Brokerage::entries)).collect()
    }

    /// Whether it can still run programs.
    pub fn is_alive(&self) -> bool {
        self.supervisor.is_alive()
    }

    /// Kills all of its processes, and returns when they are gone.
    pub fn end(&self) {
        self.supervisor.end();
    }
}

fn secrets_in(workspace: &Workspace, folder: &Path) -> Vec<PathBuf> {
    let entries = workspace.target(folder.into()).open_dir().and_then(|folder| folder.entries());
    let names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| workspace.lists_as_secret(name.as_ref())).map(|name| folder.join(name)).collect()
}

fn below_minimum(config: &ShellConfig) -> ToolError {
    let (tier, least) = (config.tier(), config.settings().min_tier);
    let cause = match Support::of_machine().obstacle(least) {
        _ if config.settings().unconfined => "`shell.unconfined` is set".into(),
        Some(obstacle) => obstacle,
        None => "`shell.max-tier` is lower".into(),
    };
    let message = format!(
        "No command is run: the setting `shell.min-tier` asks for the {least} tier, but the tier is {tier} ({cause}). \
         The file tools still work. The user can run `remit doctor` for remedies."
    );
    ToolError { code: Code::Unavailable, message, rule: Some("min-tier".into()) }
}

pub(super) fn unavailable(error: io::Error) -> ToolError {
    let message = format!("Not run, because its sandbox could not be set up: {error}. `remit doctor` may say more.");
    ToolError::new(Code::Unavailable, message)
}
