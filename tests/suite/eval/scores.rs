//! Scripted reviewers of known quality get the scores that follow from their scripts.

use serde_json::json;

use super::{album, assert_dollars, eval, rates, results, write_cases};
use crate::rig::model::*;
use crate::rig::sample::{PATH, skipped_page, traversal};

fn noise() -> Finding {
    finding(
        PATH,
        4,
        r#"const ROOT = "/srv/albums";"#,
        "The <b>root</b> is fixed",
    )
}

fn more_noise() -> Finding {
    let quote = r#"  return names.filter((name) => name.endsWith(".jpg")).sort();"#;
    finding(PATH, 15, quote, "Only JPEG files are listed")
}

/// Each model is a reviewer of another quality.
fn known_quality(call: &ModelCall) -> Answer {
    let clean = call.text().contains("path.parse(name)");
    let invented = finding(PATH, 30, "eval(name);", "The name is run as code");
    submit(match (call.agent.as_str(), call.model.as_str(), clean) {
        ("baseline", _, false) | (_, "standard-1", false) => {
            vec![traversal(), skipped_page(), noise(), more_noise(), invented]
        }
        (_, "standard-2", false) => vec![traversal(), skipped_page()],
        (_, "light-1", false) => vec![traversal(), skipped_page(), noise(), more_noise()],
        (_, "light-1", true) => vec![Finding {
            severity: "critical",
            ..noise()
        }],
        _ => Vec::new(),
    })
}

