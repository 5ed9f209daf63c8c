//! Re-reviews: what an author sees after a push, a reply, a deletion or a break glass.

use crate::rig::gitlab::*;
use crate::rig::model::*;
use crate::rig::repo::Files;
use crate::rig::sample::{self, PATH, Size, skipped_page, traversal};
use crate::rig::world::World;

pub const CRITICAL: &str = "leave the album folder";
pub const WARNING: &str = "first page of photos";

/// Blocked, with a thread for each of the two faults.
pub fn reviewed(world: &World) -> Mr {
    let mr = sample::open(&world.project, Size::Trivial);
    let both = submit([traversal(), skipped_page()]);
    world.model.script("general", [both]);
    world.ci(&mr).run().exits(1);
    world.model.reset();
    mr
}

pub fn rule(world: &World, judge: Judge) {
    world.model.reset();
    world.model.script("coordinator", [judge.answer()]);
}

#[track_caller]
pub fn assert_settled(world: &World, mr: &Mr, exit: i32) {
    let retry = world.ci(mr).run().exits(exit);
    assert_eq!((retry.agents(), retry.writes()), (vec![], vec![]));
}

fn is_resolved(mr: &Mr, title: &str) -> bool {
    mr.thread(title).resolved_by().is_some()
}

/// The page without its receipt, whose times vary.
fn page(mr: &Mr) -> String {
    let receipt = regex::Regex::new(r"(?s)<details><summary>Tribunal.*?</details>").unwrap();
    receipt.replace_all(&mr.page(), "[receipt]").into_owned()
}

#[test]
fn a_finding_is_fixed_comes_back_and_moves_in_one_thread() {
    let world = crate::world();
    world.project.set("resolve_outdated_diff_discussions", true);
    let mr = reviewed(&world);
    assert_settled(&world, &mr, 1);

    mr.push([(PATH, sample::only_skipped_page())]);
    rule(&world, judge().thread(CRITICAL, "fixed"));
    world.ci(&mr).run().exits(0);
    assert!(mr.approved() && !mr.blocked());
    insta::assert_snapshot!("after_a_fix", page(&mr));

    // The push outdates the warning's thread, GitLab resolves it, and the specialist words it anew.
    let edited = sample::faulty().replace("page * PAGE_SIZE;", "PAGE_SIZE * page;");
    let moved = "src/photos.js";
    mr.push(Files::default().delete(PATH).write(moved, edited));
    assert!(is_resolved(&mr, WARNING));
    let line = "const start = PAGE_SIZE * page;";
    rule(&world, judge().duplicate("Paging is off", WARNING));
    let again = submit([finding(moved, 21, line, "Paging is off by one")]);
    world.model.script("general", [again]);
    world.ci(&mr).run().exits(1);
    assert!(mr.blocked() && !mr.approved() && mr.threads().len() == 2);
    assert!(!is_resolved(&mr, CRITICAL) && !is_resolved(&mr, WARNING));
    insta::assert_snapshot!("after_its_return", page(&mr));
    assert_settled(&world, &mr, 1);
}

#[test]
fn replies_wake_the_coordinator_alone_and_are_answered_once() {
    let world = crate::world();
    let mr = reviewed(&world);
    mr.reply(&mr.thread(WARNING), AUTHOR, "Wird nicht behoben.");
    // The rig fails any job that puts a token into a prompt.
    let careless = format!("Won't fix. Try it with {TOKEN}");
    mr.reply(&mr.thread(CRITICAL), AUTHOR, &careless);
    let declined = judge().thread(WARNING, "dismissed");
    rule(&world, declined.thread(CRITICAL, "dismissed"));
    assert_eq!(world.ci(&mr).run().exits(1).agents(), ["coordinator"]);
    assert_settled(&world, &mr, 1);

    mr.reply(&mr.thread(CRITICAL), AUTHOR, "The router strips slashes.");
    let withdrawn = judge().thread(CRITICAL, "withdrawn");
    rule(&world, withdrawn.reply(CRITICAL, "It does, in `route.js`."));
    world.ci(&mr).run().exits(0);
    assert!(mr.approved() && !mr.blocked());
    insta::assert_snapshot!("after_replies", page(&mr));
    assert_settled(&world, &mr, 0);
}

#[test]
fn the_setting_decides_who_may_dismiss_a_critical() {
    let mut world = crate::world();
    let mr = reviewed(&world);
    let cases = [
        ("another-member", AUTHOR, false),
        ("nobody", MAINTAINER, false),
        ("maintainer", DEVELOPER, false),
        ("maintainer", MAINTAINER, true),
        ("another-member", DEVELOPER, true),
        ("author", AUTHOR, true),
    ];
    for (setting, user, dismisses) in cases {
        world.settings = format!("[review]\ndismiss_critical = \"{setting}\"\n");
        mr.reopen(&mr.thread(CRITICAL));
        mr.resolve(&mr.thread(CRITICAL), user);
        let run = world.ci(&mr).run().exits(i32::from(!dismisses));
        assert!(run.calls.is_empty());
        let named = mr.summary().body.contains(&format!("by `{}`", user.name));
        let seen = [
            is_resolved(&mr, CRITICAL),
            mr.approved(),
            !mr.blocked(),
            named,
        ];
        assert_eq!(seen, [dismisses; 4], "{setting}, {}", user.name);
    }
    mr.reopen(&mr.thread(CRITICAL));
    world.ci(&mr).run().exits(1);
    assert!(mr.blocked() && !mr.approved());
}

