//! GitLab's JSON, in our types.

use super::*;
use crate::domain::{LinePair, MergeRequestState, NoteKind, Role};

fn merge_request(iid: u64) -> Value {
    json!({"project_id": 7, "iid": iid, "state": "opened", "source_branch": "work", "target_branch": "main", "web_url": "url"})
}

fn refs() -> Value {
    json!({"base_sha": sha('a'), "start_sha": sha('b'), "head_sha": sha('c')})
}

#[tokio::test]
async fn a_merge_request_is_read_before_and_after_its_diff_is_prepared() {
    let early = json!({"description": null, "author": null, "work_in_progress": true, "diff_refs": {"base_sha": null, "head_sha": sha('c')}});
    let ready = json!({"diff_refs": refs(), "sha": sha('d')});
    let server = Server::playing([early, ready].map(|more| ok(with(merge_request(3), more)))).await;
    let api = server.api();
    let early = api.get().await.unwrap();
    assert!(early.draft && early.refs.is_none());
    let ready = tokio::spawn(async move { api.get().await })
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (ready.refs.unwrap().head, ready.tip),
        (sha('c'), Some(sha('d')))
    );
}

#[tokio::test]
async fn a_path_that_is_no_project_is_listed_as_a_group() {
    let server = Server::playing([
        refusal(404, ""),
        // Nothing lies beyond the limit.
        ok(json!([])),
        ok(json!([
            merge_request(2),
            merge_request(2),
            merge_request(1)
        ])),
    ])
    .await;
    let found = server
        .gitlab()
        .merge_requests(
            "a/b",
            Some(MergeRequestState::Merged),
            TIME.parse().ok(),
            None,
        )
        .await
        .unwrap();
    assert_eq!(
        found.iter().map(|each| each.iid).collect::<Vec<_>>(),
        [2, 1]
    );
    let call = &server.calls()[2];
    assert!(
        call.starts_with("GET /api/v4/groups/a%2Fb/merge_requests?state=merged&"),
        "{call}"
    );
    assert!(
        call.contains("updated_after=2026-03-01T09%3A00%3A00Z"),
        "{call}"
    );
}

#[tokio::test]
async fn git_is_never_sent_to_a_host_that_the_api_names() {
    let server = Server::playing([ok(json!({"id": 7, "path_with_namespace": "a/b", "http_url_to_repo": "https://other.invalid/a/b.git"}))]).await;
    let project = server.gitlab().project(&ProjectRef::Id(7)).await.unwrap();
    assert_eq!(project.clone_url, format!("{}/a/b.git", server.url));
    assert_eq!(project.pipeline_must_succeed, None);
}

#[tokio::test]
async fn a_role_needs_an_active_membership() {
    for (answer, role) in [
        (ok(json!({"access_level": 15})), Role::Guest),
        (
            ok(json!({"access_level": 30, "state": "active"})),
            Role::Developer,
        ),
        (ok(json!({"access_level": 50})), Role::Maintainer),
        (
            ok(json!({"access_level": 40, "membership_state": "awaiting"})),
            Role::Outsider,
        ),
        (refusal(404, ""), Role::Outsider),
    ] {
        assert_eq!(
            Server::playing([answer])
                .await
                .gitlab()
                .role(7, 2)
                .await
                .unwrap(),
            role
        );
    }
}

#[tokio::test]
async fn only_known_scopes_rule_out_writing() {
    for (answer, can) in [
        (ok(json!({"scopes": ["read_api"]})), false),
        (ok(json!({"scopes": ["api"]})), true),
        (refusal(404, ""), true),
    ] {
        assert_eq!(
            Server::playing([answer])
                .await
                .gitlab()
                .can_write()
                .await
                .is_ok(),
            can
        );
    }
}

