//! Starting a program in a sandbox, from a process that is already confined to what the program may reach.

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use remit_protocol::{Permission, ToolError};

use super::brokerage::Brokerage;
use super::environment::{self, Variables};
use super::launcher::{Keeper, Launch, Rights, Sockets, Step, Streams, text};
use super::plan::{Plan, allow};
use super::reach::{Opening, Servers, enclosing};
use super::sandbox::unavailable;
use super::{Process, Reach, Sandbox, Support, Tier, spelling};
use crate::Workspace;
use crate::net::Gatekeeper;

/// Something to run.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The program, by its path or its name in `PATH`, and its arguments.
    pub arguments: Vec<OsString>,
    /// Where it starts.
    pub folder: PathBuf,
    /// Variables besides the sandbox's own.
    pub environment: Vec<(OsString, OsString)>,
    /// Whether what it leaves running may go on after it has exited.
    pub linger: bool,
    /// Whether it is asked to stop as a service is, by SIGTERM, and not as at a terminal.
    pub is_service: bool,
    /// Whether its standard input is the far end of a new terminal, which is to be its own.
    pub has_terminal: bool,
}

/// A process that is confined to one reach, and runs one program at a time.
pub(super) struct Cell {
    pub keeper: Keeper,
    pub listener: Option<TcpListener>,
    pub reach: Reach,
    variables: Variables,
    /// What [`Brokerage::refresh`] gave when it was made.
    edition: u64,
}

impl Sandbox {
    /// The first program called `name` in `PATH` that commands can read. A name with a slash is a path already.
    #[expect(clippy::disallowed_methods, reason = "PATH names folders of the machine")]
    pub fn find_program(&self, name: &Path) -> Option<PathBuf> {
        if name.components().count() > 1 {
            return Some(name.into());
        }
        let folders = std::env::split_paths(self.config.path()).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(|path| path.is_file())
    }

    /// Starts `program`, held to `reach`. `gatekeeper` decides about hosts that the reach does not have.
    pub fn launch(
        self: &Arc<Self>,
        workspace: &Workspace,
        mut reach: Reach,
        program: &Program,
        streams: Streams,
        gatekeeper: Arc<dyn Gatekeeper>,
    ) -> Result<Arc<Process>, ToolError> {
        reach.note_streams(&streams);
        let pnpm_store = self.place_pnpm_store(workspace, &mut reach).map_err(unavailable)?;
        self.complete(workspace, &mut reach).map_err(unavailable)?;
        let edition = self.brokerage.as_ref().map_or(Ok(0), Brokerage::refresh).map_err(unavailable)?;
        let fits = |cell: &Arc<Cell>| cell.reach == reach && cell.edition == edition && cell.keeper.is_alive();
        let idle = self.idle.lock().take().filter(fits);
        let cell = idle.map_or_else(|| self.cell(reach, edition).map(Arc::new), Ok).map_err(unavailable)?;
        let name = Path::new(program.arguments.first().map_or("".as_ref(), OsString::as_os_str));
        let failed = |error| ToolError::io(format_args!("Cannot run {}", name.display()), &error);
        let path = self.find_program(name).ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;

        let mut variables = cell.variables.clone();
        variables.extend(self.private_caches(workspace, &cell.reach).map_err(unavailable)?);
        pnpm_store.map_or(Ok(()), |store| self.name_pnpm_store(&store, &mut variables)).map_err(unavailable)?;
        variables.insert("PWD".into(), program.folder.clone().into());
        variables.extend(self.config.settings().env.iter().map(|(name, value)| (name.into(), value.into())));
        variables.extend(program.environment.iter().cloned());
        environment::add_java_options(&mut variables);
        if program.folder.starts_with(self.path()) {
            environment::move_search_paths(&mut variables, workspace.root(), &program.folder);
        }
        let assignments = variables.iter().map(|(name, value)| [name.as_bytes(), b"=", &text(value)].concat());
        let launch = Launch {
            folder: text(&program.folder),
            arguments: [text(path)].into_iter().chain(program.arguments.iter().skip(1).map(text)).flatten().collect(),
            environment: assignments.flatten().collect(),
            linger: program.linger,
            is_service: program.is_service,
            has_terminal: program.has_terminal,
        };
        let forwards = if cell.reach.servers == Servers::Open { self.forwards(&cell.reach.hosts) } else { vec![] };
        let pid = cell.keeper.launch(&launch, streams).map_err(failed)?;
        Ok(Process::new(self.clone(), cell, pid, gatekeeper, forwards))
    }

