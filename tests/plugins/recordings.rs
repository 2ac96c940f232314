//! Responses that real services gave. They are not part of this repository; REMIT_RECORDINGS names their folder.

use std::fs;
use std::path::{Path, PathBuf};

use remit::plugins::BUNDLED_ADAPTERS;
use serde_json::Value;

use crate::support::World;

fn files(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(&std::env::var("REMIT_RECORDINGS").unwrap()).join(folder).canonicalize().unwrap();
    let files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty(), "{folder:?} is empty");
    files
}

fn json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
#[ignore = "needs the recordings; .ci/checks/plugins runs it"]
fn every_recording_decodes_to_its_expected_value_under_any_split() {
    let world = World::new();
    for adapter in BUNDLED_ADAPTERS {
        for path in files(adapter).iter().filter(|path| path.extension().unwrap() != "json") {
            for chunk in ["1", "3", "100", "1000000"] {
                let args = ["provider", "decode", adapter, path.to_str().unwrap(), "--chunk", chunk];
                let mut decoded = world.remit(&args).exits(0).json();
                decoded.as_object_mut().unwrap().remove("kind");
                assert_eq!(decoded, json(&path.with_extension("expected.json")), "{path:?} in chunks of {chunk}");
            }
        }
    }
}

#[test]
#[ignore = "needs the recordings; .ci/checks/plugins runs it"]
fn every_recorded_error_gets_its_kind() {
    let world = World::new();
    for path in files("errors") {
        let (error, name) = (json(&path), path.file_name().unwrap().to_str().unwrap());
        let adapter = BUNDLED_ADAPTERS.into_iter().find(|adapter| name.starts_with(adapter)).unwrap();
        world.write("body", error["body"].as_str().unwrap());
        let args = ["provider", "decode", adapter, "body", "--status", &error["status"].to_string(), "--chunk", "5"];
        assert_eq!(world.remit(&args).exits(0).json()["kind"], error["kind"], "{name}");
    }
}
