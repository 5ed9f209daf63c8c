//! Variables, URLs and webhook payloads.

use super::super::links::blob_url;
use super::super::token::Token;
use super::*;
use crate::forge::merge_request::WebhookEvent;

fn instance(host: &str) -> Instance {
    Instance::from_env(&env(&[("GITLAB_HOST", host)])).unwrap()
}

#[test]
fn the_instance_is_read_as_people_write_it() {
    assert_eq!(
        Instance::from_env(&env(&[])).unwrap().web_url(),
        "https://gitlab.com"
    );
    for (given, read) in [
        ("Git.Example.com", "https://git.example.com"),
        (
            "git.example.com:8443/gitlab/",
            "https://git.example.com:8443/gitlab",
        ),
        (
            "http://me:secret@git.example.com/api/v4/",
            "http://git.example.com",
        ),
    ] {
        let instance = instance(given);
        assert_eq!(instance.web_url(), read);
        assert_eq!(instance.rest.as_str(), format!("{read}/api/v4/"));
        assert_eq!(instance.graphql.as_str(), format!("{read}/api/graphql"));
    }
    for wrong in ["ssh://git.example.com", "not a host", "https://"] {
        let error = Instance::from_env(&env(&[("GITLAB_HOST", wrong)])).unwrap_err();
        assert!(
            error.0.starts_with("GITLAB_HOST is not a web address"),
            "{error}"
        );
    }
}

#[test]
fn a_jobs_api_urls_count_only_on_its_own_instance() {
    let instance = Instance::from_env(&env(&[
        ("GITLAB_HOST", "other.example.com"),
        ("CI_SERVER_URL", "https://git.example.com"),
        ("CI_API_V4_URL", "https://git.example.com/root/api/v4"),
        (
            "CI_API_GRAPHQL_URL",
            "https://other.example.com/x/api/graphql",
        ),
    ]))
    .unwrap();
    assert_eq!(
        instance.rest.as_str(),
        "https://git.example.com/root/api/v4/"
    );
    assert_eq!(
        instance.graphql.as_str(),
        "https://git.example.com/api/graphql"
    );
}

#[test]
fn a_merge_requests_url_is_read_from_any_of_its_pages() {
    let instance = instance("git.example.com/gitlab");
    for url in [
        "https://git.example.com/gitlab/a/b/c/-/merge_requests/12",
        "https://git.example.com/gitlab/a/b/c/-/merge_requests/12/diffs?diff_id=4#note_5",
        " https://GIT.example.com:443/gitlab/a/b/c/merge_requests/12/\n",
        "http://git.example.com/gitlab/a/b/c/-/merge_requests/12.diff",
        "git.example.com/gitlab/a/b/c/-/merge_requests/12",
    ] {
        assert_eq!(
            instance.merge_request_url(url).unwrap(),
            (ProjectRef::Path("a/b/c".into()), 12),
            "{url}"
        );
    }
    for url in [
        "12",
        "",
        "https://git.example.com/gitlab/a/b/-/issues/12",
        "https://git.example.com/gitlab/a/b/-/merge_requests/new",
        "https://git.example.com/gitlab/-/merge_requests/1",
    ] {
        let error = instance.merge_request_url(url).unwrap_err();
        assert!(
            error.0.contains("not the URL of a merge request"),
            "{url}: {error}"
        );
    }
}

