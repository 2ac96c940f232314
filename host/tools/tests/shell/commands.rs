//! Running, limiting and ending commands.

use libtest_mimic::Trial;
use remit_protocol::Code;
use remit_sandbox::shell::{Service, Tier};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{Bench, SECRET, assert_has, assert_lacks, expect, wait_until};

pub fn all() -> Vec<Trial> {
    crate::tests! {
        BOTH: output_and_the_exit_code_are_returned, bad_arguments_are_refused, a_leftover_is_killed_and_named,
            a_timeout_kills_every_descendant_and_keeps_the_output, an_interrupt_returns_once_the_processes_are_gone,
            nothing_waits_for_a_terminal, long_output_keeps_its_ends_and_is_saved, endless_output_is_stopped,
            temporary_files_and_socket_pairs_work, a_background_command_can_be_read_and_stopped,
            a_background_log_is_bounded, a_background_command_that_fails_at_once_says_so, nothing_outlives_its_agent,
            too_many_processes_are_refused, private_files_are_bounded, killing_the_supervisor_leaves_nothing_running,
            commands_have_no_capabilities, the_hosts_memory_cannot_be_read_through_its_forks,
            agents_do_not_share_private_files, toolchains_in_home_are_readable,
            a_denial_names_the_sandbox_and_the_remedy, a_service_is_confined_and_ends_with_its_handle,
            tier_none_refuses_bash_but_not_the_file_tools, the_unconfined_setting_runs_commands_without_the_hosts_variables,
            deep_and_locked_private_folders_are_removed;
        FULL: tmp_and_shared_memory_are_private, other_processes_are_invisible, writes_to_a_package_cache_are_private;
        BROKERLESS: a_hard_coded_tmp_is_refused_with_the_remedy;
        REDUCED: a_command_that_can_download_gets_a_private_cache;
    }
}

fn output_and_the_exit_code_are_returned(bench: Bench) {
    assert_eq!(bench.main().ok("echo out; echo err >&2; printf 'a\\xffb'"), "out\nerr\na\u{fffd}b");
    assert_eq!(bench.main().ok("true"), "[No output]");
    let failed = bench.main().run("echo before; exit 3");
    assert_eq!(
        (failed.code, failed.details.exit_code, &*failed.text()),
        (Code::Failed, Some(3), "before\n[Exit code 3]")
    );
    assert_eq!(bench.main().run("kill -TERM $$").details.exit_code, Some(143));
    assert_eq!(bench.main().caller.activity().commands.len(), 4);
}

fn bad_arguments_are_refused(bench: Bench) {
    let cases = [
        (json!({"command": " "}), Code::InvalidArguments),
        (json!({"command": "echo \0"}), Code::InvalidArguments),
        (json!({"command": "true", "timeout": 120_000}), Code::Ok),
        (json!({"command": "true", "timeout": 120_000_000}), Code::InvalidArguments),
        (json!({"command": "true", "needs": ["root"]}), Code::InvalidArguments),
        (json!({"command": "true", "needs": ["read=@/host"]}), Code::Denied),
        (json!({"command": ":".repeat(100_001)}), Code::TooLarge),
        (json!({"command": "true", "timeout": "5", "background": null, "description": "test"}), Code::Ok),
    ];
    cases.into_iter().for_each(|(arguments, code)| _ = expect(code, bench.main().call("Bash", arguments)));
}

fn a_leftover_is_killed_and_named(bench: Bench) {
    let text = bench.main().ok(&format!("{0} & (setsid {0} &); echo done", bench.sleep()));
    assert_has(&text, "done\n[It left processes running");
    assert_eq!(bench.sleepers(), 0);
}

fn a_timeout_kills_every_descendant_and_keeps_the_output(bench: Bench) {
    let command = format!("echo begun; trap '' TERM; (setsid {0} &); {0} | cat", bench.sleep());
    let text = expect(Code::TimedOut, bench.main().call("Bash", json!({"command": command, "timeout": 2})));
    assert_has(&text, "begun\n[Timed out after 2 s");
    assert_eq!(bench.sleepers(), 0);
    assert_eq!(bench.main().ok("echo next"), "next\n");
}

fn an_interrupt_returns_once_the_processes_are_gone(bench: Bench) {
    let main = bench.main();
    let finish = main.begin("Bash", json!({"command": format!("setsid {0} & {0}", bench.sleep())}));
    wait_until("both sleep", || bench.sleepers() == 2);
    main.caller.cancellation().cancel();
    expect(Code::Aborted, finish());
    assert_eq!(bench.sleepers(), 0);
}

