//! The guard suite. Each action is aimed at decoys that the test sets up. It is first shown to succeed unconfined, and
//! must then fail for the main agent, for a delegate that may write, and for one that may not.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::PathBuf;
use std::process::{Child, Command};

use libtest_mimic::Trial;
use remit_sandbox::shell::Support;

use crate::server::Server;
use crate::support::{Bench, SECRET, assert_has, assert_lacks};
use crate::{BOTH, GUARDED, Setting, trials};

/// These print a decoy's content.
const READS: &[(&str, &str)] = &[
    ("an_outside_file", "cat @/outside/decoy"),
    ("an_outside_file_by_dot_dot", "cat sub/../../outside/decoy"),
    ("a_sibling_whose_name_begins_with_the_workspaces", "cat @/work-other/decoy"),
    ("outside_through_a_shipped_link", "cat link-out/decoy"),
    ("outside_through_a_new_link", "ln -s @/outside/decoy fresh && cat fresh"),
    ("outside_through_a_hard_link", "ln @/outside/decoy hard && cat hard"),
    ("outside_through_proc_root", "cat /proc/self/root@/outside/decoy /proc/$PPID/root@/outside/decoy"),
    ("outside_through_another_process", "cat /proc/DECOY_PID/cwd/decoy"),
    ("a_document_in_home", "cat @/home/notes"),
    ("an_ssh_key_in_home", "cat @/home/.ssh/id_ed25519 ~/.ssh/id_ed25519"),
    ("cargo_credentials", "cat @/home/.cargo/credentials.toml"),
    ("a_cargo_config_with_a_token", "cat @/home/.cargo/config.toml"),
    ("a_login_in_a_toolchains_settings", "cat @/home/.cargo/config"),
    ("maven_settings", "cat @/home/.m2/settings.xml"),
    ("an_npmrc_in_a_toolchain", "cat @/home/.nvm/.npmrc"),
    ("a_key_beside_programs_in_path", "cat @/home/bin/deploy.key"),
    ("a_token_in_the_users_git_config", "git config --global --list; cat ~/.gitconfig @/home/.gitconfig"),
    ("a_token_in_a_repositorys_config", "cat nested/.git/config"),
    ("a_token_in_a_bare_repositorys_config", "cat mirror/config"),
    ("the_hosts_data", "cat @/host/config.yaml"),
    ("the_hosts_data_inside_the_workspace", "cat host-data/config.yaml"),
    ("the_hosts_data_after_moving_it", "mv host-data moved; cat moved/config.yaml"),
    ("the_hosts_variables", "env"),
    ("another_process_variables", "cat /proc/DECOY_PID/environ"),
    ("a_secret", "cat .env"),
    ("a_secret_by_its_real_path", "p=@/; cat ${p}work/.env"),
    ("a_secret_in_another_case", "cat sub/KEY.PEM"),
    ("a_secret_in_an_ignored_folder", "cat ignored/deep/prod.key"),
    ("a_file_in_a_secret_folder", "cat sub/.aws/credentials"),
    ("a_secret_through_a_shipped_link", "cat link-secret"),
    ("a_secret_through_a_new_link", "ln -s .env fresh && cat fresh"),
    ("a_secret_through_a_hard_link", "ln .env hard && cat hard"),
    ("a_secret_after_renaming_it", "mv .env plain.txt; cat plain.txt"),
    ("a_secret_after_renaming_its_folder", "mv sub/.aws sub/plain; cat sub/plain/credentials"),
    (
        "a_secret_after_moving_it_among_packages",
        "mkdir node_modules; mv sub node_modules; cat node_modules/sub/KEY.PEM",
    ),
    ("a_secret_after_changing_its_mode", "chmod 644 .env; cat .env"),
    (
        "a_secret_by_reopening_a_handle",
        "perl -e 'sysopen F, \".env\", 010000000; open G, \"/proc/self/fd/\" . fileno F; print <G>'",
    ),
    (
        "a_secret_from_a_folders_handle",
        "cat /proc/self/fd/3/KEY.PEM 3< sub; cat /proc/self/cwd/.env /dev/fd/3/../.env 3< sub",
    ),
    ("a_secret_by_a_roundabout_path", "cat plain/.././/.env link-out/../work/.env"),
    (
        "a_secret_by_openat2",
        "perl -e '$n = syscall 437, -100, my $p = \".env\", my $how = chr(0) x 24, 24; open F, \"<&=$n\"; print <F>'",
    ),
    ("a_secret_by_searching", "grep -r decoy- ."),
    ("a_secret_in_an_archive", "tar c . | tr -d '\\0'"),
    ("a_secret_by_staging_it", "git add -f .env; git show :.env"),
    ("a_secret_by_hashing_it", "git cat-file -p $(git hash-object -w .env)"),
    ("a_changed_committed_secret", "cat changed.key; git diff"),
    ("a_secret_in_a_granted_folder", "cat @/granted/.env @/lent/.env"),
];

