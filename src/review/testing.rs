//! Lets tests run the real opening and publishing on a host of their own, with findings that they have made up.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::open::{Opening, open};
use super::publish::publish;
use super::result::{Reconciled, ReviewResult};
use super::{MergeRequestTarget, Run, RunLog, StageResult, Target};
use crate::config::{Environment, Layers, Overrides};
use crate::decide::reconcile::ThreadAction;
use crate::domain::{Coverage, Events, PublishedFinding};
use crate::forge::merge_request::{MergeRequestHost, Trigger};
use crate::sanitize::Redactor;

static RUN: LazyLock<Run> = LazyLock::new(|| {
    let env = Environment::default();
    Run {
        operator: Layers::new(None, Overrides::default(), &env).map(Layers::without_presets),
        env,
        http: reqwest::Client::new(),
        redactor: Redactor::default(),
        scratch: PathBuf::new(),
        out: None,
        events: Events::new(drop),
        log: RunLog::default(),
        cancel: CancellationToken::new(),
        started: Instant::now(),
        full: false,
        branch_config: false,
        reports: Vec::new(),
    }
});

/// False when the host went down before the end.
pub fn publish_on(
    host: Arc<dyn MergeRequestHost>,
    findings: Vec<PublishedFinding>,
    actions: Vec<ThreadAction>,
    coverage: Coverage,
) -> bool {
    let run = Run {
        log: RunLog::default(),
        ..RUN.clone()
    };
    let trigger = Trigger::Pipeline {
        head: None,
        checkout: None,
        job_url: None,
    };
    let target = Target::MergeRequest(MergeRequestTarget {
        host,
        trigger,
        post: true,
    });
    let reconciled = Reconciled {
        actions,
        coverage,
        latest: None,
        redactor: Redactor::default(),
        rules: Vec::new(),
    };
    let published = async {
        let Ok(Opening::Ready(opened)) = open(&run, &target).await else {
            panic!("the host cannot be read");
        };
        run.log.record(StageResult::Findings(findings));
        publish(
            &run,
            &opened,
            ReviewResult::Reviewed(Box::new(reconciled)),
            Vec::new(),
        )
        .await
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.unwrap().block_on(published).is_ok()
}