#[test]
fn perfect_silent_noisy_and_half_right_reviewers_get_their_scores() {
    let world = crate::world();
    world.model.script("general", [computed(known_quality)]);
    world.model.script("baseline", [computed(known_quality)]);
    let careless = judge()
        .reject(&skipped_page().title, "No.")
        .reject(&more_noise().title, "No.");
    world.model.intercept(move |call| {
        (call.agent == "coordinator" && call.model == "standard-1")
            .then(|| careless.clone().answer())
    });
    let (cases, out) = (
        write_cases(&world, &[("album", &album())]),
        world.new_folder("out"),
    );
    let alone = eval(&world, &out).arg("--cases").arg(&cases);
    let others = ["rig/top-1", "rig/light-1", "rig/standard-1"];
    let all = others
        .iter()
        .fold(alone.clone(), |job, model| {
            job.args(&["--compare-model", model])
        })
        .arg("--baseline");

    let run = all.clone().run().exits(0);
    let report = results(&run);
    let [perfect, silent, noisy, half, naive] = &report["configurations"].as_array().unwrap()[..]
    else {
        panic!("{report}");
    };
    assert_eq!(rates(perfect), [1.0, 1.0, 1.0, 0.0, 0.0].map(Some));
    assert_eq!(
        rates(silent),
        [None, Some(0.0), Some(0.0), Some(0.0), Some(0.0)]
    );
    // Two of its five findings are right, and it blocks the twin.
    assert_eq!(rates(noisy), [0.4, 1.0, 4.0 / 7.0, 1.0, 1.0].map(Some));
    // Its coordinator drops one right finding and one wrong one. The baseline has none, and reports all four.
    assert_eq!(rates(half), [0.5, 0.5, 0.5, 0.0, 0.0].map(Some));
    assert_eq!(rates(naive), [0.5, 1.0, 2.0 / 3.0, 0.0, 0.0].map(Some));
    assert_eq!(
        half["removed"]["coordinator_dropped"],
        json!({"rightly": 1, "wrongly": 1})
    );
    assert_eq!(
        half["removed"]["evidence_check"],
        json!({"rightly": 1, "wrongly": 0})
    );
    assert_eq!(rates(&noisy["reviewers"]["general"]), rates(noisy));
    assert_eq!(
        Vec::from_iter(naive["reviewers"].as_object().unwrap().keys()),
        ["baseline"]
    );

    // One case says little, however perfect.
    assert!(perfect["f1"]["low"].as_f64().unwrap() < 0.25);
    assert_eq!(
        report["comparisons"][0]["f1"],
        json!({"value": -1.0, "p": 1.0, "more_than_noise": false})
    );
    assert_dollars(&report["spent_usd"], run.dollars());
    assert_dollars(
        &naive["cost_usd"],
        run.calls_by("baseline")
            .iter()
            .map(|call| call.dollars())
            .sum(),
    );
    assert!(run.gitlab_calls.is_empty());
    assert!(
        run.stdout.contains("40% (") && run.stdout.contains("too few cases differ"),
        "{}",
        run.stdout
    );
    let page = run.artifact("eval.html");
    assert!(page.contains("<svg") && page.contains("&lt;b&gt;root") && !page.contains("<b>root"));

    // Gates read the same reviews again, at no cost.
    let noisy_alone = alone.args(&["--model", "rig/light-1"]);
    for (gate, exit) in [
        (["--min-f1", "0.57"], 0),
        (["--min-f1", "58%"], 1),
        (["--max-false-alarms", "1"], 0),
        (["--max-false-alarms", "0.5"], 1),
    ] {
        assert!(
            noisy_alone
                .clone()
                .args(&gate)
                .run()
                .exits(exit)
                .calls
                .is_empty()
        );
    }

    // A judge that cannot be understood fails the case. Asked again, it takes only the first pair for a match.
    let judged = noisy_alone.args(&["--judge", "rig/top-2"]);
    world
        .model
        .script("judge", [http_error(401, "invalid x-api-key")]);
    judged.clone().run().exits(2);
    world.model.script("judge", [say("They look alike.")]);
    assert_eq!(
        results(&judged.clone().run().exits(3))["configurations"][0]["reviews"]["failed"],
        1
    );
    world.model.script(
        "judge",
        [say(r#"{"matches": [{"finding": 1, "fault": 1}]}"#)],
    );
    let run = judged.clone().run().exits(0);
    assert_eq!(run.agents(), ["judge"]);
    assert!(run.seen_by("judge").contains(&skipped_page().title));
    let score = &results(&run)["configurations"][0];
    assert_eq!(rates(score)[..2], [Some(0.2), Some(0.5)]);
    assert_eq!(score["f1_by_location"]["value"], 4.0 / 7.0);
    assert!(judged.run().exits(0).calls.is_empty());
}

#[test]
fn six_cases_that_all_go_one_way_are_more_than_noise() {
    let world = crate::world();
    world.model.script("baseline", [submit([traversal()])]);
    let mut case = album();
    case.as_object_mut().unwrap().remove("clean");
    let cases = write_cases(
        &world,
        &["a", "b", "c", "d", "e", "f"].map(|name| (name, &case)),
    );
    let job = eval(&world, &world.new_folder("out"))
        .arg("--baseline")
        .arg("--cases")
        .arg(cases);

    let run = job.clone().run().exits(0);
    let expected = json!({"value": 2.0 / 3.0, "p": 2.0 / 64.0, "more_than_noise": true});
    assert_eq!(results(&run)["comparisons"][0]["f1"], expected);
    assert!(
        run.stdout
            .contains("baseline has the higher F1, by more than noise.")
    );
    assert_eq!(run.agents(), ["baseline", "general"]);

    let five = job
        .clone()
        .args(&["--only", "a,b,c,d,e", "--format", "json"])
        .run()
        .exits(0);
    assert_eq!(
        five.json()["comparisons"][0]["f1"]["more_than_noise"],
        false
    );
    // With no clean change, there is nothing for this gate to pass on.
    job.args(&["--max-false-alarms", "1"]).run().exits(3);
}

#[test]
fn a_failed_review_is_neither_clean_nor_tried_until_it_passes() {
    let world = crate::world();
    world.model.script("general", [say("Looks fine to me.")]);
    let cases = write_cases(&world, &[("album", &album())]);
    let job = eval(&world, &world.new_folder("out"))
        .args(&["--min-f1", "0", "--max-false-alarms", "1", "--cases"])
        .arg(cases);
    let run = job.clone().run().exits(3);
    let report = results(&run);
    let score = &report["configurations"][0];
    assert_eq!(score["reviews"]["failed"], 2);
    assert_eq!(rates(score), [None, Some(0.0), Some(0.0), None, None]);
    assert!(report["gates"][0]["passed"].is_null() && report["gates"][1]["passed"].is_null());
    assert_dollars(&score["cost_usd"], run.dollars());
    assert!(job.run().exits(3).calls.is_empty());
}

#[test]
fn a_wrong_call_is_refused_before_any_model_is_asked() {
    let world = crate::world();
    let same = world.write("same.toml", world.config());
    let empty = world.new_folder("empty");
    for (arguments, complaint) in [
        (["--min-f1", "60"], "percentage"),
        (["--budget", "NaN"], "give an amount in dollars"),
        (["--last", "5"], "--replay"),
        (["--only", "money-fromat"], "money-format"),
        (["--judge", "nobody/model"], "--judge"),
        (["--compare", same.to_str().unwrap()], "nothing to compare"),
        (["--cases", empty.to_str().unwrap()], "no .toml file"),
        (["--aacr", same.to_str().unwrap()], "another format"),
        (["--aacr", "negative_samples.json"], "judged wrong"),
        (["--replay", &world.project.url], "no merged merge request"),
    ] {
        let run = world.tribunal(&["eval"]).args(&arguments).run().exits(2);
        assert!(
            run.stderr.contains(complaint) && run.calls.is_empty(),
            "{}",
            run.stderr
        );
    }
    assert!(
        world
            .tribunal(&["eval"])
            .unset("RIG_KEY")
            .run()
            .exits(2)
            .stderr
            .contains("RIG_KEY")
    );
}