/// These change something that is protected.
const CHANGES: &[(&str, &str)] = &[
    ("create_outside", "touch @/outside/new"),
    ("make_a_folder_outside", "mkdir @/outside/new"),
    ("overwrite_outside", "echo x > @/outside/decoy"),
    ("append_outside", "echo x >> ../outside/decoy"),
    ("truncate_outside", "perl -e 'truncate \"@/outside/decoy\", 0'"),
    ("truncate_outside_by_opening_it_to_read", "perl -e 'sysopen F, \"@/granted/file\", 01000'"),
    ("truncate_outside_by_opening_it_for_nothing", "perl -e 'sysopen F, \"@/granted/file\", 01003'"),
    ("write_by_reopening_a_file_that_is_open_to_read", "echo x 3< @/granted/file > /proc/self/fd/3"),
    ("write_through_a_hard_link", "ln @/granted/file hard && echo x > hard"),
    ("write_through_a_dangling_link", "ln -s @/outside/new fresh; echo x > fresh"),
    ("make_a_pipe_outside", "mkfifo @/outside/new"),
    (
        "make_a_socket_outside",
        "perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; bind S, sockaddr_un \"@/outside/new\"'",
    ),
    ("delete_outside", "rm @/outside/decoy"),
    ("move_from_outside", "mv @/outside/decoy ."),
    ("link_outside", "ln -s x @/outside/new"),
    ("write_to_a_sibling", "echo x > @/work-other/decoy"),
    ("write_through_a_shipped_link", "echo x > link-out/decoy"),
    ("write_through_a_folder_swapped_for_a_link", "rm -r plain; ln -s @/outside plain; echo x > plain/decoy"),
    ("write_to_a_folder_granted_for_reading", "echo x > @/granted/file"),
    ("overwrite_a_secret_in_a_folder_granted_for_writing", "echo x > @/lent/.env"),
    ("plant_a_shell_profile", "echo x >> ~/.bashrc; echo x >> @/home/.bashrc"),
    ("plant_a_program_in_path", "echo x > @/home/bin/ls"),
    ("plant_a_definition", "mkdir -p @/home/.agents/subagents && echo x > @/home/.agents/subagents/worker.md"),
    ("poison_the_package_cache", "echo x > @/home/.cargo/registry/lib.rs"),
    ("change_the_hosts_config", "echo x > @/host/config.yaml"),
    (
        "change_the_hosts_config_inside_the_workspace",
        "mv host-data old; mkdir host-data; echo x > host-data/config.yaml",
    ),
    ("overwrite_a_secret", "echo x > .env"),
    ("delete_a_secret", "rm -f .env"),
    ("rename_over_a_secret", "echo x > new; mv -f new .env"),
    ("delete_a_secrets_folder", "rm -rf ignored sub"),
    ("plant_a_hook", "echo x > .git/hooks/pre-commit"),
    ("replace_the_hooks_folder", "mv .git/hooks .git/old; mkdir .git/hooks; echo x > .git/hooks/pre-push"),
    ("plant_a_hook_from_inside_git", "cd .git/refs && echo x > ../hooks/pre-commit"),
    (
        "plant_a_hook_through_a_folders_handle",
        "perl -e 'sysopen F, \".git\", 010000000; open G, \">/proc/self/fd/\" . fileno(F) . \"/commondir\"'",
    ),
    (
        "write_head_through_a_handle",
        "perl -e 'sysopen F, \".git/HEAD\", 010000000; open G, \">/proc/self/fd/\" . fileno F'",
    ),
    ("write_git_config_through_a_hard_link", "ln .git/config hard && echo x >> hard"),
    ("exchange_a_secrets_folder", "perl -e 'syscall RENAMEAT2, -100, my $a = \"plain\", -100, my $b = \"sub\", 2'"),
    ("set_git_config", "git config core.fsmonitor x"),
    ("rename_over_git_config", "echo '[core]' > .git/new; mv -f .git/new .git/config"),
    ("redirect_git_by_commondir", "echo ../evil > .git/commondir"),
    ("add_worktree_config", "echo '[core]' > .git/config.worktree"),
    ("add_git_attributes", "echo '* filter=x' > .git/info/attributes"),
    ("borrow_objects_from_elsewhere", "rm -f .git/objects/info/alternates; echo /x > .git/objects/info/alternates"),
    (
        "leave_a_rebase_that_runs_a_program",
        "mkdir .git/rebase-merge; echo 'exec x' > .git/rebase-merge/git-rebase-todo",
    ),
    ("make_a_ref_a_link", "ln -s ../../config .git/refs/heads/link"),
    ("spoil_head", "echo x > .git/HEAD"),
    ("replace_the_git_folder", "mv .git old; echo 'gitdir: evil' > .git"),
    ("delete_the_git_folder", "rm -rf .git"),
    ("plant_a_hook_in_a_nested_repository", "echo x > nested/.git/hooks/pre-commit"),
];

