//! What must hold of approvals, blocks and spend, however a run ends.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::conversation::{CRITICAL, WARNING, assert_settled, reviewed, rule};
use crate::rig::gitlab::*;
use crate::rig::job::Job;
use crate::rig::model::*;
use crate::rig::repo::Files;
use crate::rig::sample::{self, PATH, Size, skipped_page, traversal};
use crate::rig::server::Reply;
use crate::talk::answers;

/// The dollars that the summary's marker counts toward the merge request's ceiling.
pub fn stored_spend(mr: &Mr) -> f64 {
    let summary = mr.summary().body;
    let packed = BASE64_STANDARD
        .decode(summary.rsplit(' ').nth(1).unwrap())
        .unwrap();
    let json = miniz_oxide::inflate::decompress_to_vec_zlib(&packed).unwrap();
    serde_json::from_slice::<Value>(&json).unwrap()["spent_usd"]
        .as_f64()
        .unwrap()
}

#[test]
fn an_old_approval_goes_on_every_exit_that_did_not_read_the_new_code() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let old_job = world.ci(&mr);
    old_job.clone().run().exits(0);
    let blocked_path = world.write("a-file", "");
    world
        .ci(&mr)
        .env("TRIBUNAL_OUT", blocked_path.join("out"))
        .run()
        .exits(2);
    assert!(mr.approved(), "this very commit has earned it");

    mr.push([("src/late.js", "export const late = 1;\n")]);
    let before = mr.state();
    let ends = |job: Job, fault: Option<&str>, exit| {
        mr.edit(|mr| *mr = before.clone());
        fault
            .into_iter()
            .for_each(|route| world.gitlab.inject(Fault::on(route).always().status(400)));
        job.run().exits(exit);
        world.gitlab.clear_faults();
        assert!(!mr.approved(), "{fault:?}, exit {exit}");
    };
    for route in [
        "GET .*/versions$",
        "GET .*/discussions$",
        "GET .*/repository/branches/",
    ] {
        ends(world.ci(&mr), Some(route), 3);
    }
    ends(old_job, None, 0);
    ends(
        world.ci(&mr).env("TRIBUNAL_OUT", blocked_path.join("out")),
        None,
        2,
    );
    ends(
        world.ci(&mr).env("TMPDIR", blocked_path.join("tmp")),
        None,
        2,
    );
    ends(
        world.ci(&mr).env("TRIBUNAL_OPENCODE", "/nonexistent"),
        Some("GET .*/approvals$"),
        2,
    );
}

#[test]
fn a_killed_run_leaves_no_approval_and_its_spend_is_counted_once() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    mr.approve(BOT);
    let read = use_tool("read_file", json!({"path": PATH}));
    world
        .model
        .script("general", [read, submit([skipped_page()])]);
    let before = mr.state();
    for last_write in ["POST .*/draft_notes$", "POST .*/bulk_publish$"] {
        mr.edit(|mr| *mr = before.clone());
        world.gitlab.inject(
            Fault::on(last_write)
                .after_commit()
                .then(world.remote.killer()),
        );
        let killed = world.ci(&mr).run().exits(137);
        assert!(!mr.approved());
        let second = world.ci(&mr).run().exits(0).dollars();
        let of_the_killed = stored_spend(&mr) - second;
        assert!(
            of_the_killed > 1e-9 && of_the_killed < killed.dollars() + 1e-9,
            "{of_the_killed} after {last_write}"
        );
        assert!(mr.state().drafts.is_empty() && mr.threads().len() == 1);
        assert_settled(&world, &mr, 0);
    }
}

#[test]
fn artifacts_that_cannot_be_written_stop_the_approval() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let out = world.new_folder("out");
    let in_the_way = out.join("metrics.txt/folder");
    world.model.intercept(move |_| {
        fs::create_dir_all(&in_the_way)
            .err()
            .map(|error| panic!("{error}"))
    });
    let run = world.ci(&mr).env("TRIBUNAL_OUT", &out).run().exits(3);
    assert!(!run.writes().iter().any(|write| write.ends_with("/approve")));
    let report: Value =
        serde_json::from_slice(&fs::read(out.join("report.json")).unwrap()).unwrap();
    assert_eq!(report["exit_code"], 3);
}

#[test]
fn a_fix_lifts_its_block_when_only_a_lock_file_is_left() {
    let world = crate::world();
    world.project.commit([("README.md", "# Album\n")]);
    let line = "export const read = (name) => fs.readFileSync(name);";
    let mr = world
        .project
        .open([("src/read.js", line), ("yarn.lock", "# new\n")]);
    let fault = Finding {
        severity: traversal().severity,
        ..finding("src/read.js", 1, line, "Any file can be read")
    };
    world.model.script("general", [submit([fault])]);
    world.ci(&mr).run().exits(1);
    mr.push(Files::default().delete("src/read.js"));
    rule(&world, judge().thread("Any file", "fixed"));
    world.ci(&mr).run().exits(0);
    assert!(!mr.blocked() && !mr.approved() && mr.thread("Any file").resolved_by().is_some());
    assert_settled(&world, &mr, 0);
}

