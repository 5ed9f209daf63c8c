use super::*;
use crate::domain::{DiffContent, Generated};
use crate::git::{FileContent, MAX_FILE_BYTES};

#[tokio::test]
async fn every_kind_of_file_and_name_is_read() {
    let project = Project::new();
    let before = [
        put("dos", "a\r\nb\r\n"),
        put("gone", "-- x\n"),
        put("old name", source("moved", 9)),
        put("script", "run\n"),
        put("turns", "plain\n"),
    ];
    let after = [
        put(".gitattributes", "* -diff\n"),
        put(r#""caf\351""#, b"caf\xe9"),
        put("dos", "a\r\nc\r\n"),
        put("empty", ""),
        delete("gone"),
        delete("old name"),
        put("größe/new name", source("moved", 9)),
        format!("M 160000 {} lib\n", "1".repeat(40)).into_bytes(),
        put("logo.png", b"\x89PNG\0"),
        with_mode("100755", "script", "run\n"),
        link("turns", "dos"),
        put(r#""two\nlines""#, "diff --git a/x b/x\n@@ -1 +1 @@\n"),
    ];
    let (repository, change) = project.change(&before, &after).await;
    let expected = [
        "=== added .gitattributes\n@@\n1 + * -diff\n",
        "=== added caf\\xe9\n@@\n1 + caf\u{fffd}\n",
        "=== modified dos\n@@\n1   a\r\n2 - b\r\n2 + c\r\n",
        "=== added empty\n",
        "=== deleted gone\n@@\n1 - -- x\n",
        "=== renamed old name -> größe/new name\n",
        "=== added lib (submodule)\n@@\n1 + Subproject commit 1111111111111111111111111111111111111111\n",
        "=== added logo.png (binary)\n",
        "=== modified script (plain file -> executable)\n",
        "=== modified turns (plain file -> symlink)\n@@\n1 - plain\n@@\n1 + dos\n",
        "=== added \"two\\nlines\"\n@@\n1 + diff --git a/x b/x\n2 + @@ -1 +1 @@\n",
    ];
    assert_eq!(shown(&change.files), expected.concat());
    for file in change.files.iter().filter(|file| file.new.is_some()) {
        assert!(
            repository
                .read(&change.head, &file.path)
                .await
                .unwrap()
                .is_some(),
            "{}",
            file.path
        );
    }
    for path in ["../dos", "dos/x", ":dos", "dos\nHEAD", "d*", "\0"] {
        assert_eq!(
            repository.read(&change.head, path).await.unwrap(),
            None,
            "{path:?}"
        );
    }
    assert_eq!(
        repository.list(&change.head, "größe/").await.unwrap(),
        ["größe/new name"]
    );
}

#[tokio::test]
async fn a_nul_byte_does_not_hide_source() {
    let project = Project::new();
    let after = [
        put("Dockerfile.prod", "FROM scratch\nUSER root #\0\n"),
        put("new.py", "#\0\nevil()\n"),
        put("tool", "#!/bin/sh\n#\0\n"),
        put("was-text", "safe\n\0evil\n"),
        put("wide.cs", b"\xff\xfea\0\n\0b\0"),
        put("wide.resx", b"\xfe\xff\0a\0\n\0b"),
    ];
    let (repository, change) = project.change(&[put("was-text", "safe\n")], &after).await;
    assert_eq!(change.files.len(), 6);
    for file in &change.files {
        let in_diff: Vec<_> = file.lines().map(|line| line.text.as_str()).collect();
        let text = repository
            .text(&change.head, &file.path)
            .await
            .unwrap()
            .unwrap();
        assert_eq!(
            (in_diff.len(), in_diff),
            (2, text.lines().collect()),
            "{}",
            file.path
        );
    }
    let mut paths = Vec::new();
    let search = repository.search(&change.head, r"evil\(", "", |found| {
        paths.push(found.path);
        std::ops::ControlFlow::Break(())
    });
    search.await.unwrap();
    assert_eq!(paths, ["new.py"]);
}

#[tokio::test]
async fn a_huge_file_is_too_large_unless_it_is_binary() {
    let project = Project::new();
    let size = MAX_FILE_BYTES as usize + 1;
    let after = [
        put("data", "x".repeat(size)),
        put("film.mp4", "\0".repeat(size)),
        put("nul.py", "\0".repeat(size)),
    ];
    let (repository, change) = project.change(&[], &after).await;
    let contents: Vec<_> = change
        .files
        .iter()
        .map(|file| file.content.clone())
        .collect();
    assert_eq!(
        contents,
        [
            DiffContent::TooLarge,
            DiffContent::Binary,
            DiffContent::TooLarge
        ]
    );
    assert_eq!(
        repository.read(&change.head, "data").await.unwrap(),
        Some(FileContent::TooLarge(size as u64))
    );
    let error = repository
        .settings_file(&change.head, "data")
        .await
        .unwrap_err();
    assert!(error.to_string().contains("limit"), "{error}");
}

#[tokio::test]
async fn too_many_files_are_refused_unless_they_are_vendored() {
    let project = Project::new();
    let many = |top: &str| {
        let leaf = (0..150).map(|file| put(&format!("{top}/0/{file}"), "x\n"));
        let copies = (1..150).map(|copy| format!("C {top}/0 {top}/{copy}\n").into_bytes());
        leaf.chain(copies).collect::<Vec<_>>()
    };
    let base = project.commit(None, &[]);
    let own = project.commit(Some(&base), &many("src"));
    let vendored = project.commit(Some(&base), &many("vendor"));
    let repository = project.fetched(&[&base, &own, &vendored]).await;
    let error = repository.change(&base, &own).await.unwrap_err();
    assert!(error.to_string().contains("limit is 20000"), "{error}");
    assert_eq!(
        repository
            .change(&base, &vendored)
            .await
            .unwrap()
            .files
            .len(),
        22_500
    );
}

#[tokio::test]
async fn settings_follow_symlinks_only_inside_the_tree() {
    let project = Project::new();
    let files = [
        put("docs/AGENTS.md", "\u{feff}Be brief.\r\n"),
        link("manual", "docs"),
        link("web/CLAUDE.md", "../manual/AGENTS.md"),
        link("absolute", "/docs/AGENTS.md"),
        link("above", "../docs/AGENTS.md"),
        link("circle", "circle"),
    ];
    let (repository, change) = project.change(&[], &files).await;
    let read = async |path| repository.settings_file(&change.head, path).await.unwrap();
    assert_eq!(read("web/CLAUDE.md").await.as_deref(), Some("Be brief.\n"));
    for path in ["absolute", "above", "circle", "docs", "none"] {
        assert_eq!(read(path).await, None, "{path}");
    }
}

#[tokio::test]
async fn only_the_target_can_declare_a_file_generated() {
    let project = Project::new();
    let before = [
        put(
            ".gitattributes",
            "\u{feff}gen/** linguist-generated\r\next/** linguist-vendored\r\nkept.go -linguist-generated\r\n",
        ),
        put("gen/own/.gitattributes", "* linguist-generated=false\n"),
        put(
            "api.go",
            "// Licence.\n\n// Code generated by protoc. DO NOT EDIT.\n",
        ),
        put("kept.go", "// @generated\n"),
        put(
            "generator.py",
            "import os\nHEADER = '''\n# @generated\n'''\n",
        ),
        put("plain.js", "let a\n"),
        put("moves.py", source("moves", 9)),
    ];
    let edited = [
        "api.go",
        "kept.go",
        "generator.py",
        "plain.js",
        "new.js",
        "gen/a",
        "gen/own/b",
        "ext/c",
    ];
    let mut after = edited
        .map(|path| put(path, "// @generated\nmore\n"))
        .to_vec();
    after.extend([
        put(".gitattributes", "* linguist-generated\n"),
        b"R moves.py gen/moves.py\n".to_vec(),
    ]);
    let (repository, change) = project.change(&before, &after).await;
    let expected = [
        ("api.go", Generated::Marker),
        ("gen/a", Generated::Attribute),
        ("ext/c", Generated::VendoredAttribute),
    ];
    let found = repository.generated(&change.base, &change).await.unwrap();
    assert_eq!(
        found,
        expected.map(|(path, kind)| (path.to_owned(), kind)).into()
    );
}

#[test]
fn utf_16_keeps_its_letters_and_a_false_mark_hides_no_script() {
    let text = "SELECT N'Größe Привет ══════════ विश्वविद्यालय 上海 ひらがなだけのながいぶんしょうです';\r\n";
    let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            crate::git::decode(&Vec::from_iter(units().flat_map(bytes))),
            text
        );
    }
    let script = crate::git::decode(b"\xff\xfe#\0\n\0<?php system($_GET['run']);\n");
    assert_eq!(script, "#\n<?php system($_GET['run']);\n");
}
