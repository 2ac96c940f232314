use std::fs::File;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use remit_protocol::{Code, Content};
use serde_json::json;

use crate::support::{Session, assert_holds, let_stamps_settle, utf16};

/// One black pixel in each format.
const PIXELS: [(&str, &str); 4] = [
    ("image/png", "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="),
    (
        "image/jpeg",
        "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAP////////////////////////////////////////////////////////////////////////\
         //////////////wAALCAABAAEBAREA/8QAFAABAAAAAAAAAAAAAAAAAAAAA//EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AN//Z",
    ),
    ("image/gif", "R0lGODdhAQABAIEAAAAAAAAAAAAAAAAAACwAAAAAAQABAAAIBAABBAQAOw=="),
    ("image/webp", "UklGRhoAAABXRUJQVlA4TA4AAAAvAAAAAAcQEf0PRET/Aw=="),
];

fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

#[test]
fn lines_are_numbered_and_the_total_is_given() {
    let session = Session::new(&[("a.txt", "one\ntwo"), ("empty", "")]);
    assert_eq!(session.ok("Read", json!({"path": "a.txt"})), "1\tone\n2\ttwo\n[2 lines.]");
    assert_eq!(session.ok("Read", json!({"path": "empty"})), "[Empty.]");
    assert_eq!(session.ok("Read", json!({"path": "a.txt", "offset": 9})), "[No line 9: the last is 2.]");
    assert_eq!(session.ok("Read", json!({"path": "a.txt", "offset": -1})), "2\ttwo\n[Lines 2-2 of 2.]");
    assert_eq!(Vec::from_iter(&session.main.activity().inspected), ["a.txt", "empty"]);
}

#[test]
fn a_small_file_comes_whole_and_a_limit_gives_up_to_128_kb() {
    let session = Session::new(&[("long", &numbered(2500)), ("wide", &format!("{}\n", "x".repeat(999)).repeat(500))]);
    assert!(session.ok("Read", json!({"path": "long"})).ends_with("line 2500\n[2500 lines.]"));
    assert!(session.ok("Read", json!({"path": "wide", "offset": 471})).ends_with("[Lines 471-500 of 500.]"));
    let wide = session.ok("Read", json!({"path": "wide", "limit": 1_000_000}));
    assert!(wide.len() < 128_100 && wide.ends_with("[Lines 1-127 of 500. Continue with offset=128.]"));
}

#[test]
fn a_very_long_line_is_cut_and_says_so() {
    let session = Session::new(&[("min.js", &format!("{}\nnext\n", "é".repeat(50_000)))]);
    let text = session.ok("Read", json!({"path": "min.js"}));
    assert!(
        text.len() < 9000 && text.ends_with("é[… 92001 bytes cut; Grep shows any part]\n2\tnext\n[2 lines.]"),
        "{text}"
    );
}

#[test]
fn text_is_shown_however_it_was_saved() {
    let session = Session::new(&[("dos", "\u{feff}één\r\ntwee\r\n")]);
    session.put("little", utf16("één\ntwee\n", u16::to_le_bytes));
    session.put("big", utf16("één\ntwee\n", u16::to_be_bytes));
    session.put("latin", b"caf\xe9\n");
    assert_eq!(session.ok("Read", json!({"path": "dos"})), "1\téén\n2\ttwee\n[2 lines. Has CRLF line endings.]");
    for path in ["little", "big"] {
        assert_eq!(session.ok("Read", json!({"path": path})), "1\téén\n2\ttwee\n[2 lines.]");
    }
    assert_holds(&session.ok("Read", json!({"path": "latin"})), "1\tcaf\u{fffd}\n[1 line. Not UTF-8");
}

