//! A finding is neither lost nor kept alive by what else happens on its lines.

use serde_json::json;

use crate::conversation::{assert_settled, rule};
use crate::rig::gitlab::*;
use crate::rig::model::*;
use crate::rig::repo::Files;
use crate::rig::sample::{self, PATH, Size, skipped_page, traversal};
use crate::rig::world::World;

fn raise(world: &World, findings: impl IntoIterator<Item = Finding>) {
    world.model.reset();
    world.model.script("general", [submit(findings)]);
}

#[test]
fn a_critical_outlives_the_dismissal_of_a_warning_on_unchanged_code() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let mild = Finding {
        severity: "warning",
        ..traversal()
    };
    raise(&world, [mild]);
    world.ci(&mr).run().exits(0);
    mr.resolve(&mr.threads()[0], AUTHOR);
    raise(&world, [traversal()]);
    world.ci(&mr).arg("--full").run().exits(1);
    assert!(mr.blocked() && !mr.approved() && mr.threads().len() == 1);
    assert_settled(&world, &mr, 1);
}

#[test]
fn a_fix_in_a_filtered_file_lifts_the_block() {
    let world = crate::world();
    world
        .project
        .commit([("deps.txt", "a 1\n"), ("package-lock.json", "1\n")]);
    let mr = world.project.open([("deps.txt", "a 2\n")]);
    let stale_lock = Finding {
        severity: "critical",
        ..finding("deps.txt", 1, "a 2", "The lock file is out of date")
    };
    raise(&world, [stale_lock]);
    world.ci(&mr).run().exits(1);
    mr.push([("package-lock.json", "2\n")]);
    rule(&world, judge().thread("out of date", "fixed"));
    assert_eq!(world.ci(&mr).run().exits(0).agents(), ["coordinator"]);
    assert!(mr.approved() && !mr.blocked());
}

#[test]
fn a_finding_does_not_jump_to_a_look_alike_in_another_file() {
    let world = crate::world();
    world.project.commit(sample::base());
    let query = |sql: &str| format!("sql = {sql}\nrows = run(sql)\ncheck(rows)\nreturn rows\n");
    let mr = world
        .project
        .open([("a.py", query("key")), ("b.py", query("ALL"))]);
    raise(
        &world,
        [finding("a.py", 2, "rows = run(sql)", "The key is run")],
    );
    world.ci(&mr).run().exits(0);
    mr.push([("a.py", query("key").replace("run(sql)", "find(sql)"))]);
    world.model.reset();
    let run = world.ci(&mr).run().exits(0);
    assert_eq!(run.report()["findings"][0]["path"], "a.py");
    assert!(run.seen_by("coordinator").contains("no longer there"));
}

#[test]
fn a_new_fault_that_starts_on_a_dismissed_line_gets_its_own_thread() {
    let world = crate::world();
    world.project.commit(sample::base());
    let opens = "out = open(path, 'w')";
    let mr = world
        .project
        .open([("a.py", format!("{opens}\nreturn out\n"))]);
    raise(&world, [finding("a.py", 1, opens, "The encoding varies")]);
    world.ci(&mr).run().exits(0);
    mr.resolve(&mr.threads()[0], AUTHOR);
    let both = format!("{opens}\nold = open(path).read()");
    mr.push([("a.py", format!("{both}\nreturn out\n"))]);
    raise(
        &world,
        [finding("a.py", 1, &both, "It is emptied before it is read")],
    );
    world.ci(&mr).run().exits(0);
    assert!(mr.thread("emptied").resolved_by().is_none());
    assert!(mr.thread("encoding").resolved_by().is_some());
}

#[test]
fn a_warning_counts_again_when_the_guard_that_fixed_it_goes() {
    let world = crate::world();
    world.project.commit(sample::base());
    let bare = "def mean(xs):\n  s = sum(xs)\n  n = len(xs)\n  log(n)\n  return s / n\n";
    let mr = world.project.open([("a.py", bare)]);
    let by_zero = finding("a.py", 5, "return s / n", "Division by zero");
    raise(&world, [by_zero.clone()]);
    world.ci(&mr).run().exits(0);
    mr.push([("a.py", bare.replace(":\n", ":\n  if not xs: return 0\n"))]);
    rule(&world, judge().thread("by zero", "fixed"));
    world.ci(&mr).run().exits(0);
    assert!(mr.thread("by zero").resolved_by().is_some());

    mr.push([("a.py", bare)]);
    raise(&world, [by_zero]);
    world.ci(&mr).run().exits(0);
    assert!(mr.thread("by zero").resolved_by().is_none());
}

