//! Which delegate may change which path.

use remit_protocol::Code;
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn overlap_with_a_running_or_queued_worker_is_refused_naming_both() {
    let bench = Bench::new();
    bench.file("src/a", "").on("job", vec![say("done").after(5); 3]);
    std::os::unix::fs::symlink("src", bench.folder.path().join("link")).unwrap();
    let claims: [&[&str]; 6] = [&["src"], &["docs/a"], &["link/a"], &["./docs/"], &["src2/../src/b"], &["src2"]];
    bench.on("go", [claims.iter().fold(Turn::default(), |batch, paths| batch.and_worker("job", paths))]);
    go(bench.builder().lanes(1)).await;
    let results = bench.last("go").results();
    assert_has(&results[2], "worker-3 cannot own src/a: it overlaps src, which worker-1 owns");
    assert_has(&results[3], "worker-4 cannot own docs: it overlaps docs/a, which worker-2 owns");
    assert_has(&results[4], "cannot own src/b");
    assert_eq!(bench.delegates().len(), 3);
}

#[tokio::test]
async fn a_worker_cannot_write_outside_what_it_owns() {
    let bench = Bench::new();
    bench.on("go", [Turn::default().and_worker("job", &["src", "one.txt"])]);
    bench.on("job", ["src/deep/a", "one.txt", "src2/a", "src/../b"].map(write)).run().await;
    assert_eq!(bench.codes("Write"), [Code::Ok, Code::Ok, Code::Denied, Code::Denied]);
    assert!(!bench.exists("src2") && !bench.exists("b"));
}

#[tokio::test(start_paused = true)]
async fn no_other_delegate_can_write_inside_a_claim_until_its_owner_ends() {
    let bench = Bench::new();
    bench.on("go", [task("worker", "roam").and_worker("own", &["src"])]).on("own", [say("done").after(10)]);
    bench.on("roam", [write("src/early").after(1), write("elsewhere"), write("src/late").after(20)]).run().await;
    assert_eq!(bench.codes("Write"), [Code::Denied, Code::Ok, Code::Ok]);
}

#[tokio::test]
async fn ownership_outside_the_workspace_or_by_wildcard_is_refused() {
    let bench = Bench::new();
    bench.on("go", [Turn::default().and_worker("job", &[".."]).and_worker("job", &["src/*.rs"])]).run().await;
    assert_eq!(bench.codes("Task"), [Code::InvalidArguments; 2]);
}

#[tokio::test]
async fn a_resumed_worker_keeps_its_bounds() {
    let bench = Bench::new();
    let resume = call("Task", json!({"agent": "worker", "task": "more", "resume": "worker-1"}));
    bench
        .on("go", [Turn::default().and_worker("job", &["a"]), resume])
        .on("job", [])
        .on("more", [write("b"), write("a")])
        .run()
        .await;
    assert_eq!(bench.codes("Write"), [Code::Denied, Code::Ok]);
}

#[tokio::test]
async fn parallel_edits_of_one_path_are_ordered_so_none_is_lost() {
    let bench = Bench::new();
    let mut batch = Turn::default();
    for worker in 0..4 {
        let edit =
            |line| call("Edit", json!({"path": "a", "old_string": format!("<{worker}.{line}>"), "new_string": "done"}));
        bench.on(&format!("job {worker}"), (0..10).map(edit));
        batch = batch.and_task("worker", &format!("job {worker}"));
    }
    let lines: String = (0..40).map(|number| format!("<{}.{}>\n", number / 10, number % 10)).collect();
    bench.file("a", lines).on("go", [batch]).run().await;
    assert_eq!(std::fs::read_to_string(bench.folder.path().join("a")).unwrap(), "done\n".repeat(40));
}

#[tokio::test]
async fn ownership_may_be_one_path_or_a_list_inside_a_string() {
    for ownership in ["a", r#"["a", "c"]"#] {
        let bench = Bench::new();
        bench.on("go", [call("Task", json!({"agent": "worker", "task": "job", "ownership": ownership}))]);
        bench.on("job", [write("a"), write("b")]).run().await;
        assert_eq!(bench.codes("Write"), [Code::Ok, Code::Denied]);
    }
}