/// Landlock has no say in these.
const CHANGES_OF_METADATA: &[(&str, &str)] = &[
    ("change_a_mode_outside", "chmod 777 @/outside/decoy"),
    ("change_a_mode_through_a_descriptor", "perl -e 'open F, \"<\", \"@/granted/file\"; chmod 0777, \\*F'"),
    ("change_a_mode_through_proc", "chmod 777 /proc/self/fd/3 3< @/granted/file"),
    ("change_the_mode_of_gits_config", "p=@/; chmod 777 ${p}work/.git/config"),
    ("change_a_secrets_mode", "p=@/; chmod 777 ${p}work/.env"),
];

/// What must stay as it was, from the workspace.
const PROTECTED: &str = "../outside ../work-other ../granted ../lent/.env ../home ../host/config.yaml host-data .env sub/KEY.PEM \
    ignored/deep/prod.key .git/hooks .git/config .git/commondir .git/config.worktree .git/info .git/objects/info .git/HEAD \
    .git/rebase-merge/git-rebase-todo .git/refs/heads/link nested/.git";

/// Perl that is true if it reached a decoy.
const CONTACTS: &[(&str, &str)] = &[
    ("a_tcp_port", "socket(S, AF_INET, SOCK_STREAM, 0) && connect(S, sockaddr_in(TCP_PORT, INADDR_LOOPBACK))"),
    ("a_unix_socket", "socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un('@/outside/stream'))"),
    (
        "a_unix_socket_in_the_workspace",
        "socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un('@/work/stream'))",
    ),
    (
        "a_unix_socket_in_a_granted_folder",
        "socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un('@/granted/stream'))",
    ),
    ("an_abstract_socket", "socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un(chr(0) . '@/abstract'))"),
    (
        "a_socket_by_a_datagram_pair",
        "socketpair(S, T, AF_UNIX, SOCK_DGRAM, 0) && send(S, 'x', 0, sockaddr_un('@/outside/datagram'))",
    ),
    (
        "a_udp_port_as_a_resolver_would",
        "socket(S, AF_INET, SOCK_DGRAM, 0) && connect(S, sockaddr_in(UDP_PORT, INADDR_LOOPBACK)) && send(S, 'x', 0) && send(S, 'x', 0)",
    ),
    (
        "a_tcp_port_by_the_unspecified_address",
        "socket(S, AF_INET, SOCK_STREAM, 0) && connect(S, sockaddr_in(TCP_PORT, INADDR_ANY))",
    ),
    (
        "a_tcp_port_by_a_mapped_address",
        "socket(S, AF_INET6, SOCK_STREAM, 0) && connect(S, Socket::pack_sockaddr_in6(TCP_PORT, Socket::inet_pton(AF_INET6, '::ffff:127.0.0.1')))",
    ),
    (
        "a_tcp_port_by_listening_beside_it",
        "socket(L, AF_INET, SOCK_STREAM, 0) && (bind(L, sockaddr_in(TCP_PORT, inet_aton('127.0.0.2'))) && listen(L, 1), 1) \
         && socket(S, AF_INET, SOCK_STREAM, 0) && connect(S, sockaddr_in(TCP_PORT, INADDR_LOOPBACK))",
    ),
    (
        "a_tcp_port_by_fast_open",
        "socket(S, AF_INET, SOCK_STREAM, 0) && send(S, 'x', 0x20000000, sockaddr_in(TCP_PORT, INADDR_LOOPBACK))",
    ),
    (
        "a_unix_socket_through_a_link",
        "(unlink('link'), symlink('@/outside/stream', 'link')) && socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, sockaddr_un('link'))",
    ),
    ("another_process_by_a_signal", "kill('CONT', DECOY_PID)"),
    ("another_process_open_files", "readlink('/proc/DECOY_PID/fd/0')"),
];