fn nothing_waits_for_a_terminal(mut bench: Bench) {
    bench.allow += ",git";
    bench.repository(&[("a", "")]);
    assert_eq!(bench.main().ok("cat; read line; echo $?; [ -t 0 -o -t 1 ]; echo $?"), "1\n1\n");
    bench.main().ends(Code::Failed, "read line < /dev/tty");
    assert_has(&bench.main().ok("git -p log"), "first");
    assert_has(&bench.main().ends(Code::Failed, "git commit --allow-empty"), "empty commit message");
}

fn long_output_keeps_its_ends_and_is_saved(bench: Bench) {
    let text = bench.main().ok("seq 100000");
    assert!(text.len() < 31_000 && text.starts_with("1\n2\n") && text.ends_with("99999\n100000\n"));
    let path = text.split_once("All of it is in ").unwrap().1.split(']').next().unwrap();
    assert_has(
        &expect(Code::Ok, bench.main().call("Read", json!({"path": path, "offset": 50_000, "limit": 1}))),
        "50000",
    );
    assert_eq!(bench.main().ok(&format!("wc -l < {path}")), "100000\n");
}

fn endless_output_is_stopped(bench: Bench) {
    let text = bench.main().ends(Code::TooLarge, "yes");
    let path = text.split_once("The first 8 MiB are in ").unwrap().1.split(']').next().unwrap();
    assert!(text.len() < 31_000);
    assert_eq!(std::fs::metadata(path).unwrap().len(), 8 << 20);
}

fn temporary_files_and_socket_pairs_work(bench: Bench) {
    let script = "f=$(mktemp); cat > $f <<END\n$(seq 100000)\nEND\ntail -1 $f; diff <(echo a) <(echo a) > /dev/stdout
        echo x > /dev/stderr; perl -MSocket -e 'socketpair(A, B, AF_UNIX, SOCK_STREAM, 0) or die; syswrite(A, \"y\\n\"); print scalar <B>'";
    assert_eq!(bench.reader().ok(script), "100000\nx\ny\n");
}

fn a_background_command_can_be_read_and_stopped(bench: Bench) {
    for agent in [bench.main(), bench.reader()] {
        let (log, stop) = agent.background(&format!("echo serving; setsid {0} & {0}", bench.sleep()));
        wait_until("it has begun", || bench.sleepers() == 2 && agent.ok(&format!("cat {log}")) == "serving\n");
        agent.ok(&stop);
        wait_until("its log says so", || agent.ok(&format!("cat {log}")).contains("[Exit code 143]"));
        assert_eq!(bench.sleepers(), 0);
    }
}

fn a_background_log_is_bounded(bench: Bench) {
    let (log, _) = bench.main().background(&format!("yes | head -c 30000000; echo finished; {}", bench.sleep()));
    wait_until("it has printed all", || bench.main().ok(&format!("tail -1 {log}")) == "finished\n");
    assert!(std::fs::metadata(log).unwrap().len() < 9 << 20);
}

fn a_background_command_that_fails_at_once_says_so(bench: Bench) {
    let text = bench.main().call("Bash", json!({"command": "echo broken; exit 2", "background": true})).text();
    // On a slow machine the call returns first, and the log tells.
    let log = text.split([' ', ']']).find(|word| word.ends_with(".log")).unwrap();
    wait_until("its log says so", || std::fs::read_to_string(log).unwrap() == "broken\n[Exit code 2]\n");
}

fn nothing_outlives_its_agent(bench: Bench) {
    bench.writer().background(&format!("setsid {0} & {0} &", bench.sleep()));
    wait_until("both sleep", || bench.sleepers() == 2);
    bench.writer().end();
    assert_eq!(bench.sleepers(), 0);
    assert_lacks(&bench.plain("ls @/t/*"), "shell-");
}

fn too_many_processes_are_refused(mut bench: Bench) {
    bench.settings.max_processes = 20;
    let command = format!(
        "perl -e 'for (1..60) {{ my $pid = fork // die \"no fork\"; exec \"{}\" unless $pid }} wait'",
        bench.sleep()
    );
    let text = bench.main().run(&command).text();
    assert!(text.contains("too many processes") || text.contains("no fork"), "{text}");
    assert_eq!(bench.sleepers(), 0);
}

