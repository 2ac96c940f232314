//! Files, pins, versions, installed components and the cache of compiled code.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use remit_plugins::{Components, PluginError, Runtime, Source};
use serde_json::json;
use tempfile::tempdir;

use crate::support::*;

async fn refusal(path: &Path) -> String {
    runtime().adapter(&Source::file(path), &mut |_| {}).await.err().unwrap().to_string()
}

#[tokio::test]
async fn a_component_for_another_wit_version_is_told_both_versions() {
    let folder = tempdir().unwrap();
    let message = refusal(&patched(folder.path(), "rogue-provider", "codec@0.1.0", "codec@0.9.0")).await;
    assert_has(message, "built for remit:plugin@0.9.0, but this Remit speaks remit:plugin@0.1.0");
    let tool = Source::file(patched(folder.path(), "rogue-tool", "@0.1.0", "@0.9.0"));
    assert!(matches!(runtime().examine_tool(&tool, &mut |_| {}).await, Err(PluginError::Version { .. })));
}

#[tokio::test]
async fn what_is_no_provider_is_refused_with_the_reason() {
    let folder = tempdir().unwrap();
    let file = |name: &str, bytes: &[u8]| {
        fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    };
    let huge = file("huge.wasm", b"");
    fs::File::options().write(true).open(&huge).unwrap().set_len(65 << 20).unwrap();
    for (path, reason) in [
        (huge, "larger than the 64 MiB"),
        (file("empty.wasm", b""), "not a WASM component"),
        (file("core.wasm", b"\0asm\x01\0\0\0"), "must first be wrapped"),
        (file("cut.wasm", &fs::read(fixture("rogue-provider")).unwrap()[..5000]), "cannot be loaded"),
        (folder.path().join("missing.wasm"), "No such file"),
        (folder.path().into(), "not a regular file"),
        (fixture("rogue-tool"), "it is not a provider"),
        (patched(folder.path(), "rogue-provider", "wasi:cli/", "mine:cli/"), "imports what a provider is not given"),
    ] {
        assert_has(refusal(&path).await, reason);
    }
}

async fn install(components: &Components, path: &Path) -> Source {
    let source = Source::pinned(path).unwrap();
    components.add_adapter(&source, runtime().adapter(&source, &mut |_| {}).await.unwrap().description()).unwrap()
}

async fn ask_installed(folder: &Path, server: &Server) -> Result<String, remit_protocol::ProviderError> {
    let entries = json!({"p": {"adapter": "rogue", "base-url": server.origin}});
    ask(&mut *provider_in(folder, entries, &[], "p").model("m").unwrap().open(), "hi").await
}

#[tokio::test]
async fn an_installed_adapter_is_refused_once_its_file_has_changed_and_works_when_added_again() {
    let (folder, server) = (tempdir().unwrap(), Server::start([Response::ok("fine")]).await);
    let components = Components::new(folder.path());
    let Source::File { path, .. } = install(&components, &fixture("rogue-provider")).await else { panic!() };
    fs::copy(fixture("example-provider"), path).unwrap();
    assert_has(ask_installed(folder.path(), &server).await.unwrap_err(), "has changed since it was pinned");
    assert_eq!(server.connections(), 0);

    install(&components, &fixture("rogue-provider")).await;
    assert_eq!(ask_installed(folder.path(), &server).await.unwrap(), "fine");
}

#[tokio::test]
async fn an_installed_adapter_is_held_to_the_paths_that_were_shown() {
    let (folder, server) = (tempdir().unwrap(), Server::start([Response::ok("fine")]).await);
    let fickle = patched(folder.path(), "rogue-provider", "rules: steady", "rules: fickle");
    install(&Components::new(folder.path()), &fickle).await;
    assert_has(ask_installed(folder.path(), &server).await.unwrap_err(), "otherwise than when it was installed");
}

#[tokio::test]
async fn a_path_can_be_pinned_in_the_config() {
    let server = Server::start([Response::ok("fine")]).await;
    let Source::File { path, sha256 } = Source::pinned(&fixture("rogue-provider")).unwrap() else { panic!() };
    let pinned = |sha256: String| channel(&server, json!({"adapter": path, "sha256": sha256}));
    assert_eq!(ask(&mut *pinned(sha256.unwrap().to_uppercase()), "hi").await.unwrap(), "fine");
    assert_has(ask(&mut *pinned("0".repeat(64)), "hi").await.unwrap_err(), "has changed since it was pinned");
}

