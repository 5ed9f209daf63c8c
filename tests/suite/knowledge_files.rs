//! Files as people save them, and inputs that are large.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::knowledge::{assert_holds, assert_lacks, plan};
use crate::rig::sample;

fn standard(name: &str, path: &str) -> String {
    let statement = json!({"slug": "rule", "level": "must", "text": "So.", "paths": [path]});
    json!({"rfc": name, "stage": "enforced", "statements": [statement]}).to_string()
}

#[test]
fn a_file_that_is_not_read_as_it_was_meant_is_named() {
    let world = crate::world();
    let latin_1 = |text: &str| Vec::from_iter(text.chars().map(|letter| letter as u8));
    world.project.commit(
        sample::base()
            .write(
                ".tribunal/config.toml",
                latin_1("[review]\nignore = [\"!src\"] # Büro\n"),
            )
            .write(
                ".tribunal/standards/office.json",
                latin_1(&standard("a", "büro/**")),
            )
            .write(
                ".tribunal/standards/outside.json",
                standard("b", "../src/**"),
            )
            .write(".tribunal/standards/empty.json", "")
            .write(".tribunal/Standards/time.json", standard("c", "**"))
            .write(".tribunal/reviewers/team/sql.md", "Check the SQL.")
            .write(".tribunal/reviewers/._sql.md", b"\0\x05\x16\x07")
            .write("AGENTS.md", latin_1("Tests\nGröße\n")),
    );
    let mr = world.project.open([
        (".tribunal/config.yml", latin_1("review: {}\n")),
        ("src/size.js", latin_1("run();\nsay('Größe');\n")),
    ]);
    let shown = plan(&world, &mr);
    assert_holds(
        &shown,
        &[
            ".tribunal/config.toml:2: this line is not UTF-8",
            "office.json:1: this line is not UTF-8",
            "AGENTS.md:2: this line is not UTF-8",
            "src/size.js:2: this line is not UTF-8",
            "`!src` of review.ignore matches no file",
            "`../src/**` of the rule `b/rule`",
            "empty.json is empty",
            ".tribunal/Standards/time.json is not read",
            ".tribunal/reviewers/team/sql.md is not read",
            ".tribunal/config.yml is not read",
        ],
    );
    assert_lacks(&shown, &["._sql.md"]);
}

#[test]
fn rules_count_only_for_the_reviewer_who_is_sent_them() {
    let world = crate::world();
    let seats = || -> Vec<Value> {
        let mr = world.project.open([("src/a.js", sample::filler("a", 400))]);
        let job = world.pipeline(&mr, &mr.head(), 20);
        let run = job.arg("plan").arg("--format").arg("json").run().exits(0);
        let planned: Value = serde_json::from_str(&run.stdout).unwrap();
        planned["panel"].as_array().unwrap().clone()
    };
    let seat = |seats: &[Value], name: &str| {
        let seat = seats.iter().find(|seat| seat["name"] == name).unwrap();
        ["shards", "input_tokens"].map(|figure| seat[figure].as_u64().unwrap())
    };
    world.project.commit(sample::base());
    let without = seat(&seats(), "security");
    let statement = |n| json!({"slug": n, "level": "must", "text": "Long. ".repeat(100)});
    let statements = Vec::from_iter((0..1000).map(statement));
    let rfc = json!({"rfc": "a", "stage": "enforced", "statements": statements});
    world
        .project
        .commit([(".tribunal/standards/a.json", rfc.to_string())]);
    let with = seats();
    assert_eq!(seat(&with, "security"), without);
    assert!(seat(&with, "standards")[1] > without[1] + 150_000);
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_fails_the_command_unless_its_reader_has_left() {
    for arguments in [&["config", "schema"][..], &["man"], &["--help"]] {
        let run = |stdout: Stdio| {
            let mut command = Command::new(crate::BINARY);
            let output = command
                .env_clear()
                .args(arguments)
                .stdout(stdout)
                .output()
                .unwrap();
            (
                output.status.code(),
                String::from_utf8(output.stderr).unwrap(),
            )
        };
        let full = std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap();
        let (code, said) = run(full.into());
        assert!(
            code == Some(3) && said.contains("cannot be written"),
            "{said}"
        );
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(run(writer.into()), (Some(0), String::new()));
    }
}
