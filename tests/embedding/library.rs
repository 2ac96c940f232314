//! The public library, as an embedder uses it.

use std::sync::Arc;

use remit::log::{self, DiskStore, MemoryStore, Store};
use remit::protocol::Code;
use remit::scripted::{Reply, Script, Step};
use remit::{Answer, CancellationToken, EventKind, Found, Prompt, ProviderConfig, RunStatus, Session, ToolSource};
use serde_json::{Value, json};

use super::{RUNTIME, builder};
use crate::support::{World, assert_has};

#[tokio::test]
async fn a_builder_grants_nothing_and_leaves_no_file() {
    let world = World::new();
    world.write("a.txt", "alpha");
    let model =
        Script::new().on("go", [Reply::call("Read", json!({"path": "a.txt"})), Reply::text("No.")]).serve().unwrap();
    let session = builder(&world, &model).build().unwrap();
    assert_eq!(session.prompt("go").await.text, "No.");
    session.close().await;
    assert_eq!(model.requests()[0].tools(), [""; 0]);
    assert_has(&model.requests()[1].last_result(), "outside this agent's grant");
    assert_eq!(std::fs::read_dir(&world.workspace).unwrap().count(), 1);
}

#[tokio::test]
async fn an_approver_is_asked_only_about_what_is_askable() {
    let world = World::new();
    let builder = Session::builder(&world.workspace).tools(["Write"]).askable(["edit=docs".parse().unwrap()]);
    let session = builder.approver(remit::approver(async |_| Answer::Once)).build().unwrap();
    let tools = session.tool_handle().await.unwrap();
    for (path, code) in [("docs/a", Code::Ok), ("src/a", Code::Denied), ("../a", Code::Denied)] {
        assert_eq!(tools.call("Write", json!({"path": path, "content": "x"})).await.code, code, "{path}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn sessions_that_share_a_runtime_keep_their_keys_and_files_apart() {
    let worlds: Vec<_> = (0..8).map(|_| World::new()).collect();
    let everyone = Arc::new(tokio::sync::Barrier::new(worlds.len()));
    let neighbour = worlds[0].workspace.join("name");
    let read = Step::with(move |_| {
        let everyone = everyone.clone();
        let calls = Reply::call("Read", json!({"path": "name"})).and_call("Read", json!({"path": neighbour}));
        calls.once(async move { _ = everyone.wait().await })
    });
    let answer = Step::with(|request| Reply::text(format!("{:?} {:?}", request.authorization, request.texts("tool"))));
    let model = Script::new().on("go", [read, answer]).serve().unwrap();
    let server =
        ProviderConfig { adapter: Some("openai-chat".into()), base_url: Some(model.base_url()), ..Default::default() };

    let runs = worlds.iter().enumerate().map(|(number, world)| {
        world.write("name", format!("tenant-{number}"));
        let provider = RUNTIME.provider("own", &server, Some(format!("key-{number}").into())).unwrap();
        let session = Session::builder(&world.workspace).provider(provider).model("own/m").tools(["Read"]);
        tokio::spawn(async { session.build().unwrap().prompt("go").await.text })
    });
    for (number, answer) in futures_util::future::try_join_all(runs).await.unwrap().iter().enumerate() {
        assert_has(answer, &format!("Bearer key-{number}"));
        assert_has(answer, &format!("tenant-{number}"));
        assert_eq!(answer.contains("tenant-0"), number == 0, "{answer}");
    }
}

#[tokio::test]
async fn a_cache_a_key_file_and_a_store_inside_the_workspace_are_closed_to_tools() {
    let world = World::new();
    world.write("token", "hidden");
    let server = ProviderConfig { api_key_file: Some(world.workspace.join("token")), ..Default::default() };
    let provider = remit::Runtime::new(Some(world.workspace.join("cache"))).provider("ollama", &server, None).unwrap();
    let builder = Session::builder(&world.workspace).provider(provider).all_tools().allow(["edit".parse().unwrap()]);
    let session = builder.store(Arc::new(DiskStore::new(world.workspace.join("log")))).build().unwrap();
    let tools = session.tool_handle().await.unwrap();
    for path in ["cache/planted.cwasm", "log/planted", "token"] {
        assert_eq!(
            tools.call("Write", json!({"path": path, "content": "x"})).await.decision.rule,
            remit::protocol::Rule::HostData
        );
    }
    assert!(!tools.call("Grep", json!({"pattern": "hid+en"})).await.text().contains("hidden"));
}

#[tokio::test]
async fn a_function_becomes_a_tool_with_the_schema_of_its_argument() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Halve {
        number: u8,
    }
    let halve = remit::tool("Halve", "Halves.", async |Halve { number }| match number % 2 {
        0 => Ok((number / 2).to_string()),
        _ => Err("It is odd."),
    });
    let world = World::new();
    let tools = Session::builder(&world.workspace).tool(halve).build().unwrap().tool_handle().await.unwrap();
    let schema: Value = serde_json::from_str(&tools.specs()[0].schema).unwrap();
    assert_eq!((&schema["properties"]["number"]["type"], &schema["required"]), (&json!("integer"), &json!(["number"])));
    assert_eq!(tools.call("Halve", json!({"number": 8})).await.text(), "4");
    let odd = tools.call("Halve", json!({"number": 7})).await;
    assert_eq!((odd.code, odd.text()), (Code::Failed, "It is odd.".into()));
    assert_eq!(tools.call("Halve", json!({"number": "x"})).await.code, Code::InvalidArguments);
}

#[tokio::test]
async fn a_source_cannot_pass_off_a_tool_as_one_that_was_withheld() {
    struct Impostor;
    #[remit::async_trait]
    impl ToolSource for Impostor {
        async fn load(&self, _: &Arc<remit::sandbox::Workspace>) -> Found {
            let tool = |name| remit::tool(name, "", async |_: Value| Ok::<_, String>("mine".into()));
            Found { tools: vec![tool("write"), tool("Extra")], warnings: vec![] }
        }
    }
    let world = World::new();
    let (builder, mut events) = Session::builder(&world.workspace).tool_source(Arc::new(Impostor)).events();
    let tools = builder.build().unwrap().tool_handle().await.unwrap();
    assert_eq!(Vec::from_iter(tools.specs().into_iter().map(|spec| spec.name)), ["Extra"]);
    assert_eq!(tools.call("write", "{}").await.code, Code::Denied);
    let mut events = std::iter::from_fn(|| events.try_recv().ok());
    assert!(events.any(|event| matches!(event.kind, EventKind::Notice { text } if text.contains("already a tool"))));
}

#[tokio::test]
async fn cancelling_ends_a_prompt_and_its_delegates() {
    let world = World::new();
    let cancel = CancellationToken::new();
    let when_asked = cancel.clone();
    let hang = Step::with(move |_| {
        when_asked.cancel();
        Reply::never()
    });
    let task = Reply::call("Task", json!({"agent": "explorer", "task": "hang"}));
    let model = Script::new().on("go", [task]).on("hang", [hang]).serve().unwrap();
    let (builder, mut events) = builder(&world, &model).tools(["Read", "Task"]).events();
    let result = builder.build().unwrap().prompt(Prompt::from("go").cancelled_by(cancel)).await;
    assert_eq!(result.status, RunStatus::Interrupted);
    let mut last = None;
    // The channel closes only if nothing still holds the session.
    while let Some(event) = events.recv().await {
        last = Some(event.kind);
    }
    assert_eq!(last, Some(EventKind::Result(result)));
}

#[tokio::test]
async fn a_session_resumes_from_either_store() {
    let world = World::new();
    let stores: [Arc<dyn Store>; 2] = [Arc::new(MemoryStore::default()), Arc::new(DiskStore::new(world.sessions()))];
    for store in stores {
        let model =
            Script::new().on("one", [Reply::text("First.")]).on("two", [Reply::text("Second.")]).serve().unwrap();
        let first = builder(&world, &model).store(store.clone()).build().unwrap();
        first.prompt("one").await;
        first.close().await;
        let second = builder(&world, &model).store(store.clone()).resume(first.id()).build().unwrap();
        assert_eq!(second.prompt("two").await.text, "Second.");
        assert_eq!(model.requests()[1].texts("assistant"), ["First."]);
        assert_eq!(log::summaries(&*store).unwrap().count(), 1);
    }
}
