//! `--depth`, on one merge request that is reviewed more and more closely.

use crate::rig::model::submit;
use crate::rig::sample::{self, Size};

#[test]
fn each_deeper_review_costs_more_and_reads_the_change_again() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Lite);
    let plan = world
        .tribunal(&["plan", &mr.url, "--format", "json"])
        .run()
        .exits(0)
        .json();
    let cost = |depth: &str| plan["estimated_cost_usd_by_depth"][depth].as_f64().unwrap();
    assert!(
        0.0 < cost("quick")
            && cost("quick") < cost("standard")
            && cost("standard") < cost("thorough")
    );
    assert_eq!(plan["estimated_cost_usd"], cost("standard"));

    let wrong = world.ci(&mr).env("TRIBUNAL_DEPTH", "deep").run().exits(2);
    assert!(wrong.stderr.contains("quick, standard or thorough"));

    let quick = world.ci(&mr).env("TRIBUNAL_DEPTH", "Quick").run().exits(0);
    assert_eq!(quick.agents(), ["general"]);
    assert!(mr.page().contains("at quick depth"));

    world
        .model
        .script("code-quality", [submit([sample::skipped_page()])]);
    world.model.intercept(|call| {
        let is_second = call.agent == "code-quality" && call.conversation().contains("<found>");
        is_second.then(|| submit([sample::traversal()]))
    });
    let thorough = world.ci(&mr).args(&["--depth", "thorough"]).run().exits(1);
    let passes = thorough.calls_by("code-quality");
    assert_eq!((passes.len(), thorough.calls_by("security").len()), (2, 2));
    assert!(
        passes[1]
            .conversation()
            .contains(&sample::skipped_page().title)
    );
    assert_eq!(thorough.report()["findings"].as_array().unwrap().len(), 2);

    assert!(world.ci(&mr).run().exits(1).calls.is_empty());
}
