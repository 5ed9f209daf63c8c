//! Finds the rules that cover a path without trying every rule, so that rules and files add up and do not multiply.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use aho_corasick::AhoCorasick;

use super::Rule;
use super::globs::normal_form;

/// Each pattern is filed under one piece of text that a path must hold to match it.
pub struct RuleIndex<Held = Rule> {
    rules: Vec<Held>,
    /// The numbers of the rules that have the same patterns.
    scopes: Vec<Vec<usize>>,
    texts: AhoCorasick,
    /// For each of `texts`, the numbers of the scopes that are filed under it.
    filed: Vec<Vec<usize>>,
    /// The scopes that require no text, such as `**`.
    unfiled: Vec<usize>,
}

impl<Held: Borrow<Rule>> RuleIndex<Held> {
    pub fn new(rules: impl IntoIterator<Item = Held>) -> Self {
        let rules = Vec::from_iter(rules);
        let mut scopes: BTreeMap<&[String], Vec<usize>> = BTreeMap::new();
        for (number, rule) in rules.iter().enumerate() {
            scopes.entry(&rule.borrow().paths).or_default().push(number);
        }
        let scopes = Vec::from_iter(scopes.into_values());
        let mut patterns: Vec<(usize, Vec<&str>)> = Vec::new();
        for (scope, numbers) in scopes.iter().enumerate() {
            let rule: &Rule = rules[numbers[0]].borrow();
            patterns.extend(rule.scope.required_texts().map(|texts| (scope, texts)));
            patterns.extend(rule.paths.is_empty().then(|| (scope, Vec::new())));
        }
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for text in patterns.iter().flat_map(|(_, texts)| texts) {
            *uses.entry(text).or_default() += 1;
        }
        let (mut filed, mut unfiled) = (BTreeMap::<&str, Vec<usize>>::new(), Vec::new());
        for (scope, texts) in patterns {
            // The text that the fewest patterns share is likely to be in the fewest paths.
            match texts.into_iter().min_by_key(|text| uses[text]) {
                Some(text) => filed.entry(text).or_default().push(scope),
                None => unfiled.push(scope),
            }
        }
        let texts = AhoCorasick::new(filed.keys()).expect("the rules' files have a limited size");
        let filed = filed.into_values().collect();
        Self {
            texts,
            filed,
            rules,
            scopes,
            unfiled,
        }
    }

    /// The rules that cover at least one of the paths, in their order.
    pub fn covering<'p>(&self, paths: impl IntoIterator<Item = &'p str>) -> Vec<&Held> {
        let mut found = BTreeSet::new();
        for path in paths {
            for scope in self.candidates(&normal_form(path)) {
                if !found.contains(&scope) && self.scope_covers(scope, path) {
                    found.insert(scope);
                }
            }
        }
        let numbers: BTreeSet<&usize> = found
            .iter()
            .flat_map(|scope| &self.scopes[*scope])
            .collect();
        numbers
            .into_iter()
            .map(|number| &self.rules[*number])
            .collect()
    }

    pub fn covers(&self, path: &str) -> bool {
        (self.candidates(&normal_form(path))).any(|scope| self.scope_covers(scope, path))
    }

    fn scope_covers(&self, scope: usize, path: &str) -> bool {
        self.rules[self.scopes[scope][0]].borrow().covers(path)
    }

    fn candidates(&self, path: &str) -> impl Iterator<Item = usize> {
        let found = self.texts.find_overlapping_iter(path);
        let filed = found.flat_map(|found| &self.filed[found.pattern().as_usize()]);
        self.unfiled.iter().chain(filed).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Globs, RuleLevel};

    fn rule(number: usize, paths: Vec<String>) -> Option<Rule> {
        Some(Rule {
            id: number.to_string(),
            level: RuleLevel::Must,
            enforced: true,
            text: String::new(),
            scope: Globs::new(&paths).ok()?,
            paths,
            url: None,
        })
    }

    #[test]
    fn it_finds_what_trying_every_rule_finds() {
        const IN_PATHS: [&str; 8] = ["a", "b", "ab", "/", "/", ".py", "ü", "u\u{308}"];
        const WILDCARDS: [&str; 10] = ["*", "**", "**/", "?", "[ab]", "{a,b}", "!", "\\", ",", " "];
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |pieces: &[&str]| -> String {
            let length = random.usize(1..5);
            (0..length)
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect()
        };
        let pieces = [&IN_PATHS[..], &WILDCARDS].concat();
        let rules: Vec<Rule> = (0..300)
            .filter_map(|number| rule(number, (0..number % 3).map(|_| text(&pieces)).collect()))
            .collect();
        let index = RuleIndex::new(rules.clone());
        let ids = |rules: Vec<&Rule>| Vec::from_iter(rules.iter().map(|rule| rule.id.clone()));
        for _ in 0..200 {
            let path = text(&IN_PATHS);
            let expected = rules.iter().filter(|rule| rule.covers(&path)).collect();
            assert_eq!(ids(index.covering([&*path])), ids(expected), "{path}");
        }
    }

    #[test]
    fn a_path_is_tried_only_against_the_rules_that_name_a_part_of_it() {
        let pattern = |number| vec![format!("src/main/**/team{number:03}/**/*.py")];
        let rules: Vec<Rule> = (0..200)
            .filter_map(|number| rule(number, pattern(number)))
            .collect();
        let index = RuleIndex::new(rules.clone());
        assert_eq!(index.candidates("src/main/team007/a.py").count(), 1);
        assert!(index.covers("src/main/team007/a.py") && !index.covers("src/team007/a.py"));
    }
}
