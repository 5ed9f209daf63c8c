//! `tribunal learn`.

use std::fs;

use crate::knowledge::{assert_holds, assert_lacks, rfc};
use crate::rig::gitlab::*;
use crate::rig::model::*;
use crate::rig::repo::Files;
use crate::rig::sample;
use crate::rig::world::World;

const MEMORY: &str = ".tribunal/memory.toml";
const BRANCH: &str = "tribunal/memory";

/// One review of a file whose lines get these findings. Some titles bring a severity or a rule.
fn reviewed(world: &World, path: &str, titles: &[&str]) -> Mr {
    let code = sample::filler("step", titles.len());
    let mr = world.project.open([(path, code.clone())]);
    let findings = titles
        .iter()
        .zip(code.lines())
        .zip(1..)
        .map(|((title, quote), line)| Finding {
            severity: if title.contains("critical") {
                "critical"
            } else {
                "warning"
            },
            rule: title.contains("enforced").then(|| "money/rule".to_owned()),
            ..finding(path, line, quote, title)
        });
    world.model.reset();
    world
        .model
        .script("general", [submit(findings.collect::<Vec<_>>())]);
    world.ci(&mr).run();
    assert_eq!(mr.threads().len(), titles.len());
    mr
}

fn decline(mr: &Mr, title: &str, user: User, words: &str) {
    mr.reply(&mr.thread(title), user, words);
    mr.resolve(&mr.thread(title), user);
}

#[test]
fn only_what_members_declined_or_we_withdrew_is_remembered() {
    let world = crate::world();
    world.project.commit(sample::base().write(
        ".tribunal/standards/a.json",
        rfc("money", "enforced", "Count cents.").to_string(),
    ));
    let titles = [
        "Declined early",
        "We were wrong",
        "Resolved after the run",
        "Closed in silence",
        "Breaks an enforced rule",
        "A critical one",
        "Still open",
        "Shut by a stranger",
        "Unexplained and critical",
    ];
    let mr = reviewed(&world, "src/[id].js", &titles);
    decline(
        &mr,
        "Declined early",
        DEVELOPER,
        "It runs once.\r\n\"Really\".",
    );
    mr.reply(&mr.thread("We were wrong"), AUTHOR, "Look again.");
    let ruling = judge()
        .thread("We were wrong", "withdrawn")
        .reply("We were wrong", "The caller checks it.");
    world.model.script("coordinator", [ruling.answer()]);
    world.ci(&mr).run().exits(1);
    decline(
        &mr,
        "Resolved after the run",
        MAINTAINER,
        "The list is short.",
    );
    mr.reply(
        &mr.thread("Closed in silence"),
        STRANGER,
        "A stranger's words.",
    );
    mr.resolve(&mr.thread("Closed in silence"), DEVELOPER);
    decline(&mr, "Breaks an enforced rule", MAINTAINER, "Not today.");
    decline(&mr, "A critical one", AUTHOR, "Trust me.");
    decline(&mr, "Shut by a stranger", STRANGER, "No.");
    mr.resolve(&mr.thread("Unexplained and critical"), MAINTAINER);
    mr.comment_internally(MAINTAINER, "An internal remark.");

    let learn = world.tribunal(&["learn", &world.project.url]);
    assert_holds(&learn.clone().run().exits(2).stderr, &["--propose"]);
    let early = world.clone_project();
    assert_holds(
        &learn.clone().in_folder(&early).run().exits(0).stdout,
        &["Nothing new"],
    );
    assert!(!early.join(MEMORY).exists());

    mr.merge();
    let clone = world.clone_project();
    let learn = learn
        .in_folder(&clone.join("src"))
        .env("GITLAB_TOKEN", world.gitlab.token_for(DEVELOPER));
    assert_holds(&learn.clone().run().exits(0).stderr, &["--bot-user"]);
    fs::write(
        clone.join(".tribunal/config.toml"),
        format!("[gitlab]\nbot_users = [\"{}\"]\n", BOT.name),
    )
    .unwrap();
    assert_holds(
        &learn
            .clone()
            .args(&["--since", "2999-01-01"])
            .run()
            .exits(0)
            .stdout,
        &["Nothing new"],
    );
    let run = learn.clone().run().exits(0);
    assert!(run.writes().is_empty() && run.calls.is_empty());
    let memory = || fs::read_to_string(clone.join(MEMORY)).unwrap();
    assert_holds(&memory(), &titles[..4]);
    let link = format!("{}#note_{}", mr.url, mr.thread("Declined early").first().id);
    assert_holds(
        &memory(),
        &[
            "It runs once. \"Really\".",
            "The caller checks it.",
            "The list is short.",
            "No reason was given.",
            &link,
        ],
    );
    assert_lacks(&memory(), &titles[4..]);
    assert_lacks(&memory(), &["stranger's words", "internal remark"]);

    let edited = memory().rsplit_once("[[entry]]").unwrap().0.to_owned() + "# Checked in May.\n";
    fs::write(clone.join(MEMORY), &edited).unwrap();
    learn.clone().run().exits(0);
    assert_eq!(memory(), edited);

    fs::remove_file(clone.join("src/[id].js")).unwrap();
    assert_holds(&learn.clone().run().exits(0).stdout, &["Dropped"]);
    assert!(!memory().contains("[[entry]]") && memory().contains("# Checked in May."));

    fs::write(clone.join(MEMORY), "\n[[entry").unwrap();
    assert_holds(&learn.run().exits(2).stderr, &["memory.toml:2"]);
    assert_eq!(memory(), "\n[[entry");
}

#[test]
fn propose_keeps_one_merge_request_up_to_date() {
    let world = crate::world();
    let project = &world.project;
    project.commit(sample::base());
    let propose = world.tribunal(&["learn", &project.url, "--propose"]);
    let proposed = || {
        String::from_utf8(
            project
                .repo
                .read(&project.repo.sha(BRANCH), MEMORY)
                .unwrap(),
        )
        .unwrap()
    };
    assert!(propose.clone().run().exits(0).writes().is_empty());

    let first = reviewed(&world, "src/a.js", &["Slow loop", "Magic number"]);
    decline(&first, "Slow loop", DEVELOPER, "It runs once.");
    first.merge();
    let pushed = reviewed(&world, "src/b.js", &["Mended unseen"]);
    pushed.push([("src/c.js", "mended();\n")]);
    decline(&pushed, "Mended unseen", DEVELOPER, "Done.");
    pushed.merge();

    world
        .gitlab
        .inject(Fault::on("POST .*/merge_requests$").status(400));
    propose.clone().run().exits(3);
    let opened = propose.clone().run().exits(0);
    let proposal = project.merge_request(3);
    assert_holds(&opened.stdout, &["Added: Slow loop", &proposal.url]);
    assert_lacks(&proposed(), &["Mended unseen"]);
    assert!(propose.clone().run().exits(0).writes().is_empty());

    proposal.edit(|mr| mr.state = "closed");
    assert!(propose.clone().run().exits(0).writes().is_empty());
    proposal.edit(|mr| mr.state = "opened");

    proposal.push(Files::from([(
        MEMORY,
        proposed().replace("It runs once.", "Start-up only."),
    )]));
    decline(&first, "Magic number", MAINTAINER, "It is the page size.");
    assert_eq!(propose.clone().run().exits(0).writes().len(), 1);
    assert_holds(&proposed(), &["Start-up only.", "It is the page size."]);

    proposal.merge();
    assert!(propose.run().exits(0).writes().is_empty());
}
