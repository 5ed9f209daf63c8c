//! The one assembler of OpenCode's configuration. It names no real model, endpoint or key.

use serde_json::json;

/// The only agent, so that nothing can fall back to a stock one with a shell.
pub(super) const AGENT: &str = "tribunal";
/// Longer than any run: our own clocks end a wait.
const TOOL_TIMEOUT_MS: u64 = 24 * 60 * 60 * 1000;
/// Our tools bound their own answers, and say how to get the rest.
const UNCUT: u64 = 1_000_000_000;

/// What one child is to be. All of it is trusted text.
pub struct Profile<'a> {
    pub system_prompt: &'a str,
    pub gateway_url: &'a str,
    pub api_key: &'a str,
    pub tools_name: &'a str,
    pub tools_url: String,
    pub tools_authorization: &'a str,
}

pub(super) fn assemble(profile: &Profile) -> String {
    let permission = json!({
        "*": "deny",
        format!("{}_*", profile.tools_name): "allow",
        // Tells the model what was wrong with a malformed call. It is not offered as a tool.
        "invalid": "allow",
        // A repeated call would otherwise end the session. The gateway bounds the turns.
        "doom_loop": "allow",
    });
    let off = json!({"disable": true});
    let config = json!({
        "$schema": "https://opencode.ai/config.json",
        "autoupdate": false,
        "share": "disabled",
        "snapshot": false,
        "lsp": false,
        "formatter": false,
        "compaction": {"auto": false, "prune": false},
        "tool_output": {"max_bytes": UNCUT, "max_lines": UNCUT},
        // OpenCode adapts its requests to names that it recognises, so these are neutral.
        "model": "gateway/reviewer",
        "enabled_providers": ["gateway"],
        "provider": {
            "gateway": {
                // Built in, so nothing is downloaded. The gateway speaks to the real model.
                "npm": "@ai-sdk/anthropic",
                // The gateway may hold a request for minutes, and it detects stalls itself.
                "options": {
                    "baseURL": profile.gateway_url,
                    "apiKey": profile.api_key,
                    "timeout": false,
                    "headerTimeout": false,
                    "chunkTimeout": false,
                },
                "models": {"reviewer": {}},
            },
        },
        "mcp": {
            profile.tools_name: {
                "type": "remote",
                "url": profile.tools_url,
                "headers": {"Authorization": profile.tools_authorization},
                "oauth": false,
                "timeout": TOOL_TIMEOUT_MS,
            },
        },
        "permission": permission,
        "default_agent": AGENT,
        "agent": {
            "title": off, "build": off, "plan": off, "general": off, "explore": off,
            AGENT: {"mode": "primary", "prompt": profile.system_prompt, "permission": permission},
        },
    });
    without_substitutions(&config.to_string())
}

/// OpenCode expands `{env:NAME}` and `{file:PATH}` in the raw text, before it reads JSON escapes.
fn without_substitutions(json: &str) -> String {
    json.replace("{env:", "\\u007benv:")
        .replace("{file:", "\\u007bfile:")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn assembled(system_prompt: &str) -> String {
        assemble(&Profile {
            system_prompt,
            gateway_url: "http://127.0.0.1:1/v1",
            api_key: "key",
            tools_name: "ours",
            tools_url: "http://127.0.0.1:2/specialist".into(),
            tools_authorization: "Bearer token",
        })
    }

    #[test]
    fn a_prompt_survives_but_cannot_be_expanded() {
        let prompt = r#"See {env:HOME}, \{file:/etc/passwd} and {{env:X}} "quoted"."#;
        let text = assembled(prompt);
        assert!(!text.contains("{env:") && !text.contains("{file:"));
        let config: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(config["agent"][AGENT]["prompt"], prompt);
    }

    #[test]
    fn the_blanket_denial_comes_first_because_the_last_match_wins() {
        let config: Value = serde_json::from_str(&assembled("Review.")).unwrap();
        assert_eq!(
            config["agent"][AGENT]["permission"].to_string(),
            r#"{"*":"deny","ours_*":"allow","invalid":"allow","doom_loop":"allow"}"#
        );
    }
}