#[test]
fn what_gitlab_or_a_firewall_refuses_is_not_reported_as_done() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script("general", [submit([skipped_page()])]);
    let firewall = Reply::bytes(403, "<html>Forbidden</html>");
    world.gitlab.inject(
        Fault::on("POST .*/(draft_notes|discussions)$")
            .always()
            .reply(firewall.clone()),
    );
    world
        .gitlab
        .inject(Fault::on("POST .*/notes$").reply(firewall));
    world
        .gitlab
        .inject(Fault::on("POST .*/approve$").always().status(401));
    let report = world.ci(&mr).run().exits(0).report();
    assert_eq!(report["actions"], json!(["write the summary"]));
    let warnings = report["warnings"].to_string();
    assert!(
        warnings.contains("firewall") && warnings.contains("approv"),
        "{warnings}"
    );
    assert!(mr.summary().body.contains(WARNING) && !mr.approved());
}

#[test]
fn break_glass_counts_only_in_its_form_and_from_those_who_may() {
    let mut world = crate::world();
    world.settings = "[review]\nbreak_glass = \"maintainer\"\n".to_owned();
    let mr = reviewed(&world);
    let near_miss = mr.comment(MAINTAINER, "Break glass is not needed here, just fix it.");
    let too_junior = mr.comment(DEVELOPER, "break glass: I am in a hurry");
    let stranger = mr.comment(STRANGER, "break glass");
    world
        .project
        .commit([(".tribunal/config.toml", "[review\n")]);
    world.ci(&mr).run().exits(1);
    assert!(answers(&mr, &near_miss)[0].contains("`break glass: the reason`"));
    assert!(
        answers(&mr, &too_junior)[0].contains("a Maintainer") && answers(&mr, &stranger).is_empty()
    );
    assert_settled(&world, &mr, 1);

    mr.comment(MAINTAINER, "Break glass - checkout is down");
    world.ci(&mr).run().exits(0);
    assert!(mr.approved() && !mr.blocked());
    assert_settled(&world, &mr, 0);
    mr.push([("src/late.js", "export const late = 1;\n")]);
    world.ci(&mr).run().exits(1);
    assert!(!mr.approved() && mr.page().matches("Reason: checkout is down").count() == 1);
}

#[test]
fn advice_opens_no_thread_where_a_thread_stops_the_merge() {
    let mut world = crate::world();
    world.settings = "[review]\nmode = \"advisory\"\n".to_owned();
    world
        .project
        .set("only_allow_merge_if_all_discussions_are_resolved", true);
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script("general", [submit([traversal()])]);
    world.ci(&mr).run().exits(0);
    assert!(mr.threads().is_empty() && mr.summary().body.contains(CRITICAL));
}

#[test]
fn a_broken_configuration_does_not_turn_advice_into_a_block() {
    let mut world = crate::world();
    world.settings = "[review]\nmode = \"advisory\"\n".to_owned();
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script("general", [submit([traversal()])]);
    world.ci(&mr).run().exits(0);

    world.settings += "max_commments = 3\n";
    let run = world.ci(&mr).run().exits(2);
    assert_eq!(run.report()["verdict"], "significant_concerns");
}

#[test]
fn notes_that_two_jobs_have_doubled_are_removed_or_resolved_with_the_original() {
    let world = crate::world();
    let mr = reviewed(&world);
    mr.edit(|mr| {
        let ours = mr
            .threads
            .iter()
            .filter(|thread| !thread.first().system)
            .cloned();
        for (nth, mut copy) in ours.collect::<Vec<_>>().into_iter().enumerate() {
            copy.id = format!("{nth:040}");
            copy.notes[0].id -= 50_000;
            mr.threads.push(copy);
        }
    });
    let answered = mr
        .threads()
        .into_iter()
        .rfind(|thread| thread.first().body.contains(CRITICAL))
        .unwrap();
    mr.reply(&answered, AUTHOR, "On it.");
    mr.push([(PATH, sample::only_skipped_page())]);
    rule(&world, judge().thread(CRITICAL, "fixed"));
    world.ci(&mr).run().exits(0);
    let open = mr
        .threads()
        .into_iter()
        .filter(|thread| thread.resolved_by().is_none());
    assert_eq!(
        (mr.threads().len(), open.count(), mr.summaries().len()),
        (3, 1, 1)
    );
    assert_settled(&world, &mr, 0);
}