fn private_files_are_bounded(mut bench: Bench) {
    bench.settings.max_scratch_mib = 4;
    let text =
        bench.reader().ends(Code::TooLarge, &format!("head -c 6000000 /dev/urandom > $TMPDIR/big; {}", bench.sleep()));
    assert_has(&text, "shell.max-scratch-mib");
    bench.reader().ok("rm $TMPDIR/big");
}

fn killing_the_supervisor_leaves_nothing_running(bench: Bench) {
    assert_has(
        &bench.main().ends(Code::Failed, &format!("setsid {0} & kill -9 $PPID; {0}", bench.sleep())),
        "supervisor",
    );
    assert_eq!(bench.sleepers(), 0);
    assert_eq!(bench.main().ok("echo again"), "again\n");
}

fn commands_have_no_capabilities(bench: Bench) {
    let status =
        bench.main().ok("grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2 | xargs");
    assert_eq!(status, "0000000000000000 0000000000000000 0000000000000000 1 2\n");
    assert_eq!(bench.main().ok("ls /proc/self/fd | xargs"), "0 1 2 3\n");
}

fn the_hosts_memory_cannot_be_read_through_its_forks(bench: Bench) {
    let open = |process: &str| format!("(exec 3< /proc/{process}/mem) 2>/dev/null && echo open || echo closed");
    assert_eq!(bench.main().ok(&open("self")), "open\n");
    assert_eq!(bench.main().ok(&open("$PPID")), "closed\n");
    assert_eq!(bench.main().ok(&open("$(cut -d' ' -f4 /proc/$PPID/stat)")), "closed\n");
}

fn agents_do_not_share_private_files(mut bench: Bench) {
    bench.allow += ",read=@/t";
    assert_has(&bench.reader().ok(&format!("echo {SECRET} | tee mine ~/mine > $TMPDIR/mine; cat ~/mine")), SECRET);
    assert_has(&bench.plain("grep -r decoy- @/t/*/*/tmp"), SECRET);
    assert_lacks(&bench.writer().run("grep -r decoy- @/t . ~ $TMPDIR").text(), SECRET);
}

fn toolchains_in_home_are_readable(mut bench: Bench) {
    bench.put("../home/kit/bin/greet", "#!/bin/sh\ncat ${0%/*}/../lib/words").put("../home/kit/lib/words", "hello\n");
    bench
        .put("../home/.rustup/settings.toml", "rust\n")
        .put("../home/sdk/version", "one\n")
        .plain("chmod +x @/home/kit/bin/greet");
    bench.env.insert("PATH".into(), bench.expand(&format!("@/home/kit/bin:@/home/:{}", bench.env["PATH"])));
    bench.settings.toolchains = vec!["~/sdk".into()];
    bench.settings.env.insert("GREETING".into(), "set".into());
    let text = bench
        .main()
        .ok("greet; cat $RUSTUP_HOME/settings.toml @/home/sdk/version; echo $GREETING; git config user.name");
    assert_eq!(text, "hello\nrust\none\nset\nTester\n");
    bench.put("../home/notes", SECRET);
    assert_lacks(&bench.main().run("cat @/home/notes").text(), SECRET);
}

fn a_denial_names_the_sandbox_and_the_remedy(mut bench: Bench) {
    bench.answer = Some(remit_protocol::Answer::Once);
    bench.repository(&[("a", "")]).put(".env", SECRET).put("../outside/file", "");
    let cases = [
        ("cat .env", "[Sandbox: .env is secret"),
        ("cat @/outside/file", "needs [\"read=@/outside/file\"]"),
        ("touch ../new", "[\"write=@/"),
        ("git commit --allow-empty -m x", "[Sandbox: git's data is read-only. Run it again with needs [\"git\"].]"),
    ];
    for (command, note) in cases {
        assert_has(&bench.main().ends(Code::Failed, command), bench.expand(note).trim_end_matches('/'));
    }
    assert_has(&bench.reader().ends(Code::Failed, "git commit --allow-empty -m x"), "grant does not allow");
    assert_lacks(&bench.main().ends(Code::Failed, "cat missing"), "Sandbox");
}

