use remit_protocol::Code;
use serde_json::{Value, json};

use crate::support::{Session, assert_holds};

#[test]
fn spellings_that_models_learned_elsewhere_work() {
    let session = Session::new(&[("a.txt", "one\nTwo\nthree\n")]);
    assert_holds(&session.ok("read", json!({"file_path": "a.txt", "offset": "2", "limit": 1.0})), "2\tTwo\n[");
    assert_holds(&session.ok("Read", json!({"filePath": "a.txt", "offset": null, "limit": ""})), "[3 lines.]");
    let grep =
        json!({"pattern": "two", "-i": "True", "-n": true, "-A": "1", "output_mode": "content", "include": "*.txt"});
    assert_eq!(session.ok("Grep", grep), "a.txt\n2:Two\n3-three");
    assert_eq!(
        session.ok("Grep", json!({"pattern": "one", "output_mode": "files_with_matches", "path": null})),
        "a.txt"
    );
    assert_holds(&session.ok("Read", json!({"path": "a.txt", "start_line": 2, "end_line": 2})), "2\tTwo\n[");
    let blanks = json!({"pattern": "two", "case_sensitive": false, "path": "", "glob": "", "type": "", "output": ""});
    assert_eq!(session.ok("Grep", blanks), "a.txt:2:Two");
    assert_eq!(session.ok("Grep", json!({"pattern": "e", "output": "Count"})), "a.txt:2");
    assert_holds(&session.ends(Code::NotFound, "Read", json!({"path": ".\\a.txt"})), "Near names: a.txt");
    session.ok("Edit", json!({"file_path": "a.txt", "oldString": "e", "newString": "E", "replaceAll": "true"}));
    assert_eq!(session.text("a.txt"), "onE\nTwo\nthrEE\n");
}

#[test]
fn malformed_arguments_get_the_cause_and_the_schema() {
    let session = Session::new(&[("a.txt", "one\n")]);
    for (tool, arguments, cause) in [
        ("Read", json!({}), "missing field `path`"),
        ("Read", json!({"path": "a.txt", "limit": "many"}), "many is not a whole number"),
        ("Read", json!({"path": "a.txt", "limit": -1}), "-1 is not a whole number"),
        ("Grep", json!({"pattern": "a", "invert": true}), "unknown field `invert`"),
        ("Grep", json!({"pattern": "a", "multiline": 7}), "7 is not true or false"),
        ("Write", json!({"path": "b", "content": {"a": 1}}), "expected a string"),
    ] {
        let message = session.ends(Code::InvalidArguments, tool, arguments);
        assert_holds(&message, cause);
        assert_holds(&message, r#""properties""#);
    }
    assert_holds(&session.ends(Code::UnknownTool, "cat", json!({})), "Read, Glob, Grep, Edit, Write");
}

#[test]
fn schemas_are_json_and_all_six_tools_fit_in_2300_bytes() {
    let main = Session::new(&[]).main;
    let specs: Vec<_> = remit_tools::files::all().iter().map(|tool| tool.spec(&main)).collect();
    assert_eq!(specs.len(), 6);
    assert!(specs.iter().all(|spec| serde_json::from_str::<Value>(&spec.schema).unwrap()["required"].is_array()));
    let bytes: usize = specs.iter().map(|spec| spec.name.len() + spec.description.len() + spec.schema.len()).sum();
    assert!(bytes <= 2300, "{bytes}");
}

/// Schemas are written out, since they leave out aliases and rare options to save tokens. This keeps them true.
#[test]
fn each_tool_takes_all_that_its_schema_offers_and_requires_what_it_says() {
    let session = Session::new(&[]);
    let specs = session.tools.specs(&session.main);
    let file_tools = remit_tools::files::all();
    for tool in &file_tools {
        let spec = specs.iter().find(|spec| spec.name == tool.name()).unwrap();
        let schema: Value = serde_json::from_str(&spec.schema).unwrap();
        let sample = |property: &Value| match property["type"].as_str().unwrap() {
            _ if property["enum"].is_array() => property["enum"][0].clone(),
            "integer" => json!(1),
            "boolean" => json!(true),
            "array" => json!([]),
            _ => json!("x"),
        };
        let properties = schema["properties"].as_object().unwrap();
        let is_refused_without = |left_out: &str| {
            let given = properties.iter().filter(|(name, _)| *name != left_out);
            let arguments = Value::Object(given.map(|(name, property)| (name.clone(), sample(property))).collect());
            session.call(&spec.name, arguments).text().starts_with("Bad arguments")
        };
        assert!(!is_refused_without(""), "{}", spec.name);
        for name in properties.keys() {
            let is_required = schema["required"].as_array().unwrap().contains(&json!(name));
            assert_eq!(is_refused_without(name), is_required, "{} without {name}", spec.name);
        }
    }
}
