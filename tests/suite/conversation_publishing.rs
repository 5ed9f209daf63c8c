//! Publishing while jobs are killed or overtaken and GitLab fails.

use std::sync::{Arc, Mutex, mpsc};

use crate::conversation::{CRITICAL, WARNING, assert_settled, reviewed, rule};
use crate::rig::gitlab::*;
use crate::rig::job::Job;
use crate::rig::model::*;
use crate::rig::sample::{self, PATH, Size, skipped_page, traversal};
use crate::rig::world::World;

/// What a reader sees of the threads and the votes, and the number of drafts.
fn ending(mr: &Mr) -> (Vec<(usize, bool)>, bool, bool, usize) {
    let shape = |thread: &Thread| (thread.notes.len(), thread.resolved_by().is_some());
    let threads = mr.threads().iter().map(shape).collect();
    (
        threads,
        mr.approved(),
        mr.blocked(),
        mr.state().drafts.len(),
    )
}

/// Puts the merge request back as it was before each attempt, and returns the number of writes.
fn kill_after_each_write(world: &World, mr: &Mr, exit: i32) -> usize {
    let before = mr.state();
    let writes = world.ci(mr).run().exits(exit).writes().len();
    let expected = ending(mr);
    for done in 0..writes {
        mr.edit(|mr| *mr = before.clone());
        let after_a_write = Fault::on_write().skip(done).after_commit();
        world
            .gitlab
            .inject(after_a_write.then(world.remote.killer()));
        // How often a run records its spend depends on timing, so this one may have had fewer writes.
        let killed = world.ci(mr).run();
        let expected_exit = if killed.writes().len() > done {
            137
        } else {
            exit
        };
        killed.exits(expected_exit);
        world.gitlab.clear_faults();
        world.ci(mr).run().exits(exit);
        assert_eq!(ending(mr), expected, "killed after write {done}");
        assert_settled(world, mr, exit);
    }
    writes
}

#[test]
fn a_first_review_can_be_killed_after_any_write() {
    let mut world = crate::world();
    world.settings = "[review]\nmax_comments = 1\n".to_owned();
    let mr = sample::open(&world.project, Size::Trivial);
    let both = submit([traversal(), skipped_page()]);
    world.model.script("general", [both]);
    assert!(kill_after_each_write(&world, &mr, 1) >= 4);
}

#[test]
fn a_later_run_can_be_killed_after_any_write() {
    let world = crate::world();
    let mr = reviewed(&world);
    mr.delete_note(mr.thread(WARNING).first());
    mr.resolve(&mr.thread(CRITICAL), DEVELOPER);
    assert!(kill_after_each_write(&world, &mr, 0) >= 5);

    mr.reopen(&mr.thread(CRITICAL));
    mr.resolve(&mr.thread(CRITICAL), AUTHOR);
    assert!(kill_after_each_write(&world, &mr, 1) >= 5);
}

#[test]
fn unclear_answers_and_throttling_repeat_nothing() {
    let world = crate::world();
    for write in ["draft_notes", "bulk_publish", "notes"] {
        let fault = Fault::on(&format!("POST .*/{write}$"));
        world.gitlab.inject(fault.after_commit().status(502));
    }
    world.gitlab.inject(Fault::on_write().skip(1).throttle(1));
    world
        .gitlab
        .inject(Fault::on("GET .*/discussions").throttle(1));
    let mr = reviewed(&world);
    assert_eq!(ending(&mr), (vec![(1, false); 2], false, true, 0));
    assert_settled(&world, &mr, 1);
}

#[test]
fn findings_that_cannot_be_posted_are_in_the_report_and_not_recorded_as_reviewed() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script("general", [submit([skipped_page()])]);
    // First the reading before publishing fails, and then the writes.
    for outage in [Fault::on("GET .*/discussions").skip(1), Fault::on_write()] {
        world.gitlab.inject(outage.always().status(503));
        let report = world.ci(&mr).run().exits(3).report();
        assert_eq!(report["findings"][0]["title"], skipped_page().title);
        assert!(report["verdict"].is_null() && !mr.approved() && mr.summaries().is_empty());
        world.gitlab.clear_faults();
    }
    world.ci(&mr).run().exits(0);
    assert_eq!(ending(&mr), (vec![(1, false)], true, false, 0));
}

#[test]
fn an_overtaken_job_and_an_old_one_leave_the_newer_review_alone() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let (reached, has_reached) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let released = Arc::new(Mutex::new(released));
    // A model may keep a job waiting for minutes, and GitLab only for 30 seconds.
    let pause = computed(move |_| {
        reached.send(()).ok();
        released.lock().unwrap().recv().ok();
        submit([])
    });
    world.model.script("general", [pause]);
    let old_job = world.ci(&mr);
    let slow = old_job.clone().spawn();
    slow.wait_until(|| has_reached.try_recv().is_ok());

    mr.push([(PATH, sample::only_traversal())]);
    rule(&world, judge());
    world.model.script("general", [submit([traversal()])]);
    world.ci(&mr).run().exits(1);
    let page = mr.page();
    drop(release);
    slow.wait().exits(0);
    assert!(old_job.run().exits(0).writes().is_empty());
    assert!(mr.page() == page && mr.blocked() && !mr.approved());
}

#[test]
fn an_answer_that_the_rate_limit_holds_up_is_posted_by_the_next_run() {
    let world = crate::world();
    let mr = reviewed(&world);
    mr.reply(&mr.thread(WARNING), AUTHOR, "Why?");
    rule(&world, judge().reply(WARNING, "Because pages start at 1."));
    let notes = Fault::on("POST .*/(draft_notes|discussions|notes)$");
    world.gitlab.inject(notes.always().throttle(3600));
    assert_eq!(
        world.ci(&mr).run().exits(1).report()["status"],
        "incomplete"
    );
    world.gitlab.clear_faults();
    world.ci(&mr).run().exits(1);
    assert_eq!(mr.page().matches("Because pages start at 1.").count(), 1);
}

#[test]
fn a_job_waits_for_the_diff_of_its_own_commit() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    world.ci(&mr).run().exits(0);
    let first = mr.head();
    let late = |job: Job| {
        let (lagging, version) = (mr.clone(), mr.edit(|mr| mr.versions.pop().unwrap()));
        let catch_up = move || lagging.edit(|mr| mr.versions.push(version.clone()));
        world
            .gitlab
            .inject(Fault::on("GET .*/versions").skip(6).then(catch_up));
        job.run().exits(0).report()
    };
    let second = mr.push([("src/late.js", "export const late = 1;\n")]);
    assert_eq!(late(world.ci(&mr))["head"], second);
    // GitLab has a version of this commit, and it is not the newest yet.
    mr.receive(&first);
    let report = late(world.ci(&mr));
    assert!(report["head"] == first && report["status"] == "complete");
}
