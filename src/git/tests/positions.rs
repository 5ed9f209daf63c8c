//! Random edits, checked against the diff that git unfolds.

use super::*;
use crate::domain::diff::{address, numbered, numbered_len, split, unified, widen};
use crate::domain::{LineKind, LinePair, Side};

const FILES: usize = 120;

fn random_line(random: &mut fastrand::Rng) -> String {
    match random.u8(..12) {
        0 => format!("def f{}():\n", random.u16(..)),
        1 => "\n".to_owned(),
        2 => "    return\r\n".to_owned(),
        _ => format!("    x = {}\n", random.u16(..)),
    }
}

fn random_versions(random: &mut fastrand::Rng) -> (String, String) {
    let old: Vec<_> = (0..random.usize(..80))
        .map(|_| random_line(random))
        .collect();
    let mut new = old.clone();
    for _ in 0..random.usize(1..6) {
        let start = random.usize(..=new.len());
        let end = new.len().min(start + random.usize(..4));
        new.splice(
            start..end,
            (0..random.usize(..4)).map(|_| random_line(random)),
        );
    }
    (old.concat(), new.concat())
}

fn unfolded(patch: &str) -> Vec<LinePair> {
    let (mut old, mut new) = (0, 0);
    let body = patch
        .lines()
        .skip_while(|line| !line.starts_with("@@"))
        .skip(1);
    body.map(|line| {
        let (in_old, in_new) = (!line.starts_with('+'), !line.starts_with('-'));
        (old, new) = (old + u32::from(in_old), new + u32::from(in_new));
        LinePair {
            old: in_old.then_some(old),
            new: in_new.then_some(new),
        }
    })
    .collect()
}

#[tokio::test]
async fn addresses_patches_and_widened_hunks_agree_with_git() {
    let mut random = fastrand::Rng::with_seed(7);
    let versions: Vec<_> = (0..FILES).map(|_| random_versions(&mut random)).collect();
    let named = versions
        .iter()
        .enumerate()
        .map(|(name, versions)| (name.to_string(), versions));
    let (before, after): (Vec<_>, Vec<_>) = named
        .map(|(name, (old, new))| (put(&name, old), put(&name, new)))
        .unzip();
    let project = Project::new();
    let (_, change) = project.change(&before, &after).await;
    assert!(change.files.len() > FILES / 2);
    for file in &change.files {
        let (old, new) = &versions[file.path.parse::<usize>().unwrap()];
        let pairs = unfolded(&project.git(&format!(
            "diff -U999 --output-indicator-context== main~ main -- {}",
            file.path
        )));
        for (pair, side) in pairs
            .iter()
            .flat_map(|pair| [(pair, Side::New), (pair, Side::Old)])
        {
            if let Some(line) = pair.on(side) {
                assert_eq!(address(file, side, line), Some(*pair), "{}", numbered(file));
            }
        }
        let wide = widen(file, new, random.usize(..600));
        assert!(
            wide.lines().all(|line| pairs.contains(&line.at)),
            "{}",
            numbered(&wide)
        );
        for patch in [unified(file), unified(&wide)] {
            assert_eq!(
                &diffy::apply(old, &diffy::Patch::from_str(&patch).unwrap()).unwrap(),
                new
            );
        }
        let limit = random.usize(90..400);
        let parts = split(file, limit);
        assert!(parts.iter().flat_map(|part| part.lines()).eq(file.lines()));
        for part in &parts {
            assert_eq!(numbered_len(part), numbered(part).len());
            assert!(numbered_len(part) <= limit);
        }
    }
}

#[tokio::test]
async fn after_a_rebase_only_the_authors_new_edits_are_left() {
    let mut random = fastrand::Rng::with_seed(11);
    let [mut base, mut head, mut new_base, mut new_head] = [const { Vec::new() }; 4];
    let mut expected = Vec::new();
    for file in 0..FILES {
        let mut texts = [const { String::new() }; 4];
        for line in 0..40 {
            // Which of the four versions have an edit here: the earlier push, upstream, or the new push.
            let edited = match random.u8(..12) {
                0 => [false, true, false, true],
                1 => [false, false, true, true],
                2 => [false, false, false, true],
                _ => [false; 4],
            };
            let (plain, other) = (
                format!("{file} plain {line}\n"),
                format!("{file} other {line}\n"),
            );
            let (removes, adds) = [(true, true), (true, false), (false, true)][random.usize(..3)];
            for (text, edited) in texts.iter_mut().zip(edited) {
                text.push_str(if edited && removes { "" } else { &plain });
                text.push_str(if edited && adds { &other } else { "" });
                text.push_str(&format!("{file} fixed {line}\n"));
            }
            if edited == [false, false, false, true] {
                expected.extend(
                    removes
                        .then_some(plain)
                        .into_iter()
                        .chain(adds.then_some(other)),
                );
            }
        }
        for (edits, text) in [&mut base, &mut head, &mut new_base, &mut new_head]
            .into_iter()
            .zip(texts)
        {
            edits.push(put(&format!("{file:03}"), text));
        }
    }
    let project = Project::new();
    let [base, head, new_base, new_head] =
        [base, head, new_base, new_head].map(|edits| project.commit(None, &edits));
    let repository = project.fetched(&[&base, &head, &new_base, &new_head]).await;
    let now = repository.change(&new_base, &new_head).await.unwrap();
    let mut changed = Vec::new();
    for file in repository
        .changes_since((&base, &head), &now)
        .await
        .unwrap()
    {
        let whole = now.file(&file.path).unwrap();
        for line in file.lines().filter(|line| line.kind != LineKind::Unchanged) {
            assert!(whole.lines().any(|same| same == line), "{line:?}");
            changed.push(format!("{}\n", line.text));
        }
    }
    assert_eq!(changed, expected);
}
