//! `standards draft`.

use std::fs;

use serde_json::{Value, json};

use crate::knowledge::assert_holds;
use crate::rig::model::*;

const DOCUMENT: &str = "\u{feff}# Error handling\r\n\r\nSilent failures cost us a week. \
    Python code **MUST NOT** use a bare\r\n`except`.\r\n\r\nErrors SHOULD name their cause.\r\n";

fn submit_rules(rules: Value) -> Answer {
    use_tool("submit_rules", json!({"rules": rules}))
}

#[test]
fn rules_quote_their_sentence_and_none_starts_in_force() {
    let world = crate::world();
    let folder = world.new_folder("handbook");
    fs::write(folder.join("RFC 7 Errors.md"), DOCUMENT).unwrap();
    let rule = |slug, level, quote| json!({"slug": slug, "level": level, "text": "Do so.", "quote": quote, "paths": ["*.py"]});
    let first = json!([
        rule(
            "no-bare-except",
            "MUST NOT",
            "Python code MUST NOT use a bare `except`."
        ),
        rule("name-the-cause", "MUST", "Errors SHOULD name their cause."),
        rule("retry", "MUST", "Calls MUST be retried."),
    ]);
    let repair = json!([rule(
        "name-the-cause",
        "SHOULD",
        "Errors SHOULD name their cause."
    )]);
    world.model.script(
        "standards-draft",
        [submit_rules(first), submit_rules(repair)],
    );
    let draft = world
        .tribunal(&["standards", "draft", "RFC 7 Errors.md"])
        .in_folder(&folder);
    let run = draft.clone().run().exits(0);

    assert_eq!(run.calls[0].tools().len(), 1);
    assert_holds(
        &run.calls[1].tool_results()[0],
        &["its quote says SHOULD", "not in the document"],
    );
    assert_holds(&run.stderr, &["left out: retry"]);
    assert_holds(
        &run.stdout,
        &["rfc-7-errors.json (2 rules)", "none is in force"],
    );
    let path = folder.join(".tribunal/standards/rfc-7-errors.json");
    let written = fs::read_to_string(&path).unwrap();
    let rfc: Value = serde_json::from_str(&written).unwrap();
    assert_eq!(
        (&rfc["title"], &rfc["stage"]),
        (&json!("Error handling"), &json!("draft"))
    );
    assert_eq!(
        rfc["statements"][0]["quote"],
        "Python code MUST NOT use a bare `except`."
    );
    assert_eq!(rfc["statements"][1]["line"], 6);

    let check = world.tribunal(&["standards", "check"]).in_folder(&folder);
    assert_holds(&check.clone().run().exits(0).stdout, &["0 rules in force"]);
    fs::write(&path, written.replace("\"draft\"", "\"approved\"")).unwrap();
    assert_holds(
        &check.run().exits(0).stdout,
        &["informs  MUST NOT    rfc-7-errors/no-bare-except (*.py)"],
    );

    let refused = draft.clone().run().exits(2);
    assert!(refused.stderr.contains("--force") && refused.calls.is_empty());
    let missing = draft.arg("absent.md").run().exits(2);
    assert!(missing.stderr.contains("absent.md") && missing.calls.is_empty());
}

#[test]
fn a_document_that_fails_does_not_lose_the_others() {
    let world = crate::world();
    let files = [
        ("errors.md", DOCUMENT),
        ("refused.md", "Say nothing."),
        ("story.md", "We met."),
    ];
    let answer = computed(|call| match call.conversation() {
        text if text.contains("Say nothing.") => say("No."),
        text if text.contains("We met.") => submit_rules(json!([])),
        _ => submit_rules(
            json!([{"slug": "cause", "level": "SHOULD", "text": "Name it.", "quote": "Errors SHOULD name their cause."}]),
        ),
    });
    world.model.script("standards-draft", [answer]);
    let mut job = world.tribunal(&["standards", "draft", "--stdout"]);
    for (name, text) in files {
        job = job.arg(world.write(name, text));
    }
    let run = job.run().exits(3);

    assert!(matches!(&run.json().as_array().unwrap()[..], [only] if only["rfc"] == "errors"));
    assert_holds(
        &run.stderr,
        &["refused.md: There is no draft", "found no rule in"],
    );
    assert_eq!(fs::read_dir(&run.folder).unwrap().count(), 0);
}