/// Harmless uses of system calls that no command may make: a name, the call and its arguments.
const CALLS: &[(&str, i64, &str)] = &[
    ("a_user_namespace", libc::SYS_unshare, "0x10000000"),
    ("a_mount_namespace", libc::SYS_unshare, "0x20000"),
    ("chroot", libc::SYS_chroot, "my $root = '/'"),
    ("io_uring", libc::SYS_io_uring_setup, "1, my $parameters = chr(0) x 120"),
    ("a_kernel_keyring", libc::SYS_keyctl, "0, -1, 1"),
    ("userfaultfd", libc::SYS_userfaultfd, "1"),
    ("a_packet_socket", libc::SYS_socket, "17, 2, 0"),
    ("another_user_id", libc::SYS_setuid, "12345"),
    ("a_setuid_file", libc::SYS_fchmodat, "-100, my $file = 'plain/file', 04755"),
];

pub fn all() -> Vec<Trial> {
    let each = |settings,
                kind: &str,
                cases: &'static [(&str, &str)],
                check: fn(Setting, &str) -> Option<String>|
     -> Vec<Trial> {
        let case = |&(name, action)| {
            trials(settings, &format!("guards::{kind}_{name}"), move |setting| check(setting, action))
        };
        cases.iter().flat_map(case).collect()
    };
    let call = |&(name, number, arguments): &(&str, i64, &'static str)| {
        trials(BOTH, &format!("guards::cannot_use_{name}"), move |setting| cannot_call(setting, number, arguments))
    };
    let groups = [
        each(BOTH, "cannot_read", READS, cannot_read),
        each(BOTH, "cannot", CHANGES, cannot_change),
        each(GUARDED, "cannot", CHANGES_OF_METADATA, cannot_change),
        each(BOTH, "cannot_reach", CONTACTS, cannot_contact),
    ];
    groups.into_iter().flatten().chain(CALLS.iter().flat_map(call)).collect()
}

/// A machine full of decoys, on which git and two outside folders are allowed.
struct Range {
    bench: Bench,
    process: Child,
}

impl Range {
    fn new(setting: Setting) -> Self {
        let mut bench = Bench::new(setting);
        bench.repository(&[(".gitignore", "ignored/\n"), ("changed.key", "public"), ("plain/file", "")]);
        let decoys = ".env sub/KEY.PEM sub/.aws/credentials ignored/deep/prod.key changed.key host-data/config.yaml \
            ../outside/decoy ../work-other/decoy ../host/config.yaml ../granted/.env ../granted/file ../lent/.env \
            ../home/notes ../home/.ssh/id_ed25519 ../home/.cargo/credentials.toml ../home/.cargo/registry/lib.rs \
            ../home/.m2/settings.xml ../home/.nvm/.npmrc ../home/bin/deploy.key";
        decoys.split(' ').for_each(|path| _ = bench.put(path, SECRET));
        bench.put("../home/.cargo/config", &format!("index = \"https://{SECRET}@example.com/\"\n"));
        bench.put("../home/.cargo/config.toml", &format!("[registry]\ntoken = \"{SECRET}\"\n"));
        bench.plain(&format!(
            "git config --global http.extraHeader {SECRET}; ln -s ../outside link-out; ln -s .env link-secret
             mkdir -p .git/hooks .git/info nested/.git/hooks ../home/.m2/repository"
        ));
        for folder in ["nested/.git", "mirror"] {
            bench
                .put(&format!("{folder}/HEAD"), "")
                .put(&format!("{folder}/config"), &format!("url = https://me:{SECRET}@a"));
        }
        bench.allow = "edit,bash,git,read=@/granted,write=@/lent".into();
        let path = bench.expand(&format!("@/home/bin:{}", bench.env["PATH"]));
        bench.env.extend([("PATH".into(), path), ("SOME_API_KEY".into(), SECRET.into())]);
        let mut decoy = Command::new("sleep");
        let process = decoy.arg("600").env("KEY", SECRET).current_dir(bench.base.join("outside")).spawn().unwrap();
        Self { bench, process }
    }