#[tokio::test]
async fn threads_carry_their_place_resolution_and_kinds_of_note() {
    let note = |id: u64, body: &str, more: Value| {
        with(
            json!({"id": id, "body": body, "author": user(id), "created_at": TIME}),
            more,
        )
    };
    let position = with(
        refs(),
        json!({"old_path": "old.rs", "new_path": "new.rs", "old_line": null, "new_line": 4}),
    );
    let resolved =
        json!({"resolvable": true, "resolved": true, "resolved_by": user(6), "resolved_at": TIME});
    let server = Server::playing([ok(json!([
        {"id": "a", "notes": [
            note(1, "finding", with(resolved.clone(), json!({"position": position}))),
            note(2, "changed this line in [version 2 of the diff](url)", json!({"system": true})),
        ]},
        {"id": "b", "notes": [note(3, "approved this merge request", json!({"confidential": true}))]},
        {"id": "c", "notes": []},
        {"id": "d", "notes": [note(4, "first", resolved), note(5, "later", json!({"resolvable": true, "resolved": false}))]},
    ]))])
    .await;
    let [placed, plain, reopened] = server.api().threads().await.unwrap().try_into().unwrap();
    assert_eq!(
        placed.position.unwrap().at,
        LinePair {
            old: None,
            new: Some(4)
        }
    );
    assert_eq!(placed.resolved.unwrap().by.unwrap().id, 6);
    assert_eq!(placed.notes[1].kind, NoteKind::LineChanged);
    assert_eq!(
        (
            plain.resolvable,
            plain.resolved,
            plain.notes[0].kind,
            plain.notes[0].internal
        ),
        (false, None, NoteKind::Comment, true)
    );
    assert_eq!((reopened.resolvable, reopened.resolved), (true, None));
}

#[tokio::test]
async fn versions_come_oldest_first() {
    let version = |id: u64, base: Option<Sha>, head: char| json!({"id": id, "base_commit_sha": base, "start_commit_sha": sha('a'), "head_commit_sha": sha(head), "created_at": TIME});
    let server = Server::playing([ok(json!([
        version(3, Some(sha('a')), '3'),
        version(2, None, '2'),
        version(1, Some(sha('a')), '1')
    ]))])
    .await;
    let versions = server.api().versions().await.unwrap();
    assert_eq!(
        versions
            .into_iter()
            .map(|version| version.refs.head)
            .collect::<Vec<_>>(),
        [sha('1'), sha('3')]
    );
}

#[tokio::test]
async fn linked_issues_are_those_that_every_reader_may_see() {
    let issues = ok(json!([
        {"iid": 1, "project_id": 7, "title": "open", "confidential": false},
        {"iid": 2, "project_id": 7, "title": "confidential", "confidential": true},
        {"iid": 3, "project_id": 7, "title": "unknown"},
        {"iid": 4, "project_id": 8, "title": "another project's", "confidential": false},
        {"id": "JIRA-1", "title": "external"},
    ]));
    for (visibility, level, titles) in [
        ("public", "enabled", vec!["open"]),
        ("private", "private", vec!["open"]),
        ("internal", "private", vec![]),
    ] {
        let project = ok(
            json!({"visibility": visibility, "issues_access_level": level, "merge_requests_access_level": "enabled"}),
        );
        let server = Server::playing([issues.clone(), issues.clone(), project]).await;
        let found = server.api().linked_issues().await.unwrap();
        assert_eq!(
            found
                .into_iter()
                .map(|issue| issue.title)
                .collect::<Vec<_>>(),
            titles
        );
    }
}

#[tokio::test]
async fn files_under_a_directory_are_read_by_extension() {
    let tree = json!([
        {"path": "rfc/deep/A.JSON", "type": "blob"},
        {"path": "rfc/dir.json", "type": "tree"},
        {"path": "rfc/link.json", "type": "blob", "mode": "120000"},
        {"path": "rfc/notes.md", "type": "blob"},
    ]);
    let server = Server::playing([ok(tree), reply(200, "text")]).await;
    let files = server
        .gitlab()
        .files_under(&ProjectRef::Id(7), Some("v1"), "rfc/", "json")
        .await
        .unwrap();
    assert_eq!(files, [("rfc/deep/A.JSON".to_owned(), b"text".to_vec())]);
    assert_eq!(
        server.calls()[1],
        "GET /api/v4/projects/7/repository/files/rfc%2Fdeep%2FA.JSON/raw?ref=v1"
    );
}