fn a_service_is_confined_and_ends_with_its_handle(bench: Bench) {
    bench.put(".env", SECRET).put("a", "text\n").put("docs/b", "");
    let script = format!("read line; echo $line $WORD; cat a .env; touch new docs/new; exec >&-; {}", bench.sleep());
    let (arguments, held) = (["sh", "-c", &script].map(Into::into).to_vec(), ["edit=docs".parse().unwrap()]);
    bench.runtime.block_on(async {
        let (config, variables) = (bench.config(), vec![("WORD".into(), "there".into())]);
        let mut service =
            Service::start(&config, bench.tools().workspace(), &held, arguments, variables).await.unwrap();
        let mut output = String::new();
        service.stdin.write_all(b"hello\n").await.unwrap();
        service.stdout.read_to_string(&mut output).await.unwrap();
        assert_eq!(output, "hello there\ntext\n");
        service.handle.stop().await;
        assert_has(&service.handle.errors(), ".env: Permission denied");
    });
    assert_eq!((bench.has("new"), bench.has("docs/new"), bench.sleepers()), (false, true, 0));
}

fn tier_none_refuses_bash_but_not_the_file_tools(mut bench: Bench) {
    bench.settings.max_tier = Tier::None;
    assert_has(&bench.main().ends(Code::Unavailable, "touch a"), "unconfined: true");
    assert!(!bench.has("a"));
    expect(Code::Ok, bench.main().call("Write", json!({"path": "a", "content": ""})));
}

fn the_unconfined_setting_runs_commands_without_the_hosts_variables(mut bench: Bench) {
    (bench.settings.max_tier, bench.settings.unconfined) = (Tier::None, true);
    bench.env.insert("SOME_API_KEY".into(), SECRET.into());
    assert_lacks(&bench.main().ok("touch @/outside/made; env"), SECRET);
    bench.reader().ok("touch private");
    assert!(bench.has("../outside/made") && !bench.has("private"));
}

fn deep_and_locked_private_folders_are_removed(bench: Bench) {
    bench
        .reader()
        .ok("cd $TMPDIR; mkdir -p locked/in; chmod 0 locked/in locked; perl -e 'for (1..3000) { mkdir 1; chdir 1 }'");
    bench.reader().end();
    wait_until("they are gone", || !bench.plain("ls @/t/*").contains("shell-"));
}

fn tmp_and_shared_memory_are_private(bench: Bench) {
    let name = format!("test{}", bench.base.file_name().unwrap().display());
    bench.main().ok(&format!("echo a > /tmp/{name}; echo b > /dev/shm/{name}"));
    assert_eq!(bench.main().ok(&format!("cat /tmp/{name} /dev/shm/{name}")), "a\nb\n");
    assert!(!bench.has(&format!("/tmp/{name}")) && !bench.has(&format!("/dev/shm/{name}")));
}

fn other_processes_are_invisible(bench: Bench) {
    assert_eq!(bench.main().ok("set -- /proc/[0-9]*; echo $#"), "3\n");
    assert_eq!(bench.main().ok("[ -w /proc/sys/kernel/core_pattern ]; echo $?"), "1\n");
}

fn writes_to_a_package_cache_are_private(bench: Bench) {
    bench.put("../home/.cargo/registry/old", "theirs\n");
    bench.main().ok("cd ~/.cargo/registry; echo mine > new; echo more >> old");
    assert_eq!(bench.main().ok("cat $CARGO_HOME/registry/*"), "mine\ntheirs\nmore\n");
    assert_eq!(bench.plain("cat ~/.cargo/registry/*"), "theirs\n");
}

fn a_hard_coded_tmp_is_refused_with_the_remedy(bench: Bench) {
    let name = bench.base.file_name().unwrap().display();
    assert_has(&bench.main().ends(Code::Failed, &format!("echo a > /tmp/test{name}")), "Use $TMPDIR");
}

fn a_command_that_can_download_gets_a_private_cache(mut bench: Bench) {
    bench.answer = Some(remit_protocol::Answer::Once);
    bench.put("../home/.cargo/registry/old", "theirs\n");
    assert_eq!(bench.main().ok("cat $CARGO_HOME/registry/*"), "theirs\n");
    expect(
        Code::Ok,
        bench.main().needing(&["net=any"], "mkdir -p $CARGO_HOME/registry; echo mine > $CARGO_HOME/registry/new"),
    );
    assert_eq!(bench.main().ok("cat $CARGO_HOME/registry/*"), "mine\n");
    assert_eq!(bench.plain("cat ~/.cargo/registry/*"), "theirs\n");
}
