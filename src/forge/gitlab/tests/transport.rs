//! Paging, retries, and the wording of failures.

use super::super::endpoint::Custom;
use super::*;

async fn numbers(server: &Server, limit: Option<usize>) -> anyhow::Result<Vec<u32>> {
    Ok(server
        .gitlab()
        .list(&Custom::get("numbers".into()), limit)
        .await?)
}

#[tokio::test]
async fn paging_goes_on_past_an_empty_page_and_stays_on_the_instance() {
    let server = Server::playing([
        ok(json!([1])).header("X-Next-Page", "2"),
        ok(json!([])).header("Link", r#"<http://127.0.0.1/x?page=1>; rel="prev", <http://127.0.0.1/x?per_page=9&page=3>; rel="next""#),
        ok(json!([2])).header("X-Next-Page", ""),
    ])
    .await;
    assert_eq!(numbers(&server, None).await.unwrap(), [1, 2]);
    assert_eq!(server.calls()[2], "GET /api/v4/numbers?per_page=100&page=3");
    assert!(
        server
            .request(2)
            .head
            .contains(&format!("private-token: {TOKEN}"))
    );
}

#[tokio::test]
async fn paging_stops_at_the_limit_and_in_a_loop() {
    let server = Server::playing([ok(json!([1, 2])).header("X-Next-Page", "2")]).await;
    assert_eq!(numbers(&server, Some(3)).await.unwrap(), [1, 2, 1]);
    assert!(
        numbers(&server, None)
            .await
            .unwrap_err()
            .to_string()
            .contains("too many pages")
    );
}

#[tokio::test]
async fn reads_and_edits_outlast_a_short_outage() {
    let cut_short = Reply("HTTP/1.1 200 X\r\nContent-Length: 99\r\n\r\n{".into());
    let outage = [reply(502, "<html>"), hang_up(), cut_short, ok(user(9))];
    let server = Server::playing(outage.clone()).await;
    assert_eq!(server.gitlab().me().await.unwrap().id, 9);
    let server = Server::playing(outage).await;
    server.api().edit_note(5, "text").await.unwrap();
    assert_eq!(server.calls(), vec![format!("PUT {MR}/notes/5"); 4]);
}

#[tokio::test]
async fn once_gitlab_is_down_calls_give_up_sooner_until_it_answers() {
    let down = || reply(503, "<html>Maintenance</html>");
    let server = Server::playing([vec![down(); 8], vec![ok(user(9)), down()]].concat()).await;
    let gitlab = server.gitlab();
    let error = gitlab.me().await.unwrap_err();
    assert!(!SetupError::caused(&error));
    assert_eq!(
        error.to_string(),
        "GitLab answered 503 Service Unavailable to GET /api/v4/user"
    );
    assert_eq!(server.calls().len(), 6);
    gitlab.clone().me().await.unwrap_err();
    assert_eq!(server.calls().len(), 8);
    gitlab.me().await.unwrap();
    gitlab.me().await.unwrap_err();
    assert_eq!(server.calls().len(), 15);
}

#[tokio::test]
async fn a_post_with_an_unclear_outcome_is_not_repeated() {
    for unclear in [reply(500, ""), hang_up(), reply(201, "<html>")] {
        let server = Server::playing([unclear]).await;
        assert!(matches!(
            server.api().post_note("text").await,
            Err(WriteError::Unclear(_))
        ));
        assert_eq!(server.calls().len(), 1);
    }
}

#[tokio::test]
async fn a_write_redirected_into_a_read_is_no_success() {
    let server =
        Server::playing([reply(302, "").header("Location", "/moved"), ok(json!([]))]).await;
    assert!(matches!(
        server.api().publish_drafts().await,
        Err(WriteError::Unclear(_))
    ));
}

#[tokio::test]
async fn a_throttled_post_is_sent_again_unless_the_wait_is_too_long() {
    let throttled = |wait: &str| reply(429, "Retry later").header("Retry-After", wait);
    let server = Server::playing([
        throttled("0"),
        throttled("Sun, 06 Nov 1994 08:49:37 GMT"),
        reply(201, json!({"id": 8})),
    ])
    .await;
    assert_eq!(server.api().post_note("text").await.unwrap(), 8);

    for (wait, calls) in [("3600", 1), ("Fri, 01 Jan 2100 00:00:00 GMT", 1), ("0", 11)] {
        let server = Server::playing([throttled(wait)]).await;
        let result = server.api().post_note("text").await;
        assert!(
            matches!(&result, Err(WriteError::Unsent(why)) if why.contains("rate limit")),
            "{result:?}"
        );
        assert_eq!(server.calls().len(), calls);
    }
}

#[tokio::test]
async fn a_wrong_set_up_is_told_once_with_its_cure() {
    let other = Server::playing([ok(json!({}))]).await;
    for (answer, hints) in [
        (
            refusal(401, "401 Unauthorized"),
            ["TRIBUNAL_GITLAB_TOKEN", "expired"],
        ),
        (
            reply(403, json!({"error": "insufficient_scope"})),
            ["TRIBUNAL_GITLAB_TOKEN", "lacks the `api` scope"],
        ),
        (
            refusal(403, "403 Forbidden"),
            ["TRIBUNAL_GITLAB_TOKEN", "Developer role"],
        ),
        (
            refusal(404, "404 Project Not Found"),
            ["Project a/b was not found", "member"],
        ),
        (
            reply(302, "").header("Location", &other.url),
            ["redirects", "GITLAB_HOST"],
        ),
    ] {
        let server = Server::playing([answer]).await;
        let message = setup_message(
            server
                .gitlab()
                .project(&ProjectRef::Path("a/b".into()))
                .await
                .unwrap_err(),
        );
        assert!(hints.iter().all(|hint| message.contains(hint)), "{message}");
        assert_eq!(server.calls(), ["GET /api/v4/projects/a%2Fb"]);
    }
    assert!(other.calls().is_empty());
}

#[tokio::test]
async fn a_servers_words_become_one_short_line_without_the_token() {
    let server = Server::playing([refusal(
        400,
        &format!("bad\n\u{1b}[31m{TOKEN} {}", "x".repeat(999)),
    )])
    .await;
    let message = server
        .api()
        .post_note("text")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        message.contains(": bad [31m[token] xx") && message.len() < 450,
        "{message}"
    );
}

#[tokio::test]
async fn a_sign_in_page_is_named() {
    let server = Server::playing([reply(200, "\n<!DOCTYPE html>")]).await;
    assert!(
        server
            .gitlab()
            .me()
            .await
            .unwrap_err()
            .to_string()
            .contains("sign-in page")
    );
}
