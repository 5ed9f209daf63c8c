//! Notes, votes and statuses.

use super::super::status::{CommitStatus, StatusPlace, StatusState};
use super::super::votes::Approval;
use super::*;
use crate::domain::{DiffRefs, LinePair, Position, User};

fn mutation(name: &str, errors: &[&str]) -> Reply {
    ok(json!({"data": {name: {"errors": errors}}}))
}

fn no_such_mutation() -> Reply {
    ok(json!({"errors": [{"message": "Field 'x' doesn't exist on type 'Mutation'"}]}))
}

#[tokio::test]
async fn a_draft_says_whether_gitlab_found_its_line() {
    let position = Position {
        refs: DiffRefs {
            base: sha('a'),
            start: sha('b'),
            head: sha('c'),
        },
        old_path: "old.rs".into(),
        new_path: "new.rs".into(),
        at: LinePair {
            old: None,
            new: Some(4),
        },
    };
    let listed = json!([{"id": 2, "position": {"new_line": 4}}, {"id": 3, "position": {"base_sha": null, "new_line": null}}]);
    let server = Server::playing([
        ok(json!({"id": 1, "line_code": "x_0_4"})),
        ok(json!({"id": 2, "line_code": null})),
        ok(json!({"id": 3})),
        ok(listed),
    ])
    .await;
    let api = server.api();
    assert!(api.draft_thread("text", &position).await.unwrap().placed);
    assert!(!api.draft_thread("text", &position).await.unwrap().placed);
    assert!(api.draft_reply("abc", "Fixed.", true).await.unwrap().placed);
    assert_eq!(
        api.drafts()
            .await
            .unwrap()
            .iter()
            .map(|draft| draft.placed)
            .collect::<Vec<_>>(),
        [false, true]
    );
    assert_eq!(
        server.json(0)["position"],
        json!({"position_type": "text", "base_sha": sha('a'), "start_sha": sha('b'), "head_sha": sha('c'), "old_path": "old.rs", "new_path": "new.rs", "new_line": 4})
    );
    assert_eq!(
        server.json(2),
        json!({"note": "Fixed.", "in_reply_to_discussion_id": "abc", "resolve_discussion": true})
    );
}

#[tokio::test]
async fn a_403_on_one_note_is_not_blamed_on_the_token() {
    let api = Server::playing([refusal(403, "403 Forbidden")]).await.api();
    assert!(matches!(
        api.edit_note(1, "text").await,
        Err(WriteError::Refused(_))
    ));
    assert!(matches!(
        api.set_resolved("abc", true).await,
        Err(WriteError::Refused(_))
    ));
    assert!(
        setup_message(api.post_note("text").await.unwrap_err().into()).contains("Developer role")
    );

    let api = Server::playing([reply(403, json!({"error": "insufficient_scope"}))])
        .await
        .api();
    assert!(matches!(
        api.edit_note(1, "text").await,
        Err(WriteError::Unauthorized(_))
    ));
}

#[tokio::test]
async fn removing_what_is_not_there_is_fine() {
    let api = Server::playing([refusal(404, "")]).await.api();
    api.delete_draft(1).await.unwrap();
    api.unapprove().await.unwrap();
    let name = "mergeRequestDestroyRequestedChanges";
    for (answer, fine) in [
        (mutation(name, &[]), true),
        (
            mutation(
                name,
                &["User has not requested changes for this merge request"],
            ),
            true,
        ),
        (mutation(name, &["Invalid license"]), true),
        (mutation(name, &["Something went wrong"]), false),
    ] {
        assert_eq!(
            Server::playing([answer])
                .await
                .api()
                .withdraw_change_request("a/b")
                .await
                .is_ok(),
            fine
        );
    }
}

#[tokio::test]
async fn having_no_way_to_withdraw_matters_only_where_a_request_can_block() {
    for (enterprise, fine) in [(false, true), (true, false)] {
        let version = ok(json!({"version": "17.5.0", "enterprise": enterprise}));
        let api = Server::playing([no_such_mutation(), version]).await.api();
        assert_eq!(api.withdraw_change_request("a/b").await.is_ok(), fine);
    }
}

#[tokio::test]
async fn lacking_permission_to_withdraw_matters_only_while_a_request_blocks() {
    for (status, fine) in [("mergeable", true), ("requested_changes", false)] {
        let refused = mutation(
            "mergeRequestDestroyRequestedChanges",
            &["Invalid permissions"],
        );
        let server = Server::playing([refused, ok(json!({"detailed_merge_status": status}))]).await;
        assert_eq!(
            server.api().withdraw_change_request("a/b").await.is_ok(),
            fine
        );
    }
}

