use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};

use super::*;
use crate::domain::{GitLogin, SetupError};

const TOKEN: &str = "glpat-secret";

/// A base, a commit after it, and a head.
fn history(project: &Project) -> [Sha; 3] {
    let base = project.commit(None, &[put("a", "1\n"), put("dir/kept", "kept\n")]);
    let middle = project.commit(Some(&base), &[put("a", "2\n")]);
    let head = project.commit(Some(&middle), &[put("a", "3\n")]);
    [base, middle, head]
}

async fn assert_reads(repository: &Repository, base: &Sha, head: &Sha) {
    repository
        .fetch(
            &[base, head],
            &["refs/heads/none".into(), "refs/heads/main".into()],
        )
        .await
        .unwrap();
    let change = repository.change(base, head).await.unwrap();
    assert_eq!(shown(&change.files), "=== modified a\n@@\n1 - 1\n1 + 3\n");
    assert_eq!(
        repository.text(base, "dir/kept").await.unwrap().unwrap(),
        "kept\n"
    );
}

#[tokio::test]
async fn shallow_and_partial_checkouts_are_completed_without_being_touched() {
    for options in [
        "--depth=1",
        "--depth=2",
        "--filter=blob:none",
        "--filter=tree:0",
    ] {
        let project = Project::new();
        let [base, middle, head] = history(&project);
        let clone = project.clone_with(options);
        let before = git(&clone, "count-objects -v");
        let repository = project.open(Some(&clone), None).await;
        assert_reads(&repository, &base, &head).await;
        repository.fetch(&[&middle], &[]).await.unwrap();
        assert_eq!(repository.text(&middle, "a").await.unwrap().unwrap(), "2\n");
        assert_eq!(git(&clone, "count-objects -v"), before);
    }
}

#[tokio::test]
async fn a_full_checkout_or_a_cache_needs_no_server() {
    let project = Project::new();
    let [base, middle, head] = history(&project);
    let (clone, cache) = (project.clone_with("-q"), project.path("cache"));
    project
        .open(None, Some(&cache))
        .await
        .fetch(&[&middle], &[])
        .await
        .unwrap();
    let (one, other) = (
        project.open(None, Some(&cache)).await,
        project.open(None, Some(&cache)).await,
    );
    tokio::join!(
        assert_reads(&one, &base, &head),
        assert_reads(&other, &base, &head)
    );
    std::fs::remove_dir_all(project.path("origin.git")).unwrap();
    assert_reads(&project.open(None, Some(&cache)).await, &base, &head).await;
    assert_reads(&project.open(Some(&clone), None).await, &base, &head).await;
}

#[tokio::test]
async fn sha_256_projects_work() {
    let project = Project::hashing_with("sha256");
    let [base, _, head] = history(&project);
    assert_reads(&project.open(None, None).await, &base, &head).await;
}

#[tokio::test]
async fn a_commit_that_is_gone_is_named() {
    let project = Project::new();
    let [base, _, head] = history(&project);
    let (repository, gone) = (
        project.open(None, None).await,
        Sha::parse(&"1".repeat(40)).unwrap(),
    );
    let error = repository.fetch(&[&gone], &[]).await.unwrap_err();
    assert!(
        !SetupError::caused(&error) && error.to_string().contains(gone.as_str()),
        "{error}"
    );
    assert_reads(&repository, &base, &head).await;
}

/// Serves the project in git's first protocol, which refuses a commit that no reference names.
/// `first` may answer a request instead.
async fn serve(
    project: &Project,
    first: impl Fn() -> Option<Response> + Clone + Send + Sync + 'static,
) -> String {
    let origin = project.path("origin.git");
    let answer = move |method: Method, headers: HeaderMap, body: Bytes| async move {
        if let Some(response) = first() {
            return response;
        }
        if headers
            .get("authorization")
            .is_none_or(|value| value != "Basic b2F1dGgyOmdscGF0LXNlY3JldA==")
        {
            return (StatusCode::UNAUTHORIZED, format!("{headers:?}")).into_response();
        }
        let mut command = git_command(&origin);
        command.args(["upload-pack", "--stateless-rpc", "."]);
        if method == Method::GET {
            let references = feed(command.arg("--advertise-refs"), b"");
            let body = [b"001e# service=git-upload-pack\n0000", &references[..]].concat();
            return (
                [(
                    "content-type",
                    "application/x-git-upload-pack-advertisement",
                )],
                body,
            )
                .into_response();
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&body).unwrap();
        child.wait_with_output().unwrap().stdout.into_response()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "http://{}/group/project.git",
        listener.local_addr().unwrap()
    );
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
    url
}

/// A server that counts requests, and fails the first.
async fn counting(project: &Project) -> (String, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    let first = move || {
        (counter.fetch_add(1, Ordering::SeqCst) == 0)
            .then(|| StatusCode::BAD_GATEWAY.into_response())
    };
    (serve(project, first).await, requests)
}

async fn connect(
    project: &Project,
    url: String,
    token: &str,
    variables: &[(&str, &str)],
) -> Repository {
    let remote = Remote {
        url,
        logins: vec![GitLogin {
            user: "oauth2",
            token: token.into(),
        }],
    };
    Repository::for_remote(
        remote,
        None,
        None,
        &project.path("scratch"),
        &environment(variables),
    )
    .await
    .unwrap()
}

#[tokio::test]
async fn a_strict_and_flaky_server_on_loopback_is_reached_by_name_and_without_the_proxy() {
    let project = Project::new();
    let [base, _, head] = history(&project);
    let ((url, _), (proxy, proxied)) = (counting(&project).await, counting(&project).await);
    let proxy = proxy.trim_end_matches("/group/project.git");
    let repository = connect(&project, url, TOKEN, &[("HTTP_PROXY", proxy)]).await;
    assert_reads(&repository, &base, &head).await;
    assert_eq!(proxied.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn a_refused_token_is_named_but_not_shown() {
    let project = Project::new();
    let [base, ..] = history(&project);
    let repository = connect(
        &project,
        serve(&project, || None).await,
        "glpat-expired",
        &[],
    )
    .await;
    let error = repository.fetch(&[&base], &[]).await.unwrap_err();
    let text = format!("{error:#}");
    assert!(
        SetupError::caused(&error) && text.contains("GITLAB_TOKEN"),
        "{text}"
    );
    assert!(
        !text.contains("glpat") && !text.contains("b2F1dGgy"),
        "{text}"
    );
}

#[tokio::test]
async fn no_redirect_is_followed() {
    let project = Project::new();
    let [base, ..] = history(&project);
    let (elsewhere, requests) = counting(&project).await;
    let redirect = move || Some(axum::response::Redirect::temporary(&elsewhere).into_response());
    let repository = connect(&project, serve(&project, redirect).await, TOKEN, &[]).await;
    let error = repository.fetch(&[&base], &[]).await.unwrap_err();
    assert!(error.to_string().contains("GITLAB_HOST"), "{error}");
    assert_eq!(requests.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn the_password_of_a_bad_proxy_is_not_shown() {
    let project = Project::new();
    let [base, ..] = history(&project);
    let proxy = [("HTTP_PROXY", "http://me:hunter2@127.0.0.1:1/path")];
    let repository = connect(&project, serve(&project, || None).await, TOKEN, &proxy).await;
    if let Err(error) = repository.fetch(&[&base], &[]).await {
        assert!(!format!("{error:#}").contains("hunter2"), "{error:#}");
    }
}
