//! Each preset with only its key and an address on this machine, and a company's proxy.

use serde_json::{Value, json};

use crate::rig::gitlab::{AUTHOR, Mr};
use crate::rig::job::Job;
use crate::rig::model::*;
use crate::rig::sample::{self, Size};
use crate::rig::server::{Reply, Stub};
use crate::rig::world::World;

fn unconfigured<'w>(world: &'w World, mr: &Mr) -> Job<'w> {
    world.ci(mr).unset("TRIBUNAL_CONFIG").unset("RIG_KEY")
}

#[test]
fn each_preset_reviews_with_its_key_alone() {
    let bearer = &format!("Bearer {API_KEY}")[..];
    #[rustfmt::skip]
    let presets = [
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", None, ("x-api-key", API_KEY), Protocol::Anthropic),
        ("OPENAI_BASE_URL", "OPENAI_API_KEY", None, ("authorization", bearer), Protocol::Responses),
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_KEY", None, ("authorization", bearer), Protocol::Chat),
        ("AZURE_OPENAI_BASE_URL", "AZURE_API_KEY", Some("azure/gpt-6.1-terra"), ("api-key", API_KEY), Protocol::Responses),
        ("CLOUDFLARE_OPENAI_BASE_URL", "CLOUDFLARE_API_TOKEN", Some("cloudflare-openai/gpt-5.4"), ("cf-aig-authorization", bearer), Protocol::Responses),
    ];
    for (address, key, model, (header, value), protocol) in presets {
        let world = crate::world();
        let mr = sample::open(&world.project, Size::Trivial);
        let run = unconfigured(&world, &mr)
            .env(address, format!("{}/v1", world.model.url))
            .env(key, API_KEY)
            .env("TRIBUNAL_MODEL", model.unwrap_or_default())
            .run()
            .exits(0);
        let [call] = &run.calls[..] else {
            panic!("{key}: {:?}", run.calls)
        };
        assert_eq!(
            (&*call.headers[header], call.protocol),
            (value, protocol),
            "{key}"
        );
        assert!(
            run.report()["cost_usd"].as_f64().unwrap() > 0.0 && mr.approved(),
            "{key}"
        );
    }
}

#[test]
fn the_original_line_up_runs_through_cloudflare_with_access_and_attribution() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Lite);
    world
        .model
        .script("security", [submit([sample::traversal()])]);
    let url = &world.model.url;
    let run = unconfigured(&world, &mr)
        .args(&[
            "--config",
            concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/docs/examples/original-lineup.toml"
            ),
        ])
        .env(
            "CLOUDFLARE_ANTHROPIC_BASE_URL",
            format!("{url}/anthropic/v1"),
        )
        .env("WORKERS_AI_BASE_URL", format!("{url}/ai/v1"))
        .env("CLOUDFLARE_API_TOKEN", API_KEY)
        .env("CF_ACCESS_CLIENT_ID", "service.access")
        .env("CF_ACCESS_CLIENT_SECRET", "service-secret")
        .run()
        .exits(1);
    for (agent, model) in [
        ("coordinator", "claude-opus-4-7"),
        ("security", "claude-sonnet-4-6"),
    ] {
        let call = run.calls_by(agent)[0];
        assert_eq!(
            (&*call.model, &*call.path),
            (model, "/anthropic/v1/messages")
        );
        assert_eq!(call.headers["cf-access-client-id"], "service.access");
        assert_eq!(call.headers["cf-access-client-secret"], "service-secret");
        let attribution: Value = serde_json::from_str(&call.headers["cf-aig-metadata"]).unwrap();
        assert_eq!(
            attribution,
            json!({"project": "studio/web/album", "author": AUTHOR.name, "agent": agent})
        );
    }
    let light = run.calls_by("documentation")[0];
    assert_eq!(
        (&*light.model, &*light.path),
        ("@cf/moonshotai/kimi-k2.6", "/ai/v1/chat/completions")
    );
    assert!(!light.headers.contains_key("cf-access-client-secret"));
}

#[test]
fn a_proxy_never_catches_loopback_whatever_no_proxy_lists() {
    let world = crate::world_with_own_opencode();
    let proxy = Stub::start(Reply::bytes(502, "Not through here"));
    let mr = sample::open(&world.project, Size::Trivial);
    world
        .model
        .script("general", [submit([sample::skipped_page()])]);
    let variables = [
        "HTTPS_PROXY",
        "HTTP_PROXY",
        "ALL_PROXY",
        "http_proxy",
        "https_proxy",
    ];
    let job = variables
        .iter()
        .fold(world.ci(&mr), |job, name| job.env(name, &proxy.url));
    job.env("NO_PROXY", "intranet.test").run().exits(0);
    assert!(proxy.requests().is_empty(), "{:?}", proxy.requests());
    assert!(mr.approved() && mr.threads().len() == 1);
}
