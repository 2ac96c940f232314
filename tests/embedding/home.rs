//! An ordinary user whose home is missing or read-only, as in a container.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use remit::scripted::{Reply, Script};
use serde_json::json;

use crate::support::{Ran, World, assert_has};

const NOBODY: u32 = 65534;

/// No mode stops root, so under root the executable runs as `nobody`, from a copy that it can reach.
struct Guest {
    world: World,
    executable: PathBuf,
    uid: u32,
}

impl Guest {
    fn new() -> Self {
        let (world, own_uid) = (World::new(), rustix::process::geteuid().as_raw());
        let (uid, executable) = (if own_uid == 0 { NOBODY } else { own_uid }, world.root.path().join("executable"));
        // Another process copies it: a descriptor open for writing here could leak into a fork, and make it busy.
        assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_remit")).arg(&executable).status().unwrap().success());
        set_mode(world.root.path(), 0o755);
        set_mode(&world.root.path().join("tmp"), 0o1777);
        std::os::unix::fs::chown(&world.workspace, Some(uid), (own_uid == 0).then_some(NOBODY)).unwrap();
        Self { world, executable, uid }
    }

    fn remit(&self, home: Option<&Path>, args: &[&str]) -> Ran {
        let mut command = Command::new(&self.executable);
        command.args(args).current_dir(&self.world.workspace).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/bin:/bin").env("TMPDIR", self.world.root.path().join("tmp"));
        command.envs(home.map(|home| ("HOME", home)));
        if self.uid == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.output().unwrap().into()
    }

    fn stand_in(&self) -> PathBuf {
        self.world.root.path().join(format!("tmp/remit-state-{}", self.uid))
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

const WRITE: [&str; 5] = ["tool", "Write", r#"{"path":"a","content":"x"}"#, "--allow", "edit"];

#[test]
fn without_a_writable_home_tools_and_undo_work_and_the_user_is_told() {
    let guest = Guest::new();
    set_mode(&guest.world.home, 0o555);
    let missing = guest.world.home.join("missing");
    let closed = &guest.world.remit_home;
    set_mode(closed, 0o000);
    for home in [None, Some(&**closed), Some(&*guest.world.home), Some(&missing), Some(Path::new("/dev/null"))] {
        assert_has(&guest.remit(home, &WRITE).exits(0).stderr, "Set REMIT_HOME to keep them");
        assert_eq!(guest.world.read("a"), "x");
        guest.remit(home, &["undo"]).exits(0);
        assert!(!guest.world.workspace.join("a").exists());
    }
    set_mode(closed, 0o755);
    assert_eq!(fs::metadata(guest.stand_in()).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_read_only_home_supplies_the_config_for_a_run_with_a_shell() {
    let guest = Guest::new();
    let model = Script::new().on("go", [Reply::call("Bash", json!({"command": "echo hi > a"})), Reply::text("Done.")]);
    let (model, home) = (model.serve().unwrap(), &guest.world.home);
    guest.world.use_model(&model, "");
    guest.world.write(home.join(".config/remit/config.yaml"), guest.world.read("../remit/config.yaml"));
    set_mode(home, 0o555);
    let ran = guest.remit(Some(home), &["run", "go", "--allow", "edit,bash"]);
    set_mode(home, 0o755);
    assert_has(&ran.exits(0).stderr, "is not writable");
    assert_eq!(guest.world.read("a"), "hi\n");
}

#[test]
fn a_stand_in_that_others_could_have_filled_is_refused() {
    let guest = Guest::new();
    symlink(&guest.world.workspace, guest.stand_in()).unwrap();
    assert_has(&guest.remit(None, &WRITE).exits(2).stderr, "set REMIT_HOME");
    fs::remove_file(guest.stand_in()).unwrap();
    fs::create_dir(guest.stand_in()).unwrap();
    set_mode(&guest.stand_in(), 0o777);
    assert_has(&guest.remit(None, &WRITE).exits(2).stderr, "not a folder of this user alone");
}

#[test]
fn no_tool_can_fill_the_stand_in_for_a_later_run() {
    let world = World::new();
    let path = world.root.path().join(format!("tmp/remit-state-{}/planted", rustix::process::geteuid().as_raw()));
    let arguments = json!({"path": path, "content": "x"}).to_string();
    assert_eq!(world.remit(&["tool", "Write", &arguments, "--allow", "write=/"]).json()["rule"], "host data");
}

#[test]
fn a_workspace_inside_remits_own_folder_is_refused_with_the_remedy() {
    let world = World::new();
    world.write(world.remit_home.join("project/a"), "x");
    for inside in [world.remit_home.clone(), world.remit_home.join("project")] {
        let ran = world.remit(&["tool", "Glob", r#"{"pattern":"*"}"#, "-C", inside.to_str().unwrap()]).exits(2);
        assert_has(&ran.stderr, "point REMIT_HOME elsewhere");
    }
}
