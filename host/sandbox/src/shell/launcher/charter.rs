//! What the host tells a broker, and what a broker reports, as plain data.

use std::ffi::OsString;
use std::fs::Metadata;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::shell::reach::Opening;

/// All that one broker allows. Paths are canonical, and are `OsString`s because not all are UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::shell) struct Charter {
    pub calls: Brokered,
    pub openings: Vec<Opening>,
    /// The guards that are neither read nor changed.
    pub hidden: Vec<OsString>,
    /// The guards that are not changed.
    pub protected: Vec<OsString>,
    /// The folders above guards in which a name has more than one spelling.
    pub caseless: Vec<OsString>,
    pub shared: Vec<SharedFolder>,
    pub caches: Vec<LinkedCache>,
    /// The folder in which all of an agent's brokers record what its commands have made.
    pub ledger: OsString,
    pub proxy_port: u16,
    /// The machine's own servers that commands may connect to.
    pub granted: Vec<SocketAddr>,
    /// The ledger of the agent's parent, whose TCP servers they may connect to as well.
    pub parents_ledger: Option<OsString>,
    /// Whether its commands may connect only to what they themselves listen on, and not to their agent's other servers.
    pub is_kept_from_servers: bool,
    /// The folder below which a change waits for the host's [`Ruling`].
    pub held: Option<OsString>,
    /// The ports to which the host may send a key.
    pub reserved_ports: Vec<u16>,
    /// Whether its keeper is to try it out.
    pub is_trial: bool,
}

impl Charter {
    /// Where a trial's broker shows a folder that is not there.
    pub const TRIAL_PATH: &str = "/remit-trial";

    /// For finding out whether this machine can have a broker.
    pub fn trial() -> Self {
        let openings = vec![Opening::own("/proc".as_ref(), Self::TRIAL_PATH.as_ref(), false)];
        Self { calls: Brokered::Lookups, openings, ledger: "/".into(), is_trial: true, ..Self::default() }
    }
}

/// Which calls on files go to the broker. Each kind includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(in crate::shell) enum Brokered {
    /// Those that change something. Landlock alone decides what is read.
    #[default]
    Changes,
    /// Opening a file to read it, because Landlock cannot hide one in a folder whose new files must be readable.
    Reads,
    /// Listing a folder and asking about a path, because one folder is shown in the place of another.
    Lookups,
}

/// A folder of the whole machine, such as `/tmp`, in which commands may use only the names that their agent made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::shell) struct SharedFolder {
    pub path: OsString,
    /// Names that commands may not take.
    pub reserved: Vec<OsString>,
    /// Empty files and folders to move into place, in the order of use.
    ///
    /// A command's Landlock rules are fixed before it starts, and cannot name a file that it has yet to make. But a
    /// rule follows its inode, so a command can read and run what its broker makes out of one of these.
    pub spares: Vec<(Spare, OsString)>,
}

/// A private folder that begins as links to the entries of one of the user's caches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::shell) struct LinkedCache {
    pub own: OsString,
    /// Where the links lead, which is where commands find the user's.
    pub users: OsString,
}

/// What a spare can become.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::shell) enum Spare {
    File,
    Folder,
    Pipe,
}

/// Tells one file from every other. An inode's number alone is soon reused, so its time of birth counts too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::shell) struct Identity {
    device: u64,
    inode: u64,
    born: Duration,
}

impl Identity {
    pub fn of(file: &Metadata) -> Self {
        let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        Self { device: file.dev(), inode: file.ino(), born: born.unwrap_or_default() }
    }

    /// Its name in the ledger.
    pub fn record(self) -> String {
        format!("{}-{}-{}", self.inode, self.device, self.born.as_nanos())
    }

    /// The inode that a name in the ledger is about, if it is about a file.
    pub fn inode_in(record: &str) -> Option<u64> {
        record.split_once('-')?.0.parse().ok()
    }
}

/// What a broker tells the host.
#[derive(Serialize, Deserialize)]
pub(in crate::shell) enum Notice {
    Refused(Refusal),
    Held(HeldChange),
}

/// A change that a command has begun, and that its broker will not make without a [`Ruling`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldChange {
    /// What is to be made, changed, moved or removed, relative to the folder that is held.
    pub path: OsString,
    /// Whether that is a folder, or is to be one.
    pub is_folder: bool,
}

/// What a command may change, from its [`HeldChange`] on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ruling {
    /// Only that path, this once.
    ThisOne,
    /// This folder and all in it, relative to the folder that is held.
    AllBelow(OsString),
    /// All that it could if nothing were held.
    Everything,
    /// Nothing any more.
    Nothing,
}

/// Something that a command tried and its broker refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    /// Reading or changing a file.
    File {
        /// Where it really is, with every link followed.
        path: String,
        /// Whether it was to be changed.
        is_change: bool,
        /// What stood against it.
        bar: Bar,
    },
    /// Connecting to an address at which none of its agent's commands listens.
    Connect(SocketAddr),
    /// Connecting to a Unix socket that none of its agent's commands made.
    ConnectUnix(String),
    /// Listening on a port that is in use outside the sandbox, or is kept for a provider, proxy or MCP server.
    Port(u16),
    /// Making a socket for datagrams, or an abstract one.
    SocketKind,
}

/// Why a file is out of a command's reach.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bar {
    /// It is a secret, the host's own data, or leads to a process outside.
    Hidden,
    /// It is git's data or something else that only the user may change.
    Protected,
    /// It is a folder that holds something hidden or protected, and so cannot be moved or removed.
    Pinned,
    /// It was let in for reading only.
    ReadOnly,
    /// It was not let in.
    Outside,
    /// Its name in `/tmp` or `/dev/shm` is someone else's.
    Taken,
}
