//! Keeps what a run has spent on the merge request while its agents work, so that a killed job still counts toward the ceiling.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::Run;
use super::open::OpenedTarget;
use crate::agent::runner::Runner;
use crate::domain::Spend;
use crate::view::render;

const CHECK_EVERY: Duration = Duration::from_millis(20);
/// The record is renewed each time the spend has grown by a quarter, so a long review makes few writes.
const GROWTH: f64 = 1.25;

pub async fn track<T>(
    run: &Run,
    opened: &OpenedTarget,
    runner: &Runner,
    work: impl Future<Output = T>,
) -> T {
    // A person would find the note among their own drafts.
    let Some(merge_request) = opened
        .merge_request()
        .filter(|each| each.target.post && each.target.casts_votes(&run.env))
    else {
        return work.await;
    };
    let (before, done) = (run.log.report().spend, CancellationToken::new());
    let work = async {
        let _ends_tracking = done.drop_guard_ref();
        work.await
    };
    // A write is never given up midway, or it could arrive after the clean-up.
    let record = async {
        let mut recorded = Spend::default();
        while done
            .run_until_cancelled(tokio::time::sleep(CHECK_EVERY))
            .await
            .is_some()
        {
            let mut now = runner.settled_spend();
            if now.usd > recorded.usd * GROWTH
                || now.unpriced_tokens as f64 > recorded.unpriced_tokens as f64 * GROWTH
            {
                recorded = now;
                now += before;
                let note = render::spend_note(&merge_request.spend_records(now));
                // Without the record, the review is as good.
                if merge_request
                    .host()
                    .set_private_note(Some(&note))
                    .await
                    .is_err()
                {
                    break;
                }
            }
        }
    };
    tokio::join!(work, record).0
}