#[test]
fn an_image_goes_to_the_model_and_another_binary_does_not() {
    let session = Session::new(&[("text.png", "not an image\n"), ("a.out", "\x7fELF\0\0")]);
    for (media_type, data) in PIXELS {
        session.put("picture.jpg", BASE64_STANDARD.decode(data).unwrap());
        let image = Content::Image { media_type: media_type.into(), data: data.into() };
        assert_eq!(session.call("Read", json!({"path": "picture.jpg"})).content[1], image);
    }
    assert_holds(&session.ok("Read", json!({"path": "text.png"})), "1\tnot an image");
    assert_holds(&session.ok("Read", json!({"path": "a.out"})), "a.out is a binary file of 6 bytes");
}

#[test]
fn an_image_that_a_provider_would_refuse_is_not_sent() {
    let session = Session::new(&[]);
    let refusal = |code, bytes: &[u8]| {
        session.put("picture", bytes);
        session.ends(code, "Read", json!({"path": "picture"}))
    };
    let images = PIXELS.map(|(_, data)| BASE64_STANDARD.decode(data).unwrap());
    for image in &images {
        for length in 12..image.len() {
            assert_holds(&refusal(Code::Failed, &image[..length]), "cut short");
        }
    }
    let [mut png, ..] = images;
    png[20..24].copy_from_slice(&8001_u32.to_be_bytes());
    assert_holds(&refusal(Code::TooLarge, &png), "1x8001 pixels");
    for length in [4_000_000, 9_000_000] {
        png.resize(length, 0);
        assert_holds(&refusal(Code::TooLarge, &png), "3750000 bytes");
    }
}

#[test]
fn a_folder_is_listed_without_its_secrets() {
    let session = Session::new(&[("src/a.rs", ""), ("b.txt", ""), (".env", "KEY=1"), ("host-data/log", "")]);
    session.link("latest", "b.txt");
    let listing = session.ok("Read", json!({"path": "."}));
    assert_eq!(listing, ". is a folder:\n1\tb.txt\n2\tlatest -> b.txt\n3\tsrc/\n[3 lines.]");
}

#[test]
fn a_missing_file_gets_near_names() {
    let session =
        Session::new(&[("src/parser.rs", ""), ("README.md", ""), ("lib/deep/util.py", ""), (".env.local", "")]);
    let missing = |path: &str| session.ends(Code::NotFound, "Read", json!({"path": path}));
    assert_holds(&missing("src/praser.rs"), "Near names: src/parser.rs");
    assert_holds(&missing("readme.md"), "Near names: README.md");
    assert_holds(&missing("nowhere/util.py"), "Near names: lib/deep/util.py");
    assert_eq!(missing("env.local"), "env.local does not exist. Find it with Glob.");
}

#[test]
fn absolute_paths_work_also_through_a_link_to_the_workspace() {
    let real = Session::new(&[("a.txt", "one\n")]);
    let link = real.base.join("link");
    std::os::unix::fs::symlink(&real.root, &link).unwrap();
    let session = Session::at(&link);
    for path in [link.join("a.txt"), real.path("a.txt")] {
        assert_holds(&session.ok("Read", json!({"path": path})), "1\tone");
    }
}

#[test]
fn secrets_are_denied_and_the_outside_is_asked_for() {
    let session = Session::new(&[(".env", "KEY=1"), ("../work-other/a", "outside")]);
    session.link("alias", ".env");
    session.link("out", "../work-other/a");
    session.ends(Code::Denied, "Read", json!({"path": "alias"}));
    session.ends(Code::NeedsApproval, "Read", json!({"path": "out"}));
    session.ends(Code::NeedsApproval, "Grep", json!({"pattern": "o", "path": "../work-other"}));
    session.ends(Code::NeedsApproval, "Glob", json!({"pattern": "../work-other/*"}));
}

#[test]
fn a_fifo_is_refused_at_once_by_every_tool() {
    let session = Session::new(&[]);
    assert!(std::process::Command::new("mkfifo").arg(session.path("pipe")).status().unwrap().success());
    assert_holds(&session.ends(Code::Failed, "Read", json!({"path": "pipe"})), "not a regular file");
    session.ends(Code::Failed, "Grep", json!({"pattern": "a", "path": "pipe"}));
    session.ends(Code::Failed, "Write", json!({"path": "pipe", "content": "a"}));
    assert_eq!(session.ok("Grep", json!({"pattern": "a"})), "No matches.");
}

