//! `report.html` and `tribunal stats`.

use serde_json::{Value, json};

use crate::rig::gitlab::*;
use crate::rig::model::*;
use crate::rig::sample::{self, Size};

const MARKUP: &str = "<script>alert(1)</script>";

/// The words of a page, without its tags.
fn words(page: &str) -> String {
    let body = page.split_once("<body>").unwrap().1;
    let text = regex::Regex::new("<[^>]*>").unwrap().replace_all(body, " ");
    let text = text.replace("&#x2f;", "/").replace("&quot;", "\"");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

#[test]
fn the_report_explains_every_candidate_and_every_file() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Lite);
    let password = "Zq8vN2xLw5Rt7YbK";
    let setting = format!("const url = \"postgres://album:{password}@db/album\";\n");
    mr.push([("package-lock.json", "{}\n"), ("src/<b>db.js", &setting)]);
    let doubt = Finding {
        body: format!("It connects with {password}."),
        ..finding(sample::PATH, 4, "const ROOT = \"/srv/albums\";", MARKUP)
    };
    let invented = finding(
        sample::PATH,
        3,
        "eval(name);",
        &format!("Invented, about {password}"),
    );
    let echo = Finding {
        title: "Unchecked photo name".to_owned(),
        ..sample::traversal()
    };
    world.model.script(
        "security",
        [
            use_tool("search", json!({"pattern": password})),
            use_tool("read_file", json!({"path": "src/absent.js"})),
            submit([sample::traversal(), doubt]),
        ],
    );
    world.model.script(
        "code-quality",
        [submit([sample::skipped_page(), echo, invented])],
    );
    world
        .model
        .interrupt("light-2", 99, http_error(529, "Overloaded"));
    let rulings = judge()
        .reject(
            "alert(1)",
            &format!("The folder is fixed, whatever {password} opens."),
        )
        .duplicate("Unchecked photo name", &sample::traversal().title);
    world.model.script("coordinator", [rulings.answer()]);

    let run = world.ci(&mr).run().exits(1);
    let page = run.artifact("report.html");
    assert!(!page.contains("<script") && !page.contains(password));
    assert_says(
        &words(&page),
        &[
            "Changes required: 1 critical finding, 1 warning",
            "kept A photo name can leave the album folder src/album.js:9 critical, from security",
            "dropped &lt;script&gt;",
            "The coordinator dropped it. The folder is fixed",
            "It repeats: A photo name can leave the album folder",
            "It failed the evidence check",
            "failback from rig/light-2 to rig/light-1",
            "read_file {\"path\":\"src/absent.js\"}",
            "Assigned 3 files",
            "package-lock.json lock file",
            "src/&lt;b&gt;db.js agents-md, code-quality, documentation, security",
            "request changes",
        ],
    );
    let report = run.report();
    let mut agents = report["agents"].as_array().unwrap().iter();
    let security = agents.find(|agent| agent["name"] == "security").unwrap();
    assert_eq!(security["assigned"].as_array().unwrap().len(), 3);

    let refused = world.ci(&mr).unset("GITLAB_TOKEN").run().exits(2);
    assert_says(
        &words(&refused.artifact("report.html")),
        &["Incomplete", "GITLAB_TOKEN"],
    );
}

