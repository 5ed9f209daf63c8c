//! Who reads what, over a change that grows push by push.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::sha;
use crate::decide::triage::{FilesRead, TriageInput, earlier_revisions};
use crate::domain::diff;
use crate::domain::{
    ChangedFile, Coverage, Depth, Globs, ModelClass, Reviewer, Revision, Rule, RuleLevel, Tier,
    digest,
};

/// By path, the numbers of the lines that the change adds.
type Lines = BTreeMap<String, BTreeSet<usize>>;

struct Project {
    pushes: Vec<Lines>,
    next_line: usize,
    target: &'static str,
    ignored: Vec<&'static str>,
    reviewers: Vec<Reviewer>,
    rules: Vec<Rule>,
    depth: Depth,
    coverage: Coverage,
    /// By reviewer, the lines that it has read.
    read: BTreeMap<String, BTreeSet<usize>>,
}

fn rule(text: &str, path: &str) -> Rule {
    Rule {
        id: "style/one".to_owned(),
        level: RuleLevel::Must,
        enforced: true,
        text: text.to_owned(),
        paths: vec![path.to_owned()],
        scope: Globs::new(&[path]).unwrap(),
        url: None,
    }
}

/// Each path that differs, with what was added to it and taken from it.
fn difference(then: &Lines, now: &Lines) -> Vec<Arc<ChangedFile>> {
    let paths: BTreeSet<&String> = then.keys().chain(now.keys()).collect();
    let none = BTreeSet::new();
    let file = |path: &String| {
        let [old, new] = [then, now].map(|lines| lines.get(path).unwrap_or(&none));
        let removed = old.difference(new).map(|line| format!("\n-{line}"));
        let added = new.difference(old).map(|line| format!("\n+{line}"));
        let patch: String = removed.chain(added).collect();
        (old != new).then(|| ChangedFile {
            since_review: then.contains_key(path),
            ..diff::tests::file(path, &format!("@@ -1 +1 @@{patch}"))
        })
    };
    paths.into_iter().filter_map(file).map(Arc::new).collect()
}

impl Project {
    fn new() -> Self {
        let reviewer = |(name, tiers): (&str, &[Tier])| Reviewer {
            name: name.to_owned(),
            description: String::new(),
            class: ModelClass::Standard,
            tiers: tiers.to_vec(),
            paths: Vec::new(),
            timeout_factor: 1.0,
            prompt: "Review.".to_owned(),
        };
        let panel: [(&str, &[Tier]); 4] = [
            ("general", &[Tier::Trivial]),
            ("performance", &[Tier::Full]),
            ("security", &[Tier::Lite, Tier::Full]),
            ("standards", &[Tier::Lite, Tier::Full]),
        ];
        Self {
            pushes: vec![Lines::new()],
            next_line: 0,
            target: "main",
            ignored: Vec::new(),
            reviewers: panel.map(reviewer).into(),
            rules: Vec::new(),
            depth: Depth::Standard,
            coverage: Coverage::default(),
            read: BTreeMap::new(),
        }
    }

    /// A full change of two files that has had its review.
    fn reviewed() -> Self {
        let mut project = Self::new();
        project.add("a.js", 100).add("z.py", 100);
        project.review();
        project
    }

    fn now(&self) -> &Lines {
        self.pushes.last().unwrap()
    }

    fn add(&mut self, path: &str, count: usize) -> &mut Self {
        let added: Range<usize> = self.next_line..self.next_line + count;
        self.next_line = added.end;
        let mut lines = self.now().clone();
        lines.entry(path.to_owned()).or_default().extend(added);
        self.pushes.push(lines);
        self
    }

    fn revision(&self, push: usize) -> Revision {
        Revision {
            base: sha(0),
            head: sha(push),
            patch: digest([format!("{:?}", self.pushes[push])]),
        }
    }

    fn review(&mut self) -> Vec<String> {
        self.review_failing(|_, _| false)
    }

