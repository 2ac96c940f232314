//! What is particular to the copy view: its own path, and what is too large to copy.

use libtest_mimic::Trial;
use remit_protocol::Code;
use serde_json::json;

use crate::support::{Bench, assert_has, assert_lacks, expect};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        REDUCED: the_agent_is_told_its_path_and_the_file_tools_take_it, nothing_in_a_command_or_its_output_is_rewritten,
            no_lasting_text_names_the_copy, what_is_only_linked_is_named_and_never_lost,
            tracked_files_are_copied_wherever_they_lie, a_package_of_the_workspace_is_the_one_just_changed,
            a_link_back_to_the_real_workspace_fails_loudly, large_build_output_is_left_alone;
    }
}

fn the_agent_is_told_its_path_and_the_file_tools_take_it(bench: Bench) {
    let writer = bench.repository(&[("a", "one\n")]).writer();
    let text = writer.run("pwd").text();
    let (copy, note) = text.split_once('\n').unwrap();
    assert!(note.contains(copy) && copy != bench.root.to_str().unwrap(), "{text}");
    assert_has(&expect(Code::Ok, writer.call("Read", json!({"path": format!("{copy}/a")}))), "one");
    expect(
        Code::Ok,
        writer.call("Edit", json!({"path": format!("{copy}/a"), "old_string": "one", "new_string": "two"})),
    );
    assert_eq!(expect(Code::Ok, writer.call("Glob", json!({"pattern": format!("{copy}/*")}))), "a");
    assert_eq!((bench.text("a"), writer.run("cat a").text()), ("two\n".into(), "two\n".into()));
    assert_has(&writer.ends(Code::Failed, "echo x > @/work/a"), "Use a relative path");
}

fn nothing_in_a_command_or_its_output_is_rewritten(bench: Bench) {
    bench.repository(&[("setting", &bench.expand("root=@/work\n"))]);
    assert_eq!(bench.writer().ok("grep -o @/work setting; sed -i 's#@/work#here#' setting"), bench.expand("@/work\n"));
    assert_eq!(bench.text("setting"), "root=here\n");
}

fn no_lasting_text_names_the_copy(mut bench: Bench) {
    bench.allow += ",git";
    let writer = bench.repository(&[]).writer();
    writer.ok("echo $PWD/x > where; ln -s $PWD/where link");
    let both = "cat where; readlink link";
    assert_eq!([bench.plain(both), writer.ok(both)], [0; 2].map(|_| bench.expand("@/work/x\n@/work/where\n")));
    assert_has(
        &writer.ends(Code::Denied, "echo $PWD > more; git add more; git commit -qm more"),
        "Git would record more",
    );
}

fn what_is_only_linked_is_named_and_never_lost(mut bench: Bench) {
    bench.allow += ",git";
    bench.repository(&[(".gitignore", "out/\n*.bin\n")]).put("out/small", "result\n");
    let (before, writer) =
        (bench.plain("truncate -s 600M out/large large.bin; ls -l . out | tail -n +2"), bench.writer());
    assert_has(&writer.ok("true"), "only linked and read-only here: large.bin, out.");
    assert_has(&writer.ok("find out -type f"), "follow links");
    assert_eq!(writer.ok("cat o?t/small"), "result\n");
    for command in
        ["tar czf a.tgz out && rm -rf out", "mv out moved", "mv large.bin moved", "cp -r out moved", "rm out/small"]
    {
        assert_has(&writer.ends(Code::Unavailable, command), "only linked in this sandbox");
        assert_eq!(
            (bench.plain("ls -l . out | tail -n +2"), writer.ok("ls")),
            (before.clone(), "large.bin\nout\n".into())
        );
    }
    assert_has(&writer.ends(Code::Failed, "echo x > out/small"), "out/small is too large to copy");
    writer.ends(Code::Denied, "git add -f out; git commit -qm links");
    writer.ok("echo x > out/new");
    assert_eq!(bench.plain("cat out/new out/small; git log --format=%s"), "x\nresult\nfirst\n");
}

fn tracked_files_are_copied_wherever_they_lie(mut bench: Bench) {
    bench.allow += ",git";
    bench.put("build/icons/logo", "svg").put("vendor/lib", "code").put("build/junk", "");
    bench.repository(&[("a", "")]).put(".gitignore", "build/\n").put(".ignore", "vendor/\n");
    bench.plain("git rm -q --cached build/junk; git add .; git commit -qm ignore; truncate -s 600M build/large");
    bench.writer().ok("echo more | tee -a a >> build/icons/logo; git commit -qam edit");
    assert_eq!(bench.plain("git status -s; git show --format= --name-status"), "M\ta\nM\tbuild/icons/logo\n");
}

fn a_package_of_the_workspace_is_the_one_just_changed(bench: Bench) {
    bench
        .repository(&[(".gitignore", "node_modules\n"), ("lib/index.js", "old\n")])
        .put("node_modules/@org/other/x", "");
    bench.plain(
        "truncate -s 70M node_modules/large; ln -s ../lib node_modules/lib; ln -s ../../lib node_modules/@org/lib",
    );
    let text = bench.writer().ok("echo new > lib/index.js; cat node_modules/{,@org/}lib/index.js");
    assert!(text.starts_with("new\nnew\n"), "{text}");
}

fn a_link_back_to_the_real_workspace_fails_loudly(bench: Bench) {
    bench.repository(&[
        (".gitignore", "node_modules\n.venv\n"),
        ("lib/index.js", ""),
        ("src/pkg/a.py", ""),
        ("notes", ""),
    ]);
    bench.put(".venv/pyvenv.cfg", "").put(".venv/lib/site-packages/pkg.pth", &bench.expand("@/work/src\n"));
    bench.plain("mkdir -p node_modules/dep/node_modules; truncate -s 70M node_modules/large; ln -s ../../../lib node_modules/dep/node_modules/lib");
    let writer = bench.writer();
    assert_lacks(&writer.ok("echo x > notes"), "OLD");
    assert_has(&writer.ends(Code::Failed, "echo new > lib/index.js"), "node_modules/dep/node_modules/lib leads out");
    assert_has(&writer.ends(Code::Failed, "echo new > src/pkg/a.py"), "site-packages/pkg.pth leads out");
    assert_eq!(writer.ok("cat node_modules/dep/node_modules/lib/index.js @/work/src/pkg/a.py"), "new\nnew\n");
    bench.reader().ends(Code::Failed, "echo trial > src/pkg/a.py");
    assert_has(&bench.reader().ends(Code::Failed, "true"), "OLD src/pkg/a.py");
}

fn large_build_output_is_left_alone(bench: Bench) {
    bench
        .repository(&[(".gitignore", "target\n")])
        .put("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    bench.plain("truncate -s 70M target/large");
    assert_has(&bench.writer().ok("rm -rf target; mkdir target; echo x > target/large"), "starts empty here: target.");
    assert_eq!(bench.writer().ok("cat target/large"), "x\n");
    assert_eq!(bench.plain("stat -c %s target/large"), "73400320\n");
}
