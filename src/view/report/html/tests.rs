use std::time::{Duration, SystemTime};

use super::*;
use crate::domain::{
    AgentFailure, AgentOutcome, AssignedFiles, FailureKind, MergeRequestRef, Spend, ToolCall,
};

const SECRET: &str = "p<a>ss&word-0123456789";

/// A run of so many agents, each with so many files, candidates and tool calls. The last agent fails.
fn page_of(agents: usize, each: usize, said: &str) -> String {
    let mut report = Report {
        merge_request: Some(MergeRequestRef {
            project: said.to_owned(),
            iid: 1,
            url: "javascript:alert(1)".to_owned(),
            author: said.to_owned(),
        }),
        overview: said.to_owned(),
        missing: vec![said.to_owned()],
        actions: vec![said.to_owned()],
        ..Report::default()
    };
    let mut events = vec![
        RunEvent::Step("Reviewing"),
        RunEvent::Warning(said.to_owned()),
    ];
    for number in 1..=agents {
        let label = format!("security-{number}");
        let paths: Vec<String> = (0..each).map(|n| format!("{number}/{n}/{said}")).collect();
        for (n, path) in paths.iter().enumerate() {
            report.files.push(FileOutcome {
                path: path.clone(),
                added: 1,
                removed: 0,
                left_out: (n % 2 == 0).then(|| "vendored".to_owned()),
            });
            report.candidates.push(Candidate {
                id: n.to_string(),
                ruled_by: crate::domain::RuledBy::Coordinator,
                unusable: None,
                finding: None,
                reviewer: "security".to_owned(),
                path: path.clone(),
                side: Side::New,
                line: 1,
                end_line: 1,
                severity: None,
                title: said.to_owned(),
                body: said.to_owned(),
                fate: CandidateOutcome::Dropped(said.to_owned()),
            });
            events.push(RunEvent::ToolCall(ToolCall {
                agent: label.clone(),
                tool: "search".to_owned(),
                arguments: said.to_owned(),
                started: SystemTime::UNIX_EPOCH + Duration::from_secs(n as u64),
                duration: Duration::ZERO,
                error: (n + 1 == each).then(|| format!("The last call failed. {said}")),
            }));
        }
        let agent = AgentOutcome {
            name: "security".to_owned(),
            label: label.clone(),
            model: said.to_owned(),
            failure: (number == agents)
                .then(|| AgentFailure::new(FailureKind::Turns, format!("It gave up. {said}"))),
            spend: Spend::default(),
            turns: 1,
            duration: Duration::ZERO,
        };
        events.push(RunEvent::AgentFinished(agent.clone()));
        report.agents.push(agent);
        report.assigned_files.insert(
            label,
            AssignedFiles {
                paths,
                since_review: false,
            },
        );
    }
    report.files.push(FileOutcome {
        path: "huge.sql".to_owned(),
        added: 1,
        removed: 0,
        left_out: Some("too large".to_owned()),
    });
    let record = |event| RecordedEvent {
        at: SystemTime::UNIX_EPOCH,
        event,
    };
    let history: Vec<RecordedEvent> = events.into_iter().map(record).collect();
    html(&report, &history, &Redactor::new([SECRET.to_owned()])).unwrap()
}

#[test]
fn secrets_go_before_text_is_cut_or_escaped() {
    let split = SECRET.replace('&', "&\u{200b}");
    let padding = "x".repeat(LINE_CHARS - 100);
    let page = page_of(
        1,
        2,
        &format!(
            "</title><img src=x>\u{202e} {SECRET} {split} {padding} {}",
            SECRET.repeat(9)
        ),
    );
    assert!(page.contains("&lt;img src=x&gt;"));
    for forbidden in ["<img", "p&lt;a", "word-0123", "\u{202e}", "href"] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
}

#[test]
fn a_huge_run_gives_a_small_page_that_keeps_what_went_wrong() {
    let page = page_of(100, 50, "an ordinary line of text");
    assert!(page.len() < 1 << 20, "{} bytes", page.len());
    for kept in [
        "It gave up",
        "The last call failed",
        "huge.sql",
        "2501 files left out",
        "And 2201 more",
        "And 40 more",
    ] {
        assert!(page.contains(kept), "{kept}");
    }
}

#[test]
fn a_run_that_was_cut_off_names_the_agents_at_work() {
    let started = RecordedEvent {
        at: SystemTime::UNIX_EPOCH,
        event: RunEvent::AgentStarted {
            agent: "general".to_owned(),
            model: "acme/top".to_owned(),
        },
    };
    let page = |history| html(&Report::default(), history, &Redactor::default()).unwrap();
    assert!(page(&[]).contains("No model was asked"));
    assert!(page(std::slice::from_ref(&started)).contains("the run ended before it did"));
}
