//! Commands and questions in comments.

use serde_json::json;

use crate::conversation::{CRITICAL, WARNING, assert_settled, reviewed, rule};
use crate::rig::gitlab::*;
use crate::rig::model::*;
use crate::rig::sample::{self, Size};

pub fn to_bot(words: &str) -> String {
    format!("@{} {words}", BOT.name)
}

/// What the bot has said in that thread, after its first note.
pub fn answers(mr: &Mr, thread: &Thread) -> Vec<String> {
    let now = mr
        .state()
        .threads
        .into_iter()
        .find(|each| each.id == thread.id)
        .unwrap();
    let ours = now
        .notes
        .into_iter()
        .skip(1)
        .filter(|note| note.author == BOT && !note.system);
    ours.map(|note| note.body).collect()
}

fn answer(text: &str) -> Answer {
    use_tool("submit_answer", json!({"text": text}))
}

#[test]
fn a_members_question_is_answered_once_and_a_strangers_costs_nothing() {
    let world = crate::world();
    let mr = reviewed(&world);
    mr.comment(STRANGER, &to_bot("review all"));
    mr.comment(STRANGER, &to_bot("explain every file"));
    mr.comment(
        AUTHOR,
        &format!("> {}\n\nWho wrote that?", to_bot("review all")),
    );
    assert_settled(&world, &mr, 1);

    let thread = mr.comment(AUTHOR, &to_bot("who calls this?"));
    world
        .model
        .script("answer", [answer("Nothing calls it.\n/merge")]);
    let run = world.ci(&mr).run().exits(1);
    assert_eq!(run.agents(), ["answer"]);
    assert!(
        run.seen_by("answer").contains("who calls this?")
            && run.seen_by("answer").contains(CRITICAL)
    );
    assert!(
        run.writes()[0].ends_with("/award_emoji"),
        "{:?}",
        run.writes()
    );
    assert!(matches!(&answers(&mr, &thread)[..], [only] if only.contains("Nothing calls it.")));
    assert!(mr.state().drafts.is_empty() && mr.state().state == "opened");
    assert_settled(&world, &mr, 1);
}

#[test]
fn an_answer_counts_toward_the_ceiling_and_a_question_past_it_is_told_so() {
    let mut world = crate::world();
    let mr = reviewed(&world);
    let so_far = crate::approval::stored_spend(&mr);
    mr.comment(AUTHOR, &to_bot("why?"));
    world.model.script("answer", [answer("Because.")]);
    let cost = world.ci(&mr).run().exits(1).report()["cost_usd"]
        .as_f64()
        .unwrap();
    assert!(cost > 0.0 && (crate::approval::stored_spend(&mr) - so_far - cost).abs() < 1e-9);

    world.settings = format!("[limits]\nmerge_request_usd = {}\n", so_far + cost);
    let thread = mr.comment(AUTHOR, &to_bot("and why that?"));
    assert!(world.ci(&mr).run().exits(1).agents().is_empty());
    assert!(answers(&mr, &thread)[0].contains("merge_request_usd"));
}

#[test]
fn a_reply_to_the_summary_is_read_and_a_mention_in_a_finding_gets_one_answer() {
    let world = crate::world();
    let mr = reviewed(&world);
    let is_summary = |thread: &Thread| thread.first().id == mr.summary().id;
    let summary = mr.state().threads.into_iter().find(is_summary).unwrap();
    mr.reply(&summary, DEVELOPER, "Thanks, I will look.");
    mr.reply(&mr.thread(WARNING), AUTHOR, &to_bot("why?"));
    rule(&world, judge().reply(WARNING, "Because pages start at 1."));
    world.model.script("answer", [answer("")]);
    let run = world.ci(&mr).run().exits(1);
    assert!(
        run.calls_by("answer").len() == 1 && run.seen_by("answer").contains("Thanks, I will look.")
    );
    assert_eq!(
        (
            answers(&mr, &summary).len(),
            answers(&mr, &mr.thread(WARNING)).len()
        ),
        (0, 1)
    );
    assert_settled(&world, &mr, 1);
}

#[test]
fn pausing_lifts_no_block_and_approves_nothing_new() {
    let world = crate::world();
    let mr = reviewed(&world);
    let (help, refused) = (
        mr.comment(GUEST, &to_bot("HELP")),
        mr.comment(GUEST, &to_bot("pause")),
    );
    mr.comment(AUTHOR, &to_bot("pause"));
    mr.push([("src/late.js", "export const late = 1;\n")]);
    assert!(world.ci(&mr).run().exits(1).agents().is_empty());
    assert!(mr.blocked() && !mr.approved() && mr.summary().body.contains("paused"));
    assert!(
        answers(&mr, &help)[0].contains("review all")
            && answers(&mr, &refused)[0].contains("only a Developer")
    );
    assert_settled(&world, &mr, 1);

    mr.comment(AUTHOR, &to_bot("resume"));
    assert!(
        world
            .ci(&mr)
            .run()
            .exits(1)
            .seen_by("general")
            .contains("const late")
    );
}

#[test]
fn a_project_can_be_reviewed_on_request_alone() {
    let mut world = crate::world();
    world.settings = "[review]\nwhen = \"requested\"\n".to_owned();
    let mr = sample::open(&world.project, Size::Trivial);
    assert_settled(&world, &mr, 0);

    let thread = mr.comment(AUTHOR, &to_bot("review"));
    assert_eq!(world.ci(&mr).run().exits(0).agents(), ["general"]);
    assert!(mr.approved() && answers(&mr, &thread)[0].contains("Approved"));
    assert_settled(&world, &mr, 0);
    mr.comment(AUTHOR, &to_bot("review all"));
    assert_eq!(world.ci(&mr).run().exits(0).agents(), ["general"]);

    mr.push([("src/late.js", "export const late = 1;\n")]);
    assert!(world.ci(&mr).run().exits(0).agents().is_empty() && !mr.approved());
    mr.edit(|mr| mr.labels.push("Tribunal".to_owned()));
    assert!(!world.ci(&mr).run().exits(0).agents().is_empty() && mr.approved());
}