#[test]
fn any_window_of_a_file_too_large_to_load_is_right_also_after_it_grows() {
    let line = |number: usize| format!("{number:0>999}\n");
    let session = Session::new(&[("log", &(1..=9000).map(line).collect::<String>())]);
    let_stamps_settle();
    for offset in [1, 263, 264, 4500, 9000] {
        let text = session.ok("Read", json!({"path": "log", "offset": offset, "limit": 1}));
        assert!(text.starts_with(&format!("{offset}\t{}[Lines {offset}-{offset} of 9000.", line(offset))), "{text}");
    }
    File::options().append(true).open(session.path("log")).unwrap().write_all(b"tail").unwrap();
    assert_eq!(session.ok("Read", json!({"path": "log", "offset": -1})), "9001\ttail\n[Lines 9001-9001 of 9001.]");
}

#[test]
fn a_10_gb_log_gives_its_window_without_being_counted() {
    let session = Session::new(&[("log", &numbered(5000))]);
    File::options().write(true).open(session.path("log")).unwrap().set_len(10 << 30).unwrap();
    let text = session.ok("Read", json!({"path": "log", "limit": 1}));
    assert_eq!(text, "1\tline 1\n[Lines 1-1 of a file too large to count. Continue with offset=2.]");
    session.ends(Code::TooLarge, "Read", json!({"path": "log", "offset": -5}));
    session.ends(Code::TooLarge, "Edit", crate::support::edit("log", "line 1\n", ""));
}

#[test]
fn a_long_file_gives_its_start_and_an_outline_of_the_rest() {
    let body = "        total += 1\n".repeat(99);
    let code: String = (0..30).map(|number| format!("    async def step_{number}(self):\n{body}")).collect();
    let prose: String = (0..30).map(|number| format!("## Part {number}\n```\n# a comment\n```\n{body}")).collect();
    let session = Session::new(&[("a.py", &code), ("a.md", &prose)]);
    let text = session.ok("Read", json!({"path": "a.py"}));
    assert!(text.len() < 14_000 && text.ends_with("\n2901\t    async def step_29(self):"), "{text}");
    assert_holds(&text, "set limit to get more at once.]\n[Outline of the rest:]\n601\t");
    assert!(session.ok("Read", json!({"path": "a.md"})).ends_with("## Part 28\n2988\t## Part 29"));
    assert!(session.ok("Read", json!({"path": "a.py", "limit": 3000})).ends_with("[3000 lines.]"));
}

#[test]
fn a_notebook_is_shown_as_cells_without_its_plots() {
    let plot =
        json!({"output_type": "display_data", "data": {"image/png": "A".repeat(99_000), "text/plain": ["<Figure>"]}});
    let outputs = json!([{"output_type": "stream", "text": ["3\n"]}, plot]);
    let code = json!({"cell_type": "code", "source": ["x = 3\n", "print(x)"], "outputs": outputs});
    let notebook = json!({"cells": [{"cell_type": "markdown", "source": "Intro"}, code]});
    let session = Session::new(&[("a.ipynb", &notebook.to_string()), ("broken.ipynb", "<<<<<<< HEAD\n")]);
    let cells = "1\t# Cell 1 (markdown)\n2\tIntro\n3\t# Cell 2 (code)\n4\tx = 3\n5\tprint(x)\n6\t[Output]\n7\t3\n\
                 8\t[Output]\n9\t<Figure>\n10\t[image/png, not shown]\n[10 lines.]";
    assert_holds(&session.ok("Read", json!({"path": "a.ipynb"})), cells);
    assert_eq!(session.ok("Read", json!({"path": "broken.ipynb"})), "1\t<<<<<<< HEAD\n[1 line.]");
}
