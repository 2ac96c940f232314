//! `remit show --html`.

use remit::scripted::{Reply, Script};
use serde_json::json;

use super::chromium::Chromium;
use super::show::stored;
use super::{assert_harmless, assert_lacks, assert_once, between, edit, fan_out, hostile};
use crate::support::{World, assert_has};

fn page(world: &World) -> String {
    world.remit(&["show", "--html"]).exits(0).stdout
}

#[test]
fn the_page_holds_the_topology_costs_diffs_and_rulings() {
    let world = World::new();
    stored(&world, fan_out(&world), "fan out");
    let page = page(&world);
    let section = |id: &str| between(&page, &format!("id=\"{id}\""), "class=\"section\"");
    assert_has(between(&page, "<nav", "</nav>"), "worker-1, worker-2");
    assert_lacks(between(&page, "<nav", "</nav>"), "Grep");
    for agent in ["worker-1", "worker-2", "explorer-3"] {
        assert_once(section("timeline"), agent);
        assert_once(section("agents"), agent);
    }
    assert_once(&page, "<p>Report on a.</p>");
    assert_has(&page, "<strong>done</strong>");
    assert_has(section("changes"), "+new a");
    assert_has(section("changes"), "+new b");
    assert_eq!(section("permissions").matches("allow edit").count(), 2);
    assert_once(section("permissions"), "✗ denied");
}

#[test]
fn a_request_that_nobody_could_answer_is_listed_with_its_diff() {
    let world = World::new();
    world.write("a.txt", "old\n");
    let _server = world.model(Script::new().on("edit", [edit("a.txt", "old", "new"), Reply::text("Over.")]));
    world.remit(&["run", "edit"]).exits(3);
    let page = page(&world);
    let rulings = between(&page, "id=\"permissions\"", "</main>");
    assert_once(rulings, "✗ denied: nobody to ask");
    assert_once(rulings, "✗");
    assert_has(rulings, "+new");
}

#[test]
fn hostile_text_adds_no_markup() {
    let world = World::new();
    stored(&world, hostile(&world), "attack");
    let page = page(&world);
    assert_harmless(&page);
    for markup in ["<script", "<img", "\" onclick", "href=\"j", "href=\"h"] {
        assert_lacks(&page, markup);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_hostile_text_is_text_and_nothing_is_fetched() {
    let world = World::new();
    stored(&world, hostile(&world), "attack");
    let expression = "(openAll(), {
        active: all('script, img, iframe, link, form, object, [onclick], [onerror], [src], a:not([href^=\"#\"])').length,
        fetched: performance.getEntriesByType('resource').length,
        shown: document.body.innerText.includes('<script>alert(1)'),
    })";
    assert_eq!(
        Chromium::start(&world).inspect(&world, &page(&world), 1200, "light", expression),
        json!({"active": 0, "fetched": 0, "shown": true})
    );
}

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_the_page_fits_a_phone_in_both_schemes_and_links_open_what_they_name() {
    let world = World::new();
    stored(&world, fan_out(&world), &format!("fan out {}", "unbroken".repeat(40)));
    let expression = "{
        collapsed: !document.querySelector('.delegate').checkVisibility(),
        followed: await follow(all('#timeline a').find(link => link.innerText.includes('explorer-3'))),
        brokenLinks: all('a').filter(link => !document.getElementById(link.hash.slice(1))).length,
        overflow: (openAll(), document.documentElement.scrollWidth - document.documentElement.clientWidth),
        paper: getComputedStyle(document.body).backgroundColor,
    }";
    let mut chromium = Chromium::start(&world);
    for (width, scheme, paper) in
        [(360, "light", "rgb(255, 255, 255)"), (360, "dark", "rgb(20, 22, 27)"), (1200, "dark", "rgb(20, 22, 27)")]
    {
        let mut seen = chromium.inspect(&world, &page(&world), width, scheme, expression);
        assert_has(&seen["followed"].take().to_string(), "Explorer's report.");
        assert_eq!(seen, json!({"collapsed": true, "followed": null, "brokenLinks": 0, "overflow": 0, "paper": paper}));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn in_chromium_the_last_of_five_thousand_rows_is_one_click_away() {
    let world = World::new();
    world.write("a.txt", "a line\n".repeat(20));
    // The rounds differ, since a model that repeats itself is stopped.
    let reads = |round: usize| {
        let arguments = json!({"path": "a.txt", "limit": 20 + round});
        (0..100).fold(Reply::default(), |reply, _| reply.and_call("Read", arguments.clone()))
    };
    stored(&world, Script::new().on("read", (0..50).map(reads).chain([Reply::text("The last row.")])), "read");
    let expression = "{
        rows: all('#a0 > .call').length,
        laidOut: all('pre').filter(output => output.checkVisibility()).length,
        followed: await follow(all('.outline a').at(-1)),
    }";
    let seen = Chromium::start(&world).inspect(&world, &page(&world), 1200, "light", expression);
    assert_eq!(seen, json!({"rows": 5_000, "laidOut": 0, "followed": "The last row."}));
}

#[test]
fn what_a_command_changed_directly_has_a_diff_or_is_named() {
    let world = World::new();
    let command = Reply::call("Bash", json!({"command": "echo $((6 * 7))nd line > made.txt; truncate -s 2M large"}));
    let _server = world.model(Script::new().on("make", [command, Reply::text("Made.")]));
    world.remit(&["run", "--allow", "edit,bash,workspace", "make"]).exits(0);
    let page = page(&world);
    assert_has(&page, "42nd line");
    assert_has(&page, "The log has no diff of large.");
}
