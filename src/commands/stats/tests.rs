use chrono::TimeDelta;
use serde_json::{Value, json};

use super::figures::Stats;
use super::*;
use crate::commands::scan::Scanned;
use crate::decide::reconcile::ReviewHistory;
use crate::domain::{MergeRequest, MergeRequestState, StoredState, Time, User};
use crate::sanitize::Redactor;

const SECRET: &str = "correct-horse-battery";

fn days_ago(days: i64) -> Time {
    "2026-03-31T12:00:00Z".parse::<Time>().unwrap() - TimeDelta::days(days)
}

fn run(age: i64, tier: Option<&str>, cost: Option<f64>, seconds: f64) -> Value {
    json!({
        "at": days_ago(age), "tier": tier, "complete": true, "cost_usd": cost, "seconds": seconds,
        "usage": {"input": 100, "output": 50, "cache_read": 750, "cache_write": 150},
    })
}

fn finding(id: &str, reviewer: &str, severity: &str, status: Value) -> Value {
    let rule =
        (reviewer == "standards").then(|| json!({"id": "errors/no-bare-except", "blocks": true}));
    json!({
        "status": status, "judged": "", "heard": 0, "replied": 0,
        "finding": {
            "id": id, "path": "a.py", "side": "new", "line": 1, "severity": severity, "rule": rule,
            "category": reviewer, "reviewer": reviewer, "title": "", "body": "",
            "code": {"code": "", "before": "", "after": "", "lines": 1, "copies": 1},
        },
    })
}

fn dismissed(code_gone: bool) -> Value {
    json!({"is": "dismissed", "by": "ann", "reason": "", "code_gone": code_gone})
}