    /// Each assignment, as `reviewer path:lines …`. `fails` is asked about each reviewer and path.
    fn review_failing(&mut self, mut fails: impl FnMut(&str, &str) -> bool) -> Vec<String> {
        let filtered = |files: &[Arc<ChangedFile>]| -> Vec<_> {
            let is_read = |file: &&Arc<ChangedFile>| !self.ignored.contains(&file.path.as_str());
            files.iter().filter(is_read).cloned().collect()
        };
        let since = |earlier: &Revision| {
            let push = (0..self.pushes.len()).find(|push| sha(*push) == earlier.head);
            let all = difference(&self.pushes[push.unwrap()], self.now());
            (earlier.patch.clone(), (all.clone(), filtered(&all)))
        };
        let all = difference(&Lines::new(), self.now());
        let earlier = earlier_revisions(&self.coverage);
        let workload = TriageInput {
            revision: &self.revision(self.pushes.len() - 1),
            target_branch: self.target,
            all: &all,
            reviewable: &filtered(&all),
            set_aside: &self.ignored.iter().map(|path| (*path).to_owned()).collect(),
            since: &earlier.into_iter().map(since).collect(),
            reviewers: &self.reviewers,
            rules: &self.rules,
            depth: self.depth,
            sensitive: &Globs::new::<&str>(&[]).unwrap(),
        };
        let plan = workload.plan(&self.coverage);
        let (mut readings, mut shown) = (BTreeMap::<String, FilesRead>::new(), Vec::new());
        for assignment in &plan.assignments {
            let name = &assignment.reviewer.name;
            let (reading, mut row) = (readings.entry(name.clone()).or_default(), name.clone());
            for file in &assignment.files {
                row += &format!(" {}:{}", file.path, file.changed_lines());
                if fails(name, &file.path) {
                    reading.unread.insert(file.path.clone());
                } else {
                    let lines = file.lines().map(|line| line.text.parse::<usize>().unwrap());
                    self.read.entry(name.clone()).or_default().extend(lines);
                }
            }
            shown.push(row);
        }
        self.coverage = workload.record(&plan, &readings);
        shown
    }

    /// The number of lines under review that none of these reviewers has read.
    fn unread_by(&self, reviewers: &[&str]) -> usize {
        let has_read =
            |name: &&str, line| self.read.get(*name).is_some_and(|all| all.contains(line));
        let files = self.now().iter();
        files
            .filter(|(path, _)| !self.ignored.contains(&path.as_str()))
            .flat_map(|(_, lines)| lines)
            .filter(|line| !reviewers.iter().any(|name| has_read(name, *line)))
            .count()
    }
}

#[test]
fn a_deeper_review_reads_everything_again_and_a_shallower_one_only_what_is_new() {
    let mut project = Project::new();
    project.add("a.js", 200).rules = vec![rule("Be brief", "a.js")];
    let at = |project: &mut Project, depth| {
        project.depth = depth;
        project.review()
    };
    let panel =
        |lines| ["performance", "security", "standards"].map(|name| format!("{name} a.js:{lines}"));
    assert_eq!(at(&mut project, Depth::Quick), ["general a.js:200"]);
    assert_eq!(at(&mut project, Depth::Quick), [""; 0]);
    assert_eq!(at(&mut project, Depth::Standard), panel(200));
    assert_eq!(at(&mut project, Depth::Thorough), panel(200));
    for depth in Depth::ALL {
        assert_eq!(at(&mut project, depth), [""; 0]);
    }
    assert_eq!(
        at(project.add("a.js", 50), Depth::Quick),
        ["general a.js:50"]
    );
    assert_eq!(at(&mut project, Depth::Standard), panel(250));
}

#[test]
fn every_line_is_read_at_the_tier_that_it_adds_up_to_and_a_retry_reads_nothing() {
    const PATHS: [&str; 4] = ["a.js", "b.js", "c.py", "d.js"];
    for seed in 0..100 {
        let (mut rng, mut project) = (Rng::with_seed(seed), Project::new());
        project.add("main.js", 1);
        for step in 0..25 {
            let path = PATHS[rng.usize(..PATHS.len())];
            match rng.u8(..12) {
                0 => {
                    let earlier = project.pushes[rng.usize(1..project.pushes.len())].clone();
                    project.pushes.push(earlier);
                }
                1 => project.ignored = Vec::from_iter(rng.bool().then_some(path)),
                2 => project.rules = vec![rule(&step.to_string(), path)],
                3 => project.reviewers[rng.usize(..4)].prompt += ".",
                _ => drop(project.add(path, [1, 4, 9, 30, 70][rng.usize(..5)])),
            }
            match rng.u8(..4) {
                0 => drop(project.review_failing(|_, _| rng.bool())),
                1 => {}
                _ => {
                    project.review();
                    let at = format!("seed {seed}, step {step}");
                    assert_eq!(project.unread_by(&["general", "security"]), 0, "{at}");
                    assert!(project.unread_by(&["security"]) <= 10, "{at}");
                    assert!(project.unread_by(&["performance"]) <= 100, "{at}");
                    let coverage = project.coverage.clone();
                    assert_eq!(project.review(), [""; 0], "{at}");
                    assert_eq!(project.coverage, coverage, "{at}");
                }
            }
        }
    }
}