async fn approve(replies: Vec<Reply>) -> (Result<Approval, WriteError>, Server) {
    let server = Server::playing(replies).await;
    let me = User {
        id: 9,
        username: "bot".into(),
    };
    (server.api().approve(&me, &sha('c')).await, server)
}

#[tokio::test]
async fn approving_waits_a_while_for_gitlab_and_names_the_commit() {
    let syncing = || ok(json!({"detailed_merge_status": "approvals_syncing"}));
    let (result, server) = approve(vec![syncing(), ok(json!({}))]).await;
    assert_eq!(result.unwrap(), Approval::Given);
    assert_eq!(
        server.calls(),
        [
            format!("GET {MR}"),
            format!("GET {MR}"),
            format!("POST {MR}/approve")
        ]
    );
    assert_eq!(server.request(2).body, format!("sha={}", sha('c')));
    assert_eq!(approve(vec![syncing()]).await.1.calls().len(), 21);
}

#[tokio::test]
async fn a_doubtful_approval_is_settled_by_reading() {
    let by = |id: u64| ok(json!({"approved": true, "approved_by": [{"user": user(id)}]}));
    let after = async |status: u16, approvals: Reply| {
        approve(vec![ok(json!({})), refusal(status, ""), approvals])
            .await
            .0
    };
    assert_eq!(after(401, by(9)).await.unwrap(), Approval::Given);
    assert_eq!(after(502, by(9)).await.unwrap(), Approval::Given);
    assert_eq!(after(409, by(9)).await.unwrap(), Approval::HeadMoved);
    assert!(matches!(
        after(401, by(2)).await,
        Ok(Approval::NotAllowed(_))
    ));
    assert!(matches!(
        after(502, by(2)).await,
        Err(WriteError::Unclear(_))
    ));
    assert!(matches!(
        after(401, refusal(401, "")).await,
        Err(WriteError::Unauthorized(_))
    ));
}

#[tokio::test]
async fn changes_are_requested_by_the_route_that_the_server_has() {
    let server = Server::playing([mutation(
        "mergeRequestRequestChanges",
        &["Reviewer not found"],
    )])
    .await;
    server.api().request_changes("a/b").await.unwrap();
    assert_eq!(server.calls(), ["POST /api/graphql"]);
    assert_eq!(
        server.json(0)["variables"],
        json!({"projectPath": "a/b", "iid": "3"})
    );

    for answer in [
        reply(202, json!({"summary": []})),
        refusal(400, "Reviewer not found"),
    ] {
        let server = Server::playing([no_such_mutation(), answer]).await;
        server.api().request_changes("a/b").await.unwrap();
        assert_eq!(
            server.request(1).body,
            "body=%2Fsubmit_review+requested_changes"
        );
    }

    let as_comment = reply(
        201,
        json!({"id": 5, "body": "/submit_review requested_changes"}),
    );
    let server = Server::playing([no_such_mutation(), as_comment, reply(204, "")]).await;
    assert!(matches!(
        server.api().request_changes("a/b").await,
        Err(WriteError::Refused(_))
    ));
    assert_eq!(server.calls()[2], format!("DELETE {MR}/notes/5"));
}

async fn set_running(server: &Server) -> Result<(), WriteError> {
    let place = StatusPlace {
        project: 8,
        sha: sha('c'),
        pipeline: Some(5),
        branch: None,
        has_jobs: true,
    };
    let status = CommitStatus::new(StatusState::Running, "Reviewing");
    server.api().set_status(&place, &status, "url").await
}

#[tokio::test]
async fn a_status_goes_to_its_pipelines_project_and_outlasts_a_conflict() {
    let server = Server::playing([refusal(409, ""), refusal(502, ""), ok(json!({}))]).await;
    set_running(&server).await.unwrap();
    let sent = server.request(2);
    assert_eq!(
        sent.call,
        format!("POST /api/v4/projects/8/statuses/{}", sha('c'))
    );
    assert!(sent.body.contains("name=tribunal") && sent.body.contains("pipeline_id=5"));
}

#[tokio::test]
async fn a_status_that_already_has_the_state_is_fine() {
    for (from, fine) in [("running", true), ("canceled", false)] {
        let server = Server::playing([refusal(
            400,
            &format!("Cannot transition status via :run from :{from}"),
        )])
        .await;
        assert_eq!(set_running(&server).await.is_ok(), fine);
    }
}