#[tokio::test]
async fn nothing_installed_can_pass_for_a_bundled_component() {
    let folder = tempdir().unwrap();
    let components = Components::new(folder.path());
    let source = Source::file(fixture("rogue-provider"));
    assert_has(components.add_adapter(&source, bundled("anthropic").await.description()).unwrap_err(), "bundled");
    assert_has(components.add_tool(&source, &components.tool("webfetch").unwrap().about).unwrap_err(), "bundled");
    assert_has(components.remove_adapter("../config").unwrap_err(), "nothing was removed");
}

/// Loads a fixture as a new process would, and returns the cache's one entry.
async fn start_with(cache: &Path) -> std::path::PathBuf {
    let source = Source::file(fixture("rogue-provider"));
    Runtime::new(Some(cache.into())).adapter(&source, &mut |_| {}).await.unwrap();
    fs::read_dir(cache).unwrap().flatten().max_by_key(|entry| entry.file_name().len()).unwrap().path()
}

#[tokio::test]
async fn compiled_code_is_shared_by_concurrent_starts_and_rebuilt_if_damaged_or_open_to_others() {
    use std::os::unix::fs::MetadataExt;
    let cache = tempdir().unwrap();
    let (entry, same) = tokio::join!(start_with(cache.path()), start_with(cache.path()));
    assert_eq!((&entry, fs::read_dir(cache.path()).unwrap().count()), (&same, 1));
    let (sound, inode) = (fs::read(&entry).unwrap(), || fs::metadata(&entry).unwrap().ino());
    let first = inode();
    start_with(cache.path()).await;
    assert_eq!(inode(), first, "a sound entry was compiled again");

    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for (bytes, mode) in [(&flipped[..], 0o600), (&sound[..9], 0o600), (&sound[..], 0o666)] {
        fs::write(&entry, bytes).unwrap();
        fs::set_permissions(&entry, fs::Permissions::from_mode(mode)).unwrap();
        start_with(cache.path()).await;
        assert!(fs::read(&entry).unwrap() == sound && fs::metadata(&entry).unwrap().mode() & 0o777 == 0o600);
    }
}

#[tokio::test]
async fn a_large_component_says_that_it_is_compiling_and_only_the_first_time() {
    let folder = tempdir().unwrap();
    // A custom section of 2 MiB with no name.
    let padding = [&[0, 0x80, 0x80, 0x80, 1][..], &vec![0; 2 << 20]].concat();
    let path = folder.path().join("large.wasm");
    fs::write(&path, [fs::read(fixture("rogue-provider")).unwrap(), padding].concat()).unwrap();
    for expected in [Some("Compiling large.wasm (2 MB); this happens once."), None] {
        let mut notices = Vec::new();
        let runtime = Runtime::new(Some(folder.path().join("cache")));
        runtime.adapter(&Source::file(&path), &mut |notice| notices.push(notice.to_owned())).await.unwrap();
        assert_eq!(notices.first().map(String::as_str), expected);
    }
}

/// A component that holds one module with one function, whose locals and code are `body`.
fn component_with(body: &[u8]) -> Vec<u8> {
    let sized = |content: &[u8]| {
        // LEB128, padded to five bytes.
        let size = (0..5).map(|place| (content.len() >> (7 * place)) as u8 & 0x7f | if place < 4 { 0x80 } else { 0 });
        [size.collect(), content.to_vec()].concat()
    };
    let head = b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x0a";
    let module = [&head[..], &sized(&[&[1][..], &sized(body)].concat())].concat();
    [&b"\0asm\x0d\0\x01\0\x01"[..], &sized(&module)].concat()
}

#[tokio::test]
async fn code_that_would_overwhelm_the_compiler_is_refused_before_it_is_compiled() {
    let (end, empty_block, no_locals, many_locals) =
        (&[0x0b][..], [0x02, 0x40, 0x0b], &[0][..], &[1, 0xff, 0xff, 1, 0x7f][..]);
    let folder = tempdir().unwrap();
    for (body, reason) in [
        ([no_locals, &empty_block.repeat(5000), end].concat(), "it is not a provider"),
        ([many_locals, &empty_block.repeat(5000), end].concat(), "too many locals to compile"),
        ([no_locals, &vec![0x01; 2 << 20], end].concat(), "a function is larger than"),
    ] {
        fs::write(folder.path().join("heavy.wasm"), component_with(&body)).unwrap();
        assert_has(refusal(&folder.path().join("heavy.wasm")).await, reason);
    }
}
