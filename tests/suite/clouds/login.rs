//! `tribunal login`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::stand_in::{Cloud, ISSUED, SECRET};
use super::{assert_shows_no_secret, doctor};
use crate::rig::gitlab::TOKEN;
use crate::rig::model::submit;
use crate::rig::sample;
use crate::rig::server::{Reply, Server};

/// A sign-in whose providers are behind `remote_config`, which takes any token but GitLab's.
fn company(cloud: &Cloud, variable: &'static str) -> Server {
    let base_url = format!("{}/company/v1", cloud.url);
    Server::start(move |request| {
        let placeholder = format!("{{env:{variable}}}");
        let remote = json!({"url": format!("http://{}/settings", request.header("host")), "headers": {"x-token": placeholder}});
        let auth = json!({"command": ["echo", SECRET], "env": variable});
        let provider =
            json!({"anthropic": {"options": {"baseURL": base_url, "apiKey": placeholder}}});
        match request.path.as_str() {
            "/.well-known/opencode" => {
                Reply::json(200, json!({"auth": auth, "remote_config": remote}))
            }
            "/settings" if !["", TOKEN].contains(&request.header("x-token")) => {
                Reply::json(200, json!({"provider": provider}))
            }
            _ => Reply::bytes(403, ""),
        }
    })
}

#[test]
fn after_one_login_a_local_review_needs_no_key() {
    let world = crate::world();
    let cloud = Cloud::start(&world);
    let company = company(&cloud, "COMPANY_TOKEN");
    let home = world.new_folder("home");
    let at_home = |args: &[&str]| {
        world
            .tribunal(args)
            .env("HOME", &home)
            .unset("TRIBUNAL_CONFIG")
            .unset("RIG_KEY")
    };
    let login = format!(
        "{} login {} --allow-host {}",
        crate::BINARY,
        company.url,
        &cloud.url["http://".len()..]
    );
    let at_terminal = |answer: &str| {
        let script = format!("echo {answer} | script -qec '{login}' /dev/null");
        at_home(&["-c", &script]).program("sh").run()
    };
    let saved = home.join(".config/tribunal/login.json");

    let unasked = at_home(&["login", &company.url]).run().exits(2);
    assert!(unasked.stderr.contains("at a terminal") && unasked.stderr.contains("COMPANY_TOKEN"));
    assert!(at_terminal("n").exits(2).stdout.contains(r#"["echo", "#) && !saved.exists());
    assert!(
        at_terminal("y")
            .exits(0)
            .stdout
            .contains("anthropic/claude-opus-5-5")
    );
    assert_eq!(
        fs::metadata(&saved).unwrap().permissions().mode() & 0o777,
        0o600
    );

    world.project.commit(sample::base());
    let folder = world.clone_project();
    fs::write(folder.join(sample::PATH), sample::only_skipped_page()).unwrap();
    world
        .model
        .script("general", [submit([sample::skipped_page()])]);
    let review = at_home(&["review"]).in_folder(&folder);
    let run = review.clone().run().exits(0);
    assert!(
        run.stdout.contains(&sample::skipped_page().title),
        "{}",
        run.stdout
    );
    assert_shows_no_secret(&run);

    at_home(&["logout"]).run().exits(0);
    assert!(review.run().exits(2).stderr.contains("No model is set up"));
}

#[test]
fn a_variable_or_opencodes_login_gives_the_token_but_a_gitlab_token_is_never_sent() {
    let world = crate::world();
    let cloud = Cloud::start(&world);
    let (honest, greedy) = (
        company(&cloud, "COMPANY_TOKEN"),
        company(&cloud, "GITLAB_TOKEN"),
    );
    let data = world.new_folder("data");
    fs::create_dir(data.join("opencode")).unwrap();
    let logins =
        json!({&honest.url: {"type": "wellknown", "key": "COMPANY_TOKEN", "token": SECRET}});
    fs::write(data.join("opencode/auth.json"), logins.to_string()).unwrap();
    let trusted = format!("TRIBUNAL_LOGIN_HOSTS={}", &cloud.url["http://".len()..]);
    for (company, variables, expected) in [
        (
            &honest,
            format!("{trusted} COMPANY_TOKEN={SECRET}"),
            "claude-opus-5-5 calls tools",
        ),
        (
            &honest,
            format!("{trusted} XDG_DATA_HOME={}", data.display()),
            "claude-opus-5-5 calls tools",
        ),
        (
            &honest,
            format!("{trusted} COMPANY_TOKEN={ISSUED}0"),
            "`tribunal login URL` renews",
        ),
        (
            &honest,
            format!("COMPANY_TOKEN={SECRET}"),
            "it is on another host",
        ),
        (&greedy, trusted.clone(), "There is no token"),
    ] {
        let job = doctor(&world, &cloud, &variables).env("GITLAB_TOKEN", TOKEN);
        let run = job.env("TRIBUNAL_LOGIN", &company.url).run();
        assert!(run.stdout.contains(expected), "{variables}\n{}", run.stdout);
        assert_shows_no_secret(&run);
    }
}
