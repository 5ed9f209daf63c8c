//! `tribunal dispatch --retry`, which a comment's webhook starts.

use super::says;
use crate::rig::gitlab::{DEVELOPER, Fault, Mr, STRANGER, User};
use crate::rig::job::Job;
use crate::rig::sample::{self, Size};
use crate::rig::world::World;

/// A merge request whose pipeline has a review job in this state, and another job that has failed.
fn with_job(world: &World, status: &str) -> Mr {
    let mr = sample::open(&world.project, Size::Trivial);
    let pipeline = mr.start_pipeline();
    world.project.edit(|project| {
        project.automation.add_job(pipeline, "tribunal", status);
        project.automation.add_job(pipeline, "unit", "failed");
    });
    mr
}

/// The payload always claims that a Developer has called for help.
fn comment<'w>(world: &'w World, mr: &Mr, user: User, body: &str) -> Job<'w> {
    let mut event = mr.note_event(DEVELOPER, "break glass");
    event["object_attributes"]["id"] = mr.comment(user, body).first().id.into();
    world
        .triggered("dispatch", &event)
        .args(&["--retry", "tribunal"])
}

#[test]
fn only_a_members_words_to_the_bot_retry_the_review_job_and_only_once() {
    let world = crate::world();
    let mr = with_job(&world, "failed");
    let writes = |job: Job| job.run().exits(0).writes();
    assert!(writes(comment(&world, &mr, STRANGER, "@review-bot review all")).is_empty());
    assert!(writes(comment(&world, &mr, DEVELOPER, "Looks good.")).is_empty());

    let job = comment(&world, &mr, DEVELOPER, "@Review-Bot why?");
    assert_eq!(
        writes(job.clone()),
        [format!("POST /projects/{}/jobs/1/retry", world.project.id)]
    );
    assert!(
        writes(job.clone()).is_empty(),
        "the new job has not started yet"
    );
    world.project.edit(|project| {
        project.automation.jobs[2]["status"] = "success".into();
        project.automation.jobs[2]["started_at"] = "2026-03-01T10:00:05.000Z".into();
    });
    assert!(
        writes(
            job.clone()
                .env("CI_PIPELINE_CREATED_AT", "2026-03-01T10:00:00Z")
        )
        .is_empty()
    );
    assert_eq!(
        writes(job.env("CI_PIPELINE_CREATED_AT", "2026-03-01T10:00:05Z")).len(),
        1
    );
}

#[test]
fn a_running_job_is_retried_when_it_ends_and_obstacles_are_explained() {
    let world = crate::world();
    let mr = with_job(&world, "running");
    let job = comment(&world, &mr, DEVELOPER, "break glass");
    let project = world.project.clone();
    let finish =
        move || project.edit(|project| project.automation.jobs[0]["status"] = "failed".into());
    world
        .gitlab
        .inject(Fault::on("GET .*/jobs$").skip(1).then(finish));
    world
        .gitlab
        .inject(Fault::on("POST .*/retry$").times(2).status(403));
    says(
        &job.clone().run().exits(2),
        &["Waiting for", "does not let the bot retry"],
    );

    world
        .gitlab
        .inject(Fault::on("POST .*/retry$").after_commit().status(502));
    assert_eq!(job.clone().run().exits(0).writes().len(), 1);

    mr.start_pipeline();
    says(&job.run().exits(0), &["no job named \"tribunal\""]);
}
