//! What runners, proxies and firewalls do between a job and GitLab.

use super::super::endpoint::Custom;
use super::*;

const PAGE: &str = "<html>No</html>";

#[tokio::test]
async fn a_file_is_read_by_its_blob_where_a_proxy_loses_the_slash() {
    let entries = json!([{"id": sha('b'), "path": "a/b.toml", "type": "blob"}]);
    let no_route = reply(404, json!({"error": "404 Not Found"}));
    for lost in [reply(404, PAGE), no_route] {
        let server = Server::playing([lost, ok(entries.clone()), reply(200, "text")]).await;
        let file = server.gitlab().file_at(7, &sha('a'), "a/b.toml").await;
        assert_eq!(file.unwrap().unwrap(), b"text");
        assert!(server.calls()[2].ends_with(&format!("/blobs/{}/raw", sha('b'))));
    }

    let server = Server::playing([refusal(404, "404 File Not Found")]).await;
    let file = server.gitlab().file_at(7, &sha('a'), "a/b.toml").await;
    assert_eq!((file.unwrap(), server.calls().len()), (None, 1));

    let server = Server::playing([reply(404, PAGE)]).await;
    let branch = server.gitlab().branch_tip(7, "release/1").await;
    assert!(setup_message(branch.unwrap_err()).contains("AllowEncodedSlashes"));
}

#[tokio::test]
async fn a_firewall_refuses_one_write_and_an_empty_write_states_its_length() {
    let server = Server::playing([reply(403, PAGE)]).await;
    let gitlab = server.gitlab();
    let refused = gitlab.send(&Custom::post("a".into())).await.err().unwrap();
    assert!(matches!(refused.error, WriteError::Filtered(text) if text.contains("firewall")));
    assert!(server.request(0).head.contains("content-length: 0\r\n"));
    server.api().unapprove().await.unwrap_err();
    assert!(server.request(1).head.contains("content-length: 0\r\n"));
    assert!(setup_message(gitlab.me().await.unwrap_err()).contains("firewall"));
}

#[test]
fn requests_and_links_can_have_different_addresses() {
    let instance = Instance::from_env(&env(&[
        ("CI_SERVER_URL", "https://git.example.com"),
        ("CI_API_V4_URL", "https://git.example.com/api/v4"),
        ("TRIBUNAL_GITLAB_URL", "http://127.0.0.1:8080/inner/"),
    ]))
    .unwrap();
    assert_eq!(instance.web_url(), "https://git.example.com");
    assert_eq!(
        instance.rest.as_str(),
        "http://127.0.0.1:8080/inner/api/v4/"
    );
    assert_eq!(
        instance.graphql.as_str(),
        "http://127.0.0.1:8080/inner/api/graphql"
    );
    assert_eq!(
        instance.git_url("a/b"),
        "http://127.0.0.1:8080/inner/a/b.git"
    );
}

#[test]
fn a_branch_pipeline_belongs_to_its_one_open_merge_request() {
    let job = |source, open| {
        let job = Job::from_env(&env(&[
            ("CI_PIPELINE_SOURCE", source),
            ("CI_OPEN_MERGE_REQUESTS", open),
            ("CI_PROJECT_ID", "7"),
            ("CI_PROJECT_PATH", "a/b"),
        ]));
        job.map(|job| job.map(|job| (job.project.to_string(), job.iid)))
    };
    assert_eq!(job("push", "a/b!3").unwrap(), Some(("7".into(), 3)));
    assert_eq!(job("web", "up/b!4").unwrap(), Some(("up/b".into(), 4)));
    assert_eq!(job("push", "").unwrap(), None);
    assert_eq!(job("trigger", "a/b!3").unwrap(), None);
    let several = job("push", "a/b!3,a/b!4").unwrap_err();
    assert!(several.0.contains("merge request pipeline"));
}

#[test]
fn the_numbers_survive_a_runners_expansion_of_the_payload() {
    let variable = regex::Regex::new(r"\$\{[^}]*\}").unwrap();
    let expanded = |payload: Value| {
        let text = payload.to_string();
        parse_event(variable.replace_all(&text, "").as_bytes())
    };
    let words = r#""url":"h/-/merge_requests/9" "target_project_id":9 and a lone ${"#;
    let event = expanded(json!({
        "object_kind": "note", "project": {"id": 7},
        "object_attributes": {"note": words, "position": {}, "url": "h/a/-/merge_requests/3#note_5"},
    }));
    let event = event.unwrap().unwrap();
    assert_eq!((event.project, event.iid, event.note), (7, 3, Some(5)));

    let lost = expanded(json!({"object_kind": "note", "object_attributes": {"note": words}}));
    assert!(lost.unwrap_err().0.contains("custom template"));
}