/// Each state is that of a merge request opened 90 days ago.
fn stats(since: Option<Time>, states: impl IntoIterator<Item = (&'static str, Value)>) -> Stats {
    let mut tally = Tally::new(since, Redactor::new([SECRET.to_owned()]));
    let mut scanned = Scanned::default();
    for ((project, state), iid) in states.into_iter().zip(1..) {
        let request = MergeRequest {
            project_id: 1,
            source_project_id: None,
            iid,
            title: String::new(),
            description: String::new(),
            author: User {
                id: 1,
                username: "ann".to_owned(),
            },
            state: MergeRequestState::Merged,
            draft: false,
            labels: Vec::new(),
            source_branch: String::new(),
            target_branch: String::new(),
            web_url: format!("https://gitlab.test/{project}/-/merge_requests/{iid}"),
            tip: None,
            refs: None,
            created_at: days_ago(90),
        };
        let mut history = ReviewHistory::default();
        history.state = serde_json::from_value::<StoredState>(state).unwrap();
        tally.add(project, &request, &history, |note| {
            format!("{}#note_{note}", request.web_url)
        });
        scanned.listed += 1;
    }
    tally.finish("shop", &scanned, days_ago(0))
}

#[test]
fn the_period_cuts_through_a_merge_request() {
    let open = || json!({"is": "open"});
    let long_lived = json!({
        "spent_usd": 3.0,
        "runs": [run(60, Some("full"), Some(2.0), 90.0), run(2, Some("lite"), Some(1.0), 30.0)],
        "findings": [finding("old", "security", "critical", open()), finding("new", "general", "warning", open())],
        "raised": {"old": days_ago(60), "new": days_ago(2)},
        "overrides": [{"note": 1, "by": "ann", "at": days_ago(59), "reason": ""}],
    });
    let bygone = json!({"spent_usd": 4.0, "runs": [run(70, Some("full"), Some(4.0), 10.0)]});
    let totals = |since| {
        let all = stats(
            since,
            [
                ("shop/api", long_lived.clone()),
                ("shop/web", bygone.clone()),
                ("shop/web", json!({})),
            ],
        );
        (
            all.merge_requests,
            all.bill.runs,
            all.bill.cost_usd,
            all.findings.total,
            all.break_glass,
        )
    };
    assert_eq!(totals(None), (2, 3, Some(7.0), 2, 1));
    assert_eq!(totals(Some(days_ago(30))), (1, 1, Some(1.0), 1, 0));
    assert_eq!(totals(Some(days_ago(1))), (0, 0, Some(0.0), 0, 0));
}

#[test]
fn an_unknown_cost_is_never_zero() {
    let unpriced = |spent: f64| json!({"spent_usd": spent, "unpriced_tokens": 9, "runs": [run(1, Some("lite"), None, 5.0)]});
    let only = stats(None, [("shop/api", unpriced(0.0))]);
    assert_eq!(
        (only.bill.cost_usd, only.tiers[0].figures.run_cost_usd),
        (None, None)
    );
    assert!(!text(&only).contains('$') && !html(&only).unwrap().contains('$'));
    assert!(csv(&only).unwrap().contains("total,,cost_usd,\n"));

    let priced = json!({"spent_usd": 1.0, "runs": [run(1, Some("lite"), Some(1.0), 5.0)]});
    let mixed = stats(None, [("shop/api", unpriced(0.25)), ("shop/api", priced)]);
    assert_eq!(mixed.bill.cost_usd, None);
    assert!(text(&mixed).contains("at least $1.25 (1 run without a price)"));
}

#[test]
fn forgotten_runs_stay_in_the_totals_and_are_mentioned() {
    let state =
        json!({"spent_usd": 9.0, "forgotten_runs": 4, "runs": [run(1, None, Some(1.0), 5.0)]});
    for (since, runs, cost) in [(None, 5, 9.0), (Some(days_ago(30)), 1, 1.0)] {
        let all = stats(since, [("shop/api", state.clone())]);
        assert_eq!(
            (all.bill.runs, all.bill.cost_usd, all.warnings.len()),
            (runs, Some(cost), 1)
        );
    }
}

#[test]
fn the_table_gives_percentiles_fates_rules_and_overrides() {
    let runs = (1..=100).map(|n| run(n % 40, Some("full"), Some(n as f64 / 100.0), n as f64));
    let api = json!({
        "runs": runs.collect::<Value>(),
        "findings": [
            finding("a", "security", "critical", dismissed(true)),
            finding("b", "security", "warning", dismissed(false)),
            finding("c", "standards", "critical", json!({"is": "open"})),
            finding("d", "security", "suggestion", json!({"is": "withdrawn", "reason": ""})),
        ],
        "overrides": [{"note": 7, "by": "ann", "at": days_ago(3), "reason": "checkout is down"}],
    });
    let web = json!({"runs": [run(1, None, Some(0.0), 0.4)]});
    let all = stats(None, [("shop/web", web), ("shop/api", api)]);
    assert_eq!((all.period, all.periods.len()), ("week", 7));
    insta::assert_snapshot!(text(&all), @r"
    shop
    All reviews up to 2026-03-31 12:00 UTC

    Merge requests  2 (of 2 scanned; 0 blocked, 0 failed, 2 skipped)
    Runs            101 (0 failed, 0 of them because of a key or a setting)
    Cost            $50.50 ($25.25 per merge request)
    Cache share     75% (of 101.0k prompt tokens)
    Findings        4 (1 fixed, 1 dismissed, 1 withdrawn, 1 open)
    Break glass     1

    Tier            Runs    Cost  Cost p50    p90    p99  Time p50         p90         p99  Cached
    full             100  $50.50     $0.50  $0.90  $0.99    50.0 s  1 min 30 s  1 min 39 s     75%
    no specialists     1   $0.00     $0.00  $0.00  $0.00     0.4 s       0.4 s       0.4 s     75%

    Reviewer   Findings  Critical  Warning  Suggestion  Fixed  Dismissed  Withdrawn  Open
    security          3         1        1           1      1          1          1     0
    standards         1         1        0           0      0          0          0     1

    Severity    Findings  Fixed  Dismissed  Withdrawn  Open
    critical           2      1          0          0     1
    warning            1      0          1          0     0
    suggestion         1      0          0          1     0

    Rule                   Findings  Fixed  Dismissed  Withdrawn  Open
    errors/no-bare-except         1      0          0          0     1

    Project   Merge requests  Runs    Cost  Findings  Break glass  Failed runs
    shop/api               1   100  $50.50         4            1            0
    shop/web               1     1   $0.00         0            0            0

    Break glass  When                  By   Reason            Link
    shop/api!2   2026-03-28 12:00 UTC  ann  checkout is down  https://gitlab.test/shop/api/-/merge_requests/2#note_7
    ");
}

#[test]
fn failed_runs_are_counted_apart_from_skipped_ones_and_listed() {
    let good = run(1, None, Some(0.0), 1.0);
    let (mut refused, mut old) = (good.clone(), good.clone());
    (refused["complete"], refused["failure"]) = (json!(false), json!("setup"));
    old["complete"] = json!(false);
    let critical = finding("a", "security", "critical", json!({"is": "open"}));
    let states = [
        json!({"runs": [refused], "failure": "setup"}),
        json!({"runs": [old]}),
        json!({"runs": [refused, good], "verdict": "approved"}),
        json!({"runs": [good]}),
        json!({"runs": [good], "verdict": "significant_concerns", "findings": [critical]}),
        json!({}),
    ];
    let all = stats(None, states.map(|state| ("shop/api", state)));
    assert_eq!((all.failed_runs, all.setup_failures), (3, 2));
    assert_eq!(
        (all.merge_requests_skipped, all.merge_requests_unreviewed),
        (1, 1)
    );
    let listed = all.failed.iter().chain(&all.blocked);
    let listed: Vec<_> = listed.map(|each| (&*each.name, &*each.reason)).collect();
    assert_eq!(
        listed,
        [
            ("shop/api!1", "a key or a setting"),
            ("shop/api!2", "did not finish"),
            ("shop/api!5", "1 critical finding")
        ]
    );
    for output in [
        text(&all),
        csv(&all).unwrap(),
        html(&all).unwrap().replace("&#x2f;", "/"),
    ] {
        let links = |iid| output.contains(&format!("shop/api/-/merge_requests/{iid}"));
        assert!(links(1) && links(5) && !links(3), "{output}");
    }
}

#[test]
fn peoples_text_stays_text_in_every_format() {
    let reasons = [
        "=HYPERLINK(\"x\")".to_owned(),
        "\t\r @SUM(A1)".to_owned(),
        "late;+1+1".to_owned(),
        format!("<img src=x>\x1b[2J\u{9b}1m\u{202e}\n\"{SECRET}\", too"),
    ];
    let glass = |reason| json!({"note": 1, "by": "-ann", "at": days_ago(1), "reason": reason});
    let all = stats(
        None,
        [("shop/api", json!({"overrides": reasons.map(glass)}))],
    );
    let (sheet, page) = (csv(&all).unwrap(), html(&all).unwrap());
    for output in [
        &text(&all),
        &sheet,
        &page,
        &serde_json::to_string(&all).unwrap(),
    ] {
        let hidden = |letter: char| (letter.is_control() && letter != '\n') || letter == '\u{202e}';
        assert!(
            !output.contains(hidden) && !output.contains(SECRET),
            "{output}"
        );
    }
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img"));
    let mut reader = ::csv::Reader::from_reader(sheet.as_bytes());
    let rows = reader.records().map(Result::unwrap);
    let said = rows.filter(|row| matches!(&row[2], "reason" | "by"));
    let cells: Vec<String> = said.map(|row| row[3].to_owned()).collect();
    assert_eq!(
        cells[..6],
        [
            "'-ann",
            "'=HYPERLINK(\"x\")",
            "'-ann",
            "'@SUM(A1)",
            "'-ann",
            "late;'+1+1"
        ]
    );
}