#[test]
fn small_pushes_add_up() {
    let mut project = Project::reviewed();
    assert_eq!(project.add("a.js", 6).review(), ["general a.js:6"]);
    assert_eq!(project.add("a.js", 4).review(), ["general a.js:4"]);
    assert_eq!(project.add("a.js", 1).review(), ["security a.js:11"]);
    assert_eq!(project.add("a.js", 89).review(), ["security a.js:89"]);
    let escalated = project.add("a.js", 1).review();
    assert_eq!(escalated, ["performance a.js:101", "security a.js:1"]);
    assert_eq!(project.add("a.js", 1).review(), ["general a.js:1"]);
}

#[test]
fn a_push_that_undoes_a_fix_is_read() {
    let mut project = Project::reviewed();
    let unfixed = project.now().clone();
    project.add("a.js", 2).review();
    project.pushes.push(unfixed);
    assert_eq!(project.review(), ["general a.js:2"]);
}

#[test]
fn a_changed_reviewer_alone_reads_again() {
    let mut project = Project::reviewed();
    project.reviewers[2].prompt += " Carefully.";
    assert_eq!(project.review(), ["security a.js:100 z.py:100"]);
    project.add("a.js", 2).review();
    project.reviewers[0].prompt += " Carefully.";
    assert_eq!(project.review(), ["general a.js:2"]);
}

#[test]
fn a_changed_rule_voids_only_the_files_that_it_covers() {
    let mut project = Project::reviewed();
    project.rules = vec![rule("Name it.", "*.py")];
    assert_eq!(project.review(), ["standards z.py:100"]);
    project.rules = vec![rule("Name it well.", "*.py")];
    let with_a_push = project.add("a.js", 2).review();
    assert_eq!(with_a_push, ["general a.js:2", "standards a.js:2 z.py:100"]);
    project.rules = vec![rule("Quote it.", "*.sh")];
    assert_eq!(project.review(), [""; 0]);
    assert_eq!(project.add("b.sh", 1).review(), ["general b.sh:1"]);
}

#[test]
fn a_file_that_is_no_longer_ignored_is_read_and_a_new_one_beside_it_is_only_a_push() {
    let mut project = Project::new();
    project.ignored = vec!["b.js", "y.js"];
    project
        .add("a.js", 200)
        .add("b.js", 50)
        .add("y.js", 50)
        .review();
    assert_eq!(project.add("m.js", 1).review(), ["general m.js:1"]);
    project.ignored = vec!["y.js"];
    let read = project.review();
    assert_eq!(
        read,
        ["performance b.js:50 m.js:1", "security b.js:50 m.js:1"]
    );
}

#[test]
fn a_rule_is_applied_to_a_small_change_even_without_general() {
    let mut project = Project::new();
    project.reviewers[0].name = "pricing".to_owned();
    project.rules = vec![rule("Name it.", "*.py")];
    assert_eq!(
        project.add("z.py", 1).review(),
        ["security z.py:1", "standards z.py:1"]
    );
}

#[test]
fn another_target_branch_voids_everything() {
    let mut project = Project::reviewed();
    project.target = "release";
    let all = [
        "performance a.js:100 z.py:100",
        "security a.js:100 z.py:100",
    ];
    assert_eq!(project.review(), all);
}

#[test]
fn only_the_reviewer_or_the_shard_that_failed_is_redone() {
    let mut project = Project::new();
    project.add("a.js", 100).add("z.py", 100);
    project.review_failing(|name, _| name == "security");
    let retried = project.review_failing(|_, path| path == "z.py");
    assert_eq!(retried, ["security a.js:100 z.py:100"]);
    assert_eq!(project.review(), ["security z.py:100"]);
}