#[test]
fn a_specialist_called_in_on_a_reply_raises_only_what_is_critical() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    raise(
        &world,
        [finding(
            PATH,
            10,
            "return readFile(file);",
            "The whole file is read",
        )],
    );
    world.ci(&mr).run().exits(0);
    mr.reply(&mr.thread("whole file"), AUTHOR, "Is that so?");
    world.model.reset();
    let call_in = use_tool(
        "spawn_reviewers",
        json!({"reviewers": [{"name": "security"}]}),
    );
    world
        .model
        .script("coordinator", [call_in, judge().answer()]);
    world
        .model
        .script("security", [submit([traversal(), skipped_page()])]);
    world.ci(&mr).run().exits(1);
    assert!(!mr.page().contains(&skipped_page().title));
}

#[test]
fn a_suggestion_never_replaces_bytes_that_are_not_utf_8() {
    let world = crate::world();
    world.project.commit(sample::base());
    let latin_1: &[u8] = b"name = 'caf\xe9' + y\n";
    let mr = world.project.open([("a.py", latin_1)]);
    let lossy = Finding {
        suggestion: Some("name = 'caf\u{fffd}' + str(y)".to_owned()),
        ..finding(
            "a.py",
            1,
            "name = 'caf\u{fffd}' + y",
            "A number is joined to text",
        )
    };
    raise(&world, [lossy]);
    world.ci(&mr).run().exits(0);
    assert!(mr.threads().len() == 1 && !mr.page().contains("```suggestion"));
}

#[test]
fn a_longer_quote_of_unchanged_lines_joins_its_thread() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    raise(&world, [traversal()]);
    world.ci(&mr).run().exits(1);
    mr.resolve(&mr.threads()[0], MAINTAINER);
    mr.push([("src/other.js", "export const other = 1;\n")]);
    let longer = Finding {
        quote: traversal().quote + "\n  return readFile(file);",
        ..traversal()
    };
    raise(&world, [longer]);
    world.ci(&mr).run().exits(0);
    assert_eq!(mr.threads().len(), 1);
}

#[test]
fn a_copy_that_is_left_alone_is_followed_when_its_neighbour_is_fixed() {
    let world = crate::world();
    world.project.commit(sample::base());
    let twice = "cmd = a\nrun(cmd)\ncmd = b\nrun(cmd)\ndone()\n";
    let mr = world.project.open([("a.py", twice)]);
    raise(
        &world,
        [(2, "First"), (4, "Second")].map(|(line, title)| finding("a.py", line, "run(cmd)", title)),
    );
    world.ci(&mr).run().exits(0);
    mr.push([(
        "a.py",
        twice.replacen("run(cmd)", "check(cmd)\nsafely(cmd)", 1),
    )]);
    rule(&world, judge().thread("First", "fixed"));
    let run = world.ci(&mr).run().exits(0);
    assert_eq!(
        run.seen_by("coordinator")
            .matches("no longer there")
            .count(),
        1
    );
    assert_eq!(run.report()["findings"][0]["line"], 5);
    assert_settled(&world, &mr, 0);
}

#[test]
fn an_unchanged_line_quoted_from_the_old_side_is_not_fixed_by_saying_so() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let on_context = Finding {
        side: "old",
        severity: "critical",
        ..finding(PATH, 10, "return readFile(file);", "Any file is read")
    };
    raise(&world, [on_context]);
    world.ci(&mr).run().exits(1);
    mr.reply(&mr.thread("Any file"), AUTHOR, "Fixed.");
    rule(&world, judge().thread("Any file", "fixed"));
    world.ci(&mr).run().exits(1);
}

#[test]
fn a_called_in_candidate_that_lacks_a_ruling_is_shown_again() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    raise(&world, [skipped_page()]);
    world.model.script("security", [submit([traversal()])]);
    let call_in = use_tool(
        "spawn_reviewers",
        json!({"reviewers": [{"name": "security"}]}),
    );
    let forgetful = use_tool(
        "submit_review",
        json!({"summary": "", "candidates": [{"id": "c1", "ruling": "keep"}]}),
    );
    world
        .model
        .script("coordinator", [call_in, forgetful, judge().answer()]);
    let run = world.ci(&mr).run().exits(1);
    let results = run.calls_by("coordinator")[2].tool_results();
    assert!(results[1].contains(&traversal().title) && !results[1].contains(&skipped_page().title));
}

#[test]
fn a_finding_follows_a_new_file_through_a_rename_and_an_edit_beside_it() {
    let world = crate::world();
    world.project.commit(sample::base());
    let code = "a()\nb()\nc()\nd()\nrun(cmd)\ne()\nf()\ng()\n";
    let mr = world.project.open([("a.py", code)]);
    raise(&world, [finding("a.py", 5, "run(cmd)", "A command is run")]);
    world.ci(&mr).run().exits(0);
    let edited = code.replace("c()", "new()\nc2()");
    mr.push(Files::default().delete("a.py").write("b.py", edited));
    world.model.reset();
    let finding = &world.ci(&mr).run().exits(0).report()["findings"][0];
    assert_eq!(
        (&finding["path"], &finding["line"]),
        (&json!("b.py"), &json!(6))
    );
}
