//! The host's part in giving an agent's commands brokers: what those share, and the charter of each.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::launcher::{Charter, LinkedCache, Rights, Sockets, Step};
use super::plan::{Plan, allow};
use super::reach::Servers;
use super::shared::Shared;
use super::{Reach, ShellConfig, launcher, ports, spelling};
use crate::Workspace;
use crate::net::reserved_ports;
use crate::workspace::PrivateFolder;

/// Dropping it removes what commands made in the shared folders.
pub(super) struct Brokerage {
    ledger: PathBuf,
    shared: Vec<Shared>,
    reserved_ports: Vec<u16>,
}

impl Brokerage {
    pub fn new(config: &ShellConfig, workspace: &Workspace, folder: &PrivateFolder) -> io::Result<Self> {
        folder.open()?.create_dir("ledger")?;
        let ledger = folder.path().join("ledger");
        // What the host or the user's tools would trust, were a command to make it first.
        let policy = workspace.policy();
        let expected = policy.private.iter().chain(&policy.read_only).chain(&policy.home).cloned();
        let expected: Vec<_> = expected.chain(std::env::split_paths(config.path())).collect();
        // A machine may lack one, or have it read-only. Commands are then refused there as anywhere outside.
        let open = |path: &str| {
            let shared = Shared::open(path.as_ref(), &ledger, &expected);
            shared.inspect_err(|error| tracing::debug!(%error, path, "commands cannot use a shared folder")).ok()
        };
        let shared = ["/tmp", "/dev/shm"].into_iter().filter(|path| !Path::new(path).starts_with(workspace.root()));
        let shared = shared.filter_map(open).collect();
        Ok(Self { ledger, shared, reserved_ports: config.reserved_ports.clone() })
    }

    /// The folders that hold its files and other agents', to be hidden.
    pub fn private_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.shared.iter().filter_map(|shared| shared.stock().parent().map(Path::to_owned))
    }

    /// Makes more spares if few are left. Returns a number that grows whenever earlier brokers are out of date, as
    /// they are after that, or once another port is reserved.
    pub fn refresh(&self) -> io::Result<u64> {
        let batches = self.shared.iter().map(Shared::restock).sum::<io::Result<u64>>()?;
        Ok(batches + reserved_ports().len() as u64)
    }

    /// The machine's `/tmp`, if commands can use it.
    pub fn tmp(&self) -> Option<&Shared> {
        self.shared.iter().find(|shared| shared.path() == "/tmp")
    }

    /// What commands have made in the shared folders.
    pub fn entries(&self) -> impl Iterator<Item = (&Dir, OsString)> {
        self.shared.iter().flat_map(Shared::entries)
    }

    /// The folder in which its brokers record what commands have made.
    pub fn ledger(&self) -> &Path {
        &self.ledger
    }

    /// Whether its commands listen at `port`, and nothing else does.
    pub fn serves(&self, port: u16) -> io::Result<bool> {
        launcher::is_served(&self.ledger, port)
    }

    /// The bytes that commands' files take up in the shared folders.
    pub fn disk_usage(&self) -> u64 {
        self.shared.iter().map(Shared::disk_usage).sum()
    }

    /// The steps of a broker and its keeper, and the socket at which their proxy is to be served.
    pub fn steps(&self, plan: &Plan, reach: &Reach, caches: &[LinkedCache]) -> io::Result<(Vec<Step>, TcpListener)> {
        let reserved_ports: Vec<_> = self.reserved_ports.iter().copied().chain(reserved_ports()).collect();
        let proxy = free_socket(&reserved_ports)?;
        let guards = |hidden| plan.guards.iter().filter(move |guard| guard.hidden == hidden);
        let charter = Charter {
            calls: plan.brokered(),
            openings: plan.openings.clone(),
            hidden: guards(true).map(|guard| guard.path.clone().into()).collect(),
            protected: guards(false).map(|guard| guard.path.clone().into()).collect(),
            caseless: spelling::caseless_folders(plan.guards).into_iter().map(Into::into).collect(),
            shared: self.shared.iter().map(Shared::for_broker).collect(),
            caches: caches.into(),
            ledger: self.ledger.clone().into(),
            proxy_port: proxy.local_addr()?.port(),
            granted: ports::granted(&reach.hosts).iter().flat_map(ports::addresses).collect(),
            parents_ledger: reach.parents_ledger.clone().map(Into::into),
            is_kept_from_servers: reach.servers != Servers::Open,
            held: reach.held.clone().map(Into::into),
            reserved_ports,
            is_trial: false,
        };
        let spares = charter.shared.iter().flat_map(|shared| &shared.spares).map(|(_, path)| path.into());
        let readable: Vec<PathBuf> = spares.chain(self.shared.iter().flat_map(Shared::made)).collect();

        let mut steps = plan.rules_of_broker();
        steps.extend(self.shared.iter().map(Shared::path).chain([&*self.ledger]).map(|at| allow(at, Rights::Write)));
        steps.extend([Step::Landlock, Step::DropPrivileges, Step::Broker(charter.into())]);
        steps.extend(plan.rules_under_broker());
        steps.extend(readable.iter().map(|path| allow(path, Rights::Read)));
        // Or a pattern such as `/tmp/out.*` would match nothing.
        steps.extend(self.shared.iter().map(|shared| allow(shared.path(), Rights::List)));
        steps.extend([Step::Landlock, Step::Seal { sockets: Sockets::Brokered }]);
        Ok((steps, proxy))
    }
}

/// Listens at a port of the machine's loopback that is neither used nor reserved.
#[expect(clippy::disallowed_methods, reason = "the host's own socket, on loopback")]
pub(super) fn free_socket(reserved_ports: &[u16]) -> io::Result<TcpListener> {
    // Each is held until the end, so that the kernel offers another port.
    let mut passed_over = Vec::new();
    loop {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        if !reserved_ports.contains(&socket.local_addr()?.port()) {
            return socket.set_nonblocking(true).map(|()| socket);
        }
        passed_over.push(socket);
    }
}
