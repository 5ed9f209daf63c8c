use serde_json::json;

use super::files::MAX_ANSWER_BYTES;
use super::*;
use crate::git::tests::{Project, delete, link, put, source};
use crate::sanitize::fence;

async fn shop() -> (Project, RepositoryTools) {
    let project = Project::new();
    let mut before = vec![
        put("shop/orders.py", "total(a)\nrefund(b)\n"),
        put("gone.py", "old\n"),
        put("app/[id]/page.tsx", "page\n"),
    ];
    before.extend((0..250).map(|name| put(&format!("many/{}/{name}", name % 2), "x\n")));
    let after = [
        put("long.py", source("line", 5000)),
        delete("gone.py"),
        link("notes", "../outside"),
    ];
    let (repository, change) = project.change(&before, &after).await;
    (project, RepositoryTools::new(repository, Arc::new(change)))
}

#[tokio::test]
async fn answers_are_numbered_bounded_and_say_how_to_go_on() {
    let (_project, reader) = shop().await;
    let calls = [
        (
            "read_file",
            json!({"path": "./shop/orders.py", "start_line": "2", "end_line": null}),
            fence("2 refund(b)"),
        ),
        (
            "read_file",
            json!({"path": "gone.py", "side": "old"}),
            fence("1 old"),
        ),
        (
            "read_file",
            json!({"path": "long.py"}),
            "start_line 601".into(),
        ),
        ("read_file", json!({"path": "notes"}), "not followed".into()),
        (
            "search",
            json!({"pattern": r"\bref\w+"}),
            fence("shop/orders.py\n  1 total(a)\n> 2 refund(b)"),
        ),
        (
            "search",
            json!({"pattern": "total(", "path": "**/*.py"}),
            fence("shop/orders.py\n> 1 total(a)\n  2 refund(b)"),
        ),
        (
            "search",
            json!({"pattern": "page", "path": "app/[id]"}),
            "1 page".into(),
        ),
        (
            "search",
            json!({"pattern": "--total", "path": "shop/"}),
            "No match".into(),
        ),
        (
            "search",
            json!({"pattern": "line"}),
            "first 60 matches".into(),
        ),
        (
            "list_files",
            json!({"glob": "*.py"}),
            fence("long.py\nshop/orders.py"),
        ),
        (
            "list_files",
            json!({"glob": "app/[id]"}),
            fence("app/[id]/page.tsx"),
        ),
        (
            "list_files",
            json!({"glob": "many"}),
            fence("many/0/ (125 files)\nmany/1/ (125 files)"),
        ),
        ("list_files", json!({}), "many/ (250 files)".into()),
        (
            "read_diff",
            json!({"path": "long.py"}),
            "part 1 of 3".into(),
        ),
        (
            "read_diff",
            json!({"path": "long.py", "part": 3}),
            "5000 + line 5000;".into(),
        ),
    ];
    for (tool, arguments, expected) in calls {
        let answer = reader.call(tool, &arguments).await.unwrap().unwrap();
        assert!(answer.contains(&expected), "{tool} {arguments}: {answer}");
        assert!(answer.len() < MAX_ANSWER_BYTES + 500);
    }
    assert_eq!(reader.call("submit_findings", &json!({})).await, None);
}

#[tokio::test]
async fn errors_say_how_to_mend_the_call() {
    let (_project, reader) = shop().await;
    let calls = [
        (
            "read_file",
            json!({"path": "src/order.py"}),
            "shop/orders.py",
        ),
        (
            "read_file",
            json!({"path": "../origin.git/config"}),
            "no such path",
        ),
        ("read_file", json!({"path": "gone.py"}), "side \"old\""),
        ("read_file", json!({"path": "shop"}), "list_files"),
        (
            "read_file",
            json!({"path": "long.py", "start_line": 1e30}),
            "5000 lines",
        ),
        ("read_file", json!({"path": 3}), "must be a string"),
        ("search", json!({}), "`pattern`"),
        (
            "search",
            json!({"pattern": "a", "path": "nowhere"}),
            "no such path",
        ),
        ("list_files", json!({"glob": "[a"}), "not valid"),
        ("search", json!({"pattern": "a", "path": "[a"}), "not valid"),
        (
            "search",
            json!({"pattern": "a", "path": "*.go"}),
            "No file matches",
        ),
        ("read_diff", json!({"path": "Long.py"}), "long.py"),
    ];
    for (tool, arguments, expected) in calls {
        let error = reader.call(tool, &arguments).await.unwrap().unwrap_err();
        assert!(error.contains(expected), "{tool} {arguments}: {error}");
    }
}

async fn search(files: &[(&str, String)], arguments: Value) -> String {
    let project = Project::new();
    let files: Vec<_> = files.iter().map(|(path, text)| put(path, text)).collect();
    let (repository, change) = project.change(&files, &[put("new", "\n")]).await;
    let reader = RepositoryTools::new(repository, Arc::new(change));
    reader.call("search", &arguments).await.unwrap().unwrap()
}

#[tokio::test]
async fn search_takes_the_globs_of_list_files() {
    let paths = [
        "lib/a.py",
        "shop/a.py",
        "shop/deep/b.ts",
        "shop/deep/c.go",
        "web/[id].ts",
    ];
    let files = paths.map(|path| (path, "total()\n".to_owned()));
    for (glob, expected) in [
        ("{shop,web}/**/*.{py,ts}", &[1, 2, 4][..]),
        ("a.py", &[0, 1]),
        ("shop/*.py", &[1]),
        ("deep/", &[2, 3]),
        ("web/[id].ts", &[4]),
    ] {
        let answer = search(&files, json!({"pattern": "total", "path": glob})).await;
        let found: Vec<usize> = (0..paths.len())
            .filter(|&at| answer.contains(paths[at]))
            .collect();
        assert_eq!(found, expected, "{glob}");
    }
}

#[tokio::test]
async fn search_puts_source_first_and_shows_the_lines_around_a_few_matches() {
    let calls = "total(a);\n".repeat(70);
    let cart = format!("{}  guard();\n  total(cart);\n", source("far", 20));
    let files = [
        (".gitattributes", "api/* linguist-generated\n".to_owned()),
        ("a.min.js", calls.clone()),
        ("api/client.js", calls.clone()),
        (
            "b.go",
            format!("// Code generated by a tool. DO NOT EDIT.\n{calls}"),
        ),
        ("c.js", "total(a);".repeat(200)),
        ("dist/app.js", calls),
        ("shop/cart.js", cart),
    ];
    let answer = search(&files, json!({"pattern": "total"})).await;
    assert_eq!(answer.lines().nth(1), Some("shop/cart.js"), "{answer}");
    assert!(answer.contains("  21   guard();\n> 22   total(cart);") && !answer.contains("far 1;"));
    assert!(
        answer.contains("a.min.js") && answer.lines().count() < 25,
        "{answer}"
    );
}
