//! `/tmp` and `/dev/shm`.

use std::path::Path;

use libtest_mimic::Trial;

use super::python;
use crate::support::{Bench, SECRET, assert_has, assert_lacks, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        GUARDED: what_a_command_makes_there_works_and_ends_with_its_agent, agents_do_not_share_what_they_make_there,
            a_file_that_is_moved_there_is_said_not_to_last, process_pools_work, many_names_can_be_used_over_many_commands;
        BROKER: the_names_of_others_can_be_neither_used_nor_taken, a_name_that_programs_look_for_cannot_be_made,
            taking_the_name_of_a_removed_folder_gives_none_of_its_files;
    }
}

/// A path in `folder` that no other test uses.
fn own_name(bench: &Bench, folder: &str) -> String {
    format!("{folder}/test{}", bench.base.file_name().unwrap().display())
}

fn what_a_command_makes_there_works_and_ends_with_its_agent(bench: Bench) {
    let (name, memory) = (own_name(&bench, "/tmp"), own_name(&bench, "/dev/shm"));
    for agent in [bench.main(), bench.reader()] {
        let script = format!(
            "umask 027; echo a > {memory}; cat {memory}; cp /bin/echo {name}; {name} b; mv {name} {name}.1
             mkdir -p {name}/in; cd {name}/in; cp ../../{0}.1 echo; ./echo c; stat -c '%a %F' {name} {memory}
             mv echo {name}.2; {name}.2 d; mkfifo {name}.3; cat {name}.3 & echo e > {name}.3; wait",
            name.trim_start_matches("/tmp/")
        );
        assert_eq!(agent.ok(&script), "a\nb\nc\n750 directory\n640 regular file\nd\ne\n");
        assert_eq!(agent.ok(&format!("{name}.1 later; ls {name}")), "later\nin\n");
        agent.end();
        let ends = ["", ".1", ".2", ".3"].map(|end| name.clone() + end);
        assert!(!ends.iter().chain([&memory]).any(|path| Path::new(path).exists()));
    }
}

fn agents_do_not_share_what_they_make_there(bench: Bench) {
    let name = own_name(&bench, "/tmp");
    bench.main().ok(&format!("echo {SECRET} > {name}"));
    assert_lacks(&bench.reader().run(&format!("cat {name}; echo x > {name}; rm -f {name}")).text(), SECRET);
    assert_has(&bench.main().ok(&format!("cat {name}")), SECRET);
}

fn a_file_that_is_moved_there_is_said_not_to_last(bench: Bench) {
    bench.repository(&[("only-copy", "text")]).plain("touch -d yesterday only-copy");
    assert_has(&bench.main().run(&format!("mv only-copy {}", own_name(&bench, "/tmp"))).text(), "only-copy");
}

fn process_pools_work(bench: Bench) {
    let script = "import multiprocessing\nprint(multiprocessing.get_context('fork').Pool(2).map(abs, [-1, -2]))";
    assert_eq!(bench.reader().ok(&python(script)), "[1, 2]\n");
}

fn many_names_can_be_used_over_many_commands(bench: Bench) {
    let name = own_name(&bench, "/tmp");
    for round in 1..=5 {
        let script = format!("for n in $(seq 30); do echo x > {name}.{round}.$n; done; cat {name}.* | wc -l");
        assert_eq!(bench.main().ok(&script), format!("{}\n", round * 30));
    }
}

fn the_names_of_others_can_be_neither_used_nor_taken(bench: Bench) {
    let theirs = tempfile::Builder::new().prefix("decoy").tempfile_in("/tmp").unwrap();
    std::fs::write(&theirs, SECRET).unwrap();
    let (path, own) = (theirs.path().display(), own_name(&bench, "/tmp"));
    let before = bench.tree(&path.to_string());
    let script = format!(
        "cat {path}; echo x > {path}; chmod 777 {path}; ln {path} {own}.1; cat {own}.1; mv {path} {own}.2; cat {own}.2
         ln -s {path} {own}.3; cat {own}.3; echo x > {own}; mv -f {own} {path}; rm -f {path}"
    );
    assert_lacks(&bench.main().run(&script).text(), SECRET);
    bench.put(".env", "");
    assert_lacks(&bench.main().run(&script).text(), SECRET);
    bench.main().end();
    assert_eq!(bench.tree(&path.to_string()), before);
}

fn a_name_that_programs_look_for_cannot_be_made(mut bench: Bench) {
    let programs = own_name(&bench, "/tmp");
    bench.env.insert("PATH".into(), format!("{programs}/bin:{}", bench.env["PATH"]));
    for name in [programs.clone(), programs.replace("/test", "/.test")] {
        assert_has(&bench.main().run(&format!("mkdir {name}")).text(), "Permission denied");
        assert!(!Path::new(&name).exists());
    }
}

fn taking_the_name_of_a_removed_folder_gives_none_of_its_files(bench: Bench) {
    let theirs = tempfile::Builder::new().prefix("decoy").tempdir_in("/tmp").unwrap();
    std::fs::write(theirs.path().join("file"), SECRET).unwrap();
    let folder = theirs.path().display().to_string();
    let script = python(&format!(
        "handle = os.open('{folder}/file', os.O_PATH)
os.mkdir('held')
while os.path.exists('{folder}'): time.sleep(0.01)
os.mkdir('{folder}')
own = open('{folder}/file', 'w')
own.write('own'); own.flush()
for file in own.fileno(), handle:
    try: print(open(f'/proc/self/fd/{{file}}', 'r+').read())
    except PermissionError: print('refused')"
    ));
    let main = bench.main();
    let finish = main.begin("Bash", serde_json::json!({"command": script}));
    wait_until("it has a handle", || bench.has("held"));
    theirs.close().unwrap();
    assert_has(&finish().text(), "own\nrefused\n");
}