    fn cell(&self, reach: Reach, edition: u64) -> io::Result<Cell> {
        let [mut home, mut temp] = ["home", "tmp"].map(|name| self.path().join(name));
        let mut openings = [&home, &temp].map(|folder| Opening::own(folder, folder, true)).to_vec();
        let found = self.config.toolchains();
        if self.tier == Tier::Full {
            openings.push(Opening::own(&self.path().join("proc"), "/proc".as_ref(), false));
            openings.push(Opening::own(&self.path().join("shm"), "/dev/shm".as_ref(), true));
            // At their usual paths if those are free, because builds record where their dependencies lie.
            // A Landlock rule covers all that is mounted below its folder, which matters where it must do the guarding.
            let caseless = spelling::caseless_folders(&reach.guards);
            let is_free = |path: &&Path| {
                path.parent().is_some()
                    && enclosing(&reach.openings, path).is_none()
                    && !caseless.iter().any(|folder| folder.starts_with(path))
            };
            let usual = [(&mut temp, Some(Path::new("/tmp"))), (&mut home, found.home.as_deref())];
            for (folder, at) in usual.into_iter().filter_map(|(folder, at)| Some((folder, at.filter(is_free)?))) {
                openings.push(Opening::own(folder, at, true));
                *folder = at.into();
            }
            for cache in self.toolchains.iter().filter(|opening| opening.writable) {
                self.refresh_overlay(&cache.source)?;
            }
        } else {
            // Name lookup reads this file, which often leads out of `/etc`.
            #[expect(clippy::disallowed_methods, reason = "a fixed system path")]
            let resolver = Path::new("/etc/resolv.conf").canonicalize().ok();
            openings.extend(
                resolver.iter().map(PathBuf::as_path).chain(["/proc".as_ref()]).map(|path| Opening::real(path, false)),
            );
        }
        openings.extend(self.toolchains.iter().chain(&reach.openings).cloned());
        let fenced = reach.openings.iter().map(|opening| &*opening.at).collect();
        let plan = Plan { openings, guards: &reach.guards, links: &found.links, fenced };

        let (keeper, listener) = match &self.brokerage {
            Some(brokerage) => {
                let (steps, listener) = brokerage.steps(&plan, &reach, &self.linked_caches)?;
                (self.supervisor.keeper(&steps)?.0, Some(listener))
            }
            None => {
                let (keeper, listener) = self.supervisor.keeper(&self.steps(&plan, &reach)?)?;
                (keeper, listener.map(TcpListener::from))
            }
        };
        let mut variables = environment::base(&self.config);
        variables.extend([("HOME".into(), home.into()), ("TMPDIR".into(), temp.into())]);
        if let Some(listener) = &listener {
            let port = listener.local_addr()?.port();
            self.ports.proxies.lock().push(port);
            variables.extend(environment::proxy(port, &reach.hosts));
        }
        Ok(Cell { keeper, listener, reach, variables, edition })
    }

    /// The steps of a keeper that has no broker.
    fn steps(&self, plan: &Plan, reach: &Reach) -> io::Result<Vec<Step>> {
        if reach.held.is_some() {
            return Err(io::Error::other("only a broker can hold changes"));
        }
        let (mut steps, sockets) = match self.tier {
            Tier::None => return Ok(vec![Step::DropPrivileges]),
            Tier::Reduced if reach.hosts.contains(&Permission::Net(None)) => (plan.rules(), Sockets::Internet),
            Tier::Reduced => (plan.rules(), Sockets::None),
            Tier::Full => {
                let mut steps = plan.mounts(&self.path().join("root"), &self.path().join("pts"));
                if reach.servers != Servers::Open {
                    steps.extend([Step::OwnNetwork, Step::Loopback]);
                }
                steps.extend([Step::Listen, Step::LimitTasks { most: self.config.settings().max_processes.into() }]);
                match (plan.has_caseless_guard(), Support::of_machine().allows_moves()) {
                    (false, true) => {
                        // First, while their paths still lead to them.
                        steps.splice(..0, reach.streams.iter().map(|(path, rights)| allow(path, *rights)));
                        steps.extend(plan.second_line());
                    }
                    (false, false) => {}
                    (true, true) => {
                        steps.extend([allow("/dev".as_ref(), Rights::Write)].into_iter().chain(plan.rules()))
                    }
                    (true, false) => {
                        let cause = "guarding files where case is ignored needs Landlock and Linux 5.19; \
                                     work on a file system that heeds case";
                        return Err(io::Error::other(cause));
                    }
                }
                (steps, if reach.misses_servers() { Sockets::PrivateInternet } else { Sockets::Private })
            }
        };
        steps.extend([Step::DropPrivileges, Step::Seal { sockets }]);
        Ok(steps)
    }
}