#[test]
fn stats_add_up_a_group_and_say_what_they_could_not_count() {
    let world = crate::world_under("/gitlab");
    let mr = sample::open(&world.project, Size::Trivial);
    world.model.script(
        "general",
        [submit([sample::traversal(), sample::skipped_page()])],
    );
    let mut spent = world.ci(&mr).run().exits(1).dollars();
    mr.push([(sample::PATH, sample::only_traversal())]);
    world.model.reset();
    let rulings = judge().thread(&sample::skipped_page().title, "fixed");
    world.model.script("coordinator", [rulings.answer()]);
    spent += world.ci(&mr).run().exits(1).dollars();

    let other = sample::open(&world.gitlab.add_project("studio/api"), Size::Trivial);
    other.comment(MAINTAINER, &format!("break glass: =1+1 `{MARKUP}`"));
    world.ci(&other).run().exits(0);
    let forged = world.project.open([("notes.txt", "Nothing.\n")]);
    forged.comment(STRANGER, &mr.summary().body);

    let project = mr.url.split_once("/-/").unwrap().0;
    let group = project.trim_end_matches("/web/album");
    let stats = |url: &str, format: &str| world.tribunal(&["stats", url, "--format", format]);
    let totals = |all: &Value| {
        ["merge_requests", "runs", "break_glass"].map(|key| all[key].as_u64().unwrap())
    };

    let run = stats(group, "json").args(&["--since", "1d"]).run().exits(0);
    let all = run.json();
    assert!(run.writes().is_empty());
    assert_eq!(totals(&all), [2, 3, 1]);
    assert!((all["cost_usd"].as_f64().unwrap() - spent).abs() < 1e-6);
    assert_eq!(
        (&all["findings"]["fixed"], &all["findings"]["open"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(all["overrides"][0]["name"], "studio/api!1");
    assert_eq!(all["merge_requests_untrusted"], 1);
    assert_eq!(totals(&stats(project, "json").run().json()), [1, 2, 0]);
    let just_now = chrono::Utc::now().to_rfc3339();
    let later = stats(group, "json")
        .args(&["--since", &just_now])
        .run()
        .json();
    assert_eq!(
        (totals(&later), &later["findings"]["total"]),
        ([0, 0, 0], &json!(0))
    );

    assert_says(
        &stats(group, "table").run().stdout,
        &["trivial", "studio/web/album", "=1+1"],
    );
    assert_says(
        &stats(group, "CSV").run().stdout,
        &["total,,runs,3\n", ",reason,'=1+1"],
    );
    let page = stats(group, "html").run().stdout;
    assert!(page.contains("<svg") && page.contains("&lt;script&gt;") && !page.contains("<script"));

    let personal = || stats(group, "json").env("GITLAB_TOKEN", world.gitlab.token_for(DEVELOPER));
    let blind = personal().run().exits(0);
    assert_eq!(totals(&blind.json()), [0, 0, 0]);
    assert_says(&blind.stderr, &[&format!("--bot-user {}", BOT.name)]);
    assert_eq!(
        totals(&personal().args(&["--bot-user", BOT.name]).run().json()),
        [2, 3, 1]
    );

    let summary = other.summary();
    other.edit_note(
        &summary,
        BOT,
        &summary.body.replace("summary v1 ", "summary v1 AAAA"),
    );
    world.gitlab.inject(
        Fault::on("GET .*/merge_requests/2/discussions")
            .always()
            .status(404),
    );
    let partial = stats(group, "json").run().exits(3);
    assert_eq!(totals(&partial.json()), [1, 2, 0]);
    assert_says(
        &partial.stderr,
        &["could not be read", &forged.url, "damaged", &other.url],
    );
    assert_eq!(partial.json()["warnings"].as_array().unwrap().len(), 2);
}

#[test]
fn stats_name_the_cure_for_a_wrong_call() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let project = mr.url.split_once("/-/").unwrap().0;
    let stats = |url: &str| world.tribunal(&["stats", url]);
    let cases = [
        (stats(project).args(&["--since", "soon"]), "90d"),
        (stats(&format!("{project}-typo")), "album-typo"),
        (stats("http://127.0.0.1:1/studio"), "GITLAB_HOST"),
        (stats(project).unset("GITLAB_TOKEN"), "GITLAB_TOKEN"),
    ];
    for (job, cure) in cases {
        let run = job.run().exits(2);
        assert_says(&run.stderr, &[cure]);
        assert_eq!(run.stdout, "");
    }
    assert_says(&stats(project).run().exits(0).stdout, &["0 (of 1 scanned;"]);
}