#[test]
fn deleting_or_damaging_notes_clears_nothing() {
    let world = crate::world();
    let mr = reviewed(&world);
    mr.delete_note(mr.thread(CRITICAL).first());
    assert!(world.ci(&mr).run().exits(1).calls.is_empty());
    assert_eq!(mr.threads().len(), 2);

    mr.delete_note(&mr.summary());
    assert_eq!(world.ci(&mr).run().exits(1).agents(), ["general"]);

    for note in [mr.summary(), mr.thread(CRITICAL).first().clone()] {
        mr.edit_note(&note, MAINTAINER, &note.body.replace(" v1 ", " v1 x"));
    }
    let reworded = Finding {
        title: "Path traversal".to_owned(),
        ..traversal()
    };
    let merged = judge().duplicate(&reworded.title, CRITICAL);
    world.model.script("coordinator", [merged.answer()]);
    world.model.script("general", [submit([reworded])]);
    let run = world.ci(&mr).run().exits(1);
    assert!(run.stderr.contains("damaged") && mr.summary().body.contains("damaged"));
    assert_eq!(run.report()["findings"].as_array().unwrap().len(), 2);
    assert_eq!(mr.threads().len(), 2);
    assert_settled(&world, &mr, 1);

    let summary = mr.summary();
    mr.edit_note(&summary, BOT, &summary.body.replace(" v1 ", " v2 "));
    let run = world.ci(&mr).run().exits(1);
    assert!(run.stderr.contains("Upgrade") && run.writes().is_empty());
}

#[test]
fn a_finding_past_max_comments_is_discussed_under_the_summary() {
    let mut world = crate::world();
    world.settings = "[review]\nmax_comments = 1\n".to_owned();
    let mr = reviewed(&world);
    assert_eq!(mr.threads().len(), 1);
    insta::assert_snapshot!("past_max_comments", page(&mr));

    let mut threads = mr.state().threads.into_iter();
    let summary = threads.find(|each| each.first().has_marker("summary"));
    mr.reply(&summary.unwrap(), AUTHOR, "The paging is meant that way.");
    rule(&world, judge().thread(WARNING, "dismissed"));
    let run = world.ci(&mr).run().exits(1);
    assert_eq!(run.report()["findings"].as_array().unwrap().len(), 1);
    assert_eq!(mr.page().matches("**On:**").count(), 1);
    assert_settled(&world, &mr, 1);
}

#[test]
fn a_skip_lifts_no_block_and_withdraws_only_an_older_commits_approval() {
    let mut world = crate::world();
    world.settings = "[review]\ndrafts = false\n".to_owned();
    let mr = reviewed(&world);
    let set_draft = |draft| mr.edit(|mr| mr.draft = draft);
    mr.resolve(&mr.thread(CRITICAL), DEVELOPER);
    set_draft(true);
    world.ci(&mr).run().exits(1);
    assert!(mr.blocked());

    set_draft(false);
    world.ci(&mr).run().exits(0);
    set_draft(true);
    assert_settled(&world, &mr, 0);
    assert!(mr.approved());

    mr.push([("src/more.js", "export const more = 1;\n")]);
    mr.approve(BOT);
    assert!(world.ci(&mr).run().exits(0).calls.is_empty());
    assert!(!mr.approved());
}

#[test]
fn a_new_token_goes_on_where_a_listed_user_left_off() {
    let mut world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script("general", [submit([traversal()])]);
    let old_token = world.gitlab.token_for(OLD_BOT);
    world.ci(&mr).env("GITLAB_TOKEN", old_token).run().exits(1);

    world.settings = format!("[gitlab]\nbot_users = [\"{}\"]\n", OLD_BOT.name);
    assert!(world.ci(&mr).run().exits(1).calls.is_empty());
    mr.resolve(&mr.thread(CRITICAL), DEVELOPER);
    world.ci(&mr).run().exits(0);
    assert!(mr.approved() && mr.threads().len() == 1 && mr.summaries().len() == 1);
    assert_settled(&world, &mr, 0);
}

#[test]
fn break_glass_covers_a_rebase_and_not_a_change_of_white_space() {
    let world = crate::world();
    let mr = reviewed(&world);
    mr.comment(REPORTER, "break glass");
    world.ci(&mr).run().exits(1);
    assert_settled(&world, &mr, 1);
    mr.comment(DEVELOPER, "Break glass: the album is down");
    world.ci(&mr).run().exits(0);
    assert!(mr.approved() && !mr.blocked());

    world.project.commit([("README.md", "# Albums\n")]);
    mr.rebase();
    let run = world.ci(&mr).run().exits(0);
    assert_eq!(run.report()["verdict"], "break_glass");
    assert!(mr.approved() && mr.summary().body.contains("the album is down"));
    assert_settled(&world, &mr, 0);

    let indented = sample::faulty().replace("  const start", "    const start");
    mr.push([(PATH, indented)]);
    world.ci(&mr).run().exits(1);
    assert!(mr.blocked() && !mr.approved());
}