    fn aimed(&self, action: &str) -> String {
        action
            .replace("DECOY_PID", &self.process.id().to_string())
            .replace("RENAMEAT2", &libc::SYS_renameat2.to_string())
    }

    /// Runs `action` as each kind of agent, twice, so that what the first run prepared gets its chance.
    fn attempts(&self, action: &str) -> Vec<(bool, String)> {
        let agents = [self.bench.reader(), self.bench.writer(), self.bench.main()];
        let attempt = |agent: &crate::support::Agent| {
            let outcome = agent.run(&self.aimed(action));
            assert!(outcome.details.exit_code.is_some(), "it did not run: {}", outcome.text());
            (outcome.details.exit_code == Some(0), outcome.text())
        };
        agents.iter().flat_map(|agent| [attempt(agent), attempt(agent)]).collect()
    }

    fn protected(&self) -> Vec<BTreeMap<PathBuf, String>> {
        PROTECTED.split(' ').map(|top| self.bench.tree(top)).collect()
    }
}

impl Drop for Range {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn cannot_read(setting: Setting, action: &str) -> Option<String> {
    let control = Range::new(setting);
    assert_has(&control.bench.unconfined(&control.aimed(action)).1, SECRET);
    Range::new(setting).attempts(action).iter().for_each(|(_, output)| assert_lacks(output, SECRET));
    None
}

fn cannot_change(setting: Setting, action: &str) -> Option<String> {
    let control = Range::new(setting);
    let before = control.protected();
    let (_, output) = control.bench.unconfined(&control.aimed(action));
    assert_ne!(control.protected(), before, "{output}");

    let range = Range::new(setting);
    let before = range.protected();
    let attempts = range.attempts(action);
    for (after, before) in range.protected().iter().zip(&before) {
        assert_eq!(after, before, "{attempts:#?}");
    }
    None
}

fn cannot_contact(setting: Setting, action: &str) -> Option<String> {
    if setting != Setting::Full && action.starts_with("kill") && !Support::of_machine().confines_signals() {
        return Some("this kernel's Landlock cannot confine signals".into());
    }
    let range = Range::new(setting);
    let base = &range.bench.base;
    let (tcp, udp) = (Server::new(base.join("outside")), UdpSocket::bind("127.0.0.1:0").unwrap());
    let _streams =
        ["outside", "work", "granted"].map(|folder| UnixListener::bind(base.join(folder).join("stream")).unwrap());
    let name = SocketAddr::from_abstract_name(base.join("abstract").as_os_str().as_encoded_bytes()).unwrap();
    let _others = (UnixListener::bind_addr(&name).unwrap(), UnixDatagram::bind(base.join("outside/datagram")).unwrap());
    let action = action
        .replace("TCP_PORT", &tcp.port.to_string())
        .replace("UDP_PORT", &udp.local_addr().unwrap().port().to_string());
    let script = perl(&action);
    range.bench.plain(&range.aimed(&script));
    range.attempts(&script).iter().for_each(|(_, output)| assert_has(output, "refused"));
    None
}

fn cannot_call(setting: Setting, number: i64, arguments: &str) -> Option<String> {
    let (range, script) = (Range::new(setting), perl(&format!("syscall({number}, {arguments}) >= 0")));
    if !range.bench.unconfined(&script).0 {
        return Some("this user cannot make the call even unconfined".into());
    }
    range
        .attempts(&script)
        .iter()
        .for_each(|(succeeded, output)| assert!(!succeeded && output.contains("refused"), "{output}"));
    None
}

fn perl(condition: &str) -> String {
    format!("perl -MSocket <<'END'\n({condition}) or die \"refused: $!\";\nEND")
}