#[test]
fn a_url_of_another_instance_names_the_variable() {
    let instance = instance("git.example.com/gitlab");
    for root in [
        "https://me:secret@other.example.com/gitlab",
        "https://git.example.com:8443/gitlab",
        "https://git.example.com/gitlab2",
    ] {
        let error = instance
            .merge_request_url(&format!("{root}/a/b/-/merge_requests/1"))
            .unwrap_err();
        assert!(
            error.0.contains("GITLAB_HOST") && !error.0.contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn a_path_is_read_from_project_and_group_urls() {
    let instance = instance("git.example.com");
    for below in [
        "a/b",
        "a/b/",
        "a/b.git",
        "a/b/-/tree/main/src",
        "a/b/-/merge_requests/4",
        "a/b/merge_requests/4",
        "groups/a/b/-/merge_requests?state=all",
    ] {
        assert_eq!(
            instance
                .path_url(&format!("https://git.example.com/{below}"))
                .unwrap(),
            "a/b",
            "{below}"
        );
    }
    assert!(instance.path_url("https://git.example.com/").is_err());
}

#[test]
fn an_unusable_token_is_named_but_never_shown() {
    for (pairs, hint) in [
        (vec![], "GITLAB_TOKEN is not set"),
        (
            vec![("GITLAB_CI", "true"), ("GITLAB_TOKEN", "")],
            "not protected",
        ),
        (
            vec![("GITLAB_TOKEN", "s3cret"), ("CI_JOB_TOKEN", "s3cret")],
            "GITLAB_TOKEN holds the job token",
        ),
        (
            vec![("TRIBUNAL_GITLAB_TOKEN", "glcbt-s3cret")],
            "TRIBUNAL_GITLAB_TOKEN holds the job token",
        ),
        (vec![("GITLAB_TOKEN", "$s3cret")], "not defined"),
        (vec![("GITLAB_TOKEN", "s3cret\nmore")], "line break"),
    ] {
        let error = Token::from_env(&env(&pairs)).err().unwrap().0;
        assert!(
            error.contains(hint) && error.contains("`api` scope") && !error.contains("s3cret"),
            "{error}"
        );
    }
}

#[test]
fn a_job_knows_its_target_project_and_source_commit() {
    let (checked_out, source) = (sha('a'), sha('b'));
    let job = |kind: &str, source: &str| {
        let env = env(&[
            ("CI_MERGE_REQUEST_IID", "3"),
            ("CI_MERGE_REQUEST_PROJECT_ID", "7"),
            ("CI_PROJECT_ID", "99"),
            ("CI_COMMIT_SHA", checked_out.as_str()),
            ("CI_MERGE_REQUEST_EVENT_TYPE", kind),
            ("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", source),
        ]);
        Job::from_env(&env).unwrap().unwrap()
    };
    assert_eq!(
        job("detached", ""),
        Job {
            project: ProjectRef::Id(7),
            iid: 3,
            head: Some(sha('a')),
            checkout: None
        }
    );
    assert_eq!(job("merged_result", source.as_str()).head, Some(sha('b')));
    assert_eq!(job("merge_train", "").head, None);
    assert_eq!(
        Job::from_env(&env(&[("CI_PROJECT_ID", "7")])).unwrap(),
        None
    );
    for (iid, hint) in [
        ("!3", "CI_MERGE_REQUEST_IID is not a number"),
        ("3", "CI_MERGE_REQUEST_PROJECT_ID"),
    ] {
        assert!(
            Job::from_env(&env(&[("CI_MERGE_REQUEST_IID", iid)]))
                .unwrap_err()
                .0
                .contains(hint)
        );
    }
}

fn event(payload: Value) -> Option<WebhookEvent> {
    parse_event(format!("\u{feff}{payload}\r\n").as_bytes()).unwrap()
}

fn change(attributes: Value, changes: Value) -> WebhookEvent {
    let attributes = with(json!({"iid": 3, "target_project_id": 7}), attributes);
    event(json!({"object_kind": "merge_request", "user": user(2), "project": {"id": 99}, "object_attributes": attributes, "changes": changes})).unwrap()
}

fn comment(attributes: Value) -> Option<WebhookEvent> {
    let attributes = with(json!({"noteable_type": "MergeRequest"}), attributes);
    event(
        json!({"object_kind": "note", "project": {"id": 7}, "merge_request": {"iid": 3}, "object_attributes": attributes}),
    )
}

#[test]
fn only_changes_that_bear_on_a_review_need_a_run() {
    assert_eq!(
        change(json!({"action": "update"}), json!({})),
        WebhookEvent {
            project: 7,
            iid: 3,
            note: None,
            actor: Some(2),
            needs_nothing: None
        }
    );
    for (attributes, changes, runs) in [
        (json!({"action": "reopen"}), json!({"state_id": {}}), true),
        (
            json!({"action": "update", "oldrev": sha('a')}),
            json!({"updated_at": {}}),
            true,
        ),
        (json!({"action": "update"}), json!({"draft": {}}), true),
        (
            json!({"action": "update"}),
            json!({"target_branch": {}}),
            true,
        ),
        (json!({"action": "update"}), json!({}), true),
        (json!({"action": "not yet invented"}), json!(null), true),
        (
            json!({"action": "update"}),
            json!({"assignees": {}, "updated_at": {}}),
            false,
        ),
        (
            json!({"action": "update", "state": "closed"}),
            json!({"labels": {}}),
            false,
        ),
        (json!({"action": "approved"}), json!({}), false),
        (json!({"action": "merge"}), json!({}), false),
    ] {
        let label = format!("{attributes} {changes}");
        assert_eq!(
            change(attributes, changes).needs_nothing.is_none(),
            runs,
            "{label}"
        );
    }
}

#[test]
fn our_own_note_needs_nothing_but_a_quotation_of_it_does() {
    let marker = "<!-- tribunal:summary v1 x -->";
    let runs = |body: String| {
        comment(json!({"note": body}))
            .unwrap()
            .needs_nothing
            .is_none()
    };
    assert!(!runs(format!("Blocked.\n\n{marker}\n")));
    assert!(runs(format!("> {marker}\n\nbreak glass")));
    assert!(runs(format!("break glass\n\n> Blocked.\n> {marker}")));
    assert!(runs(format!("{marker}\nbreak glass <!-- urgent -->")));
    assert!(
        comment(json!({"note": "added 1 commit", "system": true}))
            .unwrap()
            .needs_nothing
            .is_some()
    );
}

#[test]
fn other_events_are_ignored_and_other_files_refused() {
    assert_eq!(comment(json!({"noteable_type": "Issue"})), None);
    assert_eq!(event(json!({"object_kind": "push"})), None);
    for payload in [
        "",
        "[]",
        "{}",
        r#"{"object_kind": "merge_request", "project": {"id": 7}}"#,
    ] {
        assert!(
            parse_event(payload.as_bytes())
                .unwrap_err()
                .0
                .contains("TRIGGER_PAYLOAD"),
            "{payload}"
        );
    }
}

#[test]
fn a_file_name_cannot_end_its_link() {
    assert_eq!(
        blob_url("p", &sha('a'), "a b/é(1)#.rs", 4),
        format!("p/-/blob/{}/a%20b/%C3%A9%281%29%23.rs#L4", sha('a'))
    );
}
