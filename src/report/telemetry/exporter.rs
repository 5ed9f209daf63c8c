//! Where traces go, by OpenTelemetry's standard variables.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use reqwest::RequestBuilder;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::otlp::{self, Span, TraceContext};
use crate::config::Environment;
use crate::io::net;

const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";

pub struct Exporter {
    url: Url,
    headers: HeaderMap,
    resource: BTreeMap<String, String>,
    context: TraceContext,
}

impl Exporter {
    /// `None` when no trace is wanted. An error names a variable but never its value, which may be a secret.
    pub fn from_env(env: &Environment) -> Result<Option<Self>, String> {
        let lists = |variable, word: &str| {
            let mut words = env.get(variable)?.split(',');
            Some(words.any(|each| each.trim().eq_ignore_ascii_case(word)))
        };
        let parent = env.get("TRACEPARENT").and_then(parent);
        let is_off = lists("OTEL_SDK_DISABLED", "true") == Some(true)
            || lists("OTEL_TRACES_EXPORTER", "otlp") == Some(false)
            || parent.is_some_and(|(_, sampled)| !sampled);
        let Some((variable, endpoint)) = setting(env, "ENDPOINT").filter(|_| !is_off) else {
            return Ok(None);
        };
        if let Some((variable, protocol)) = setting(env, "PROTOCOL")
            && !["http/json", "http/protobuf"].contains(&&*protocol.to_lowercase())
        {
            return Err(format!(
                "only OTLP over HTTP is supported. Set {variable} to http/json, and the endpoint to the collector's HTTP port, usually 4318"
            ));
        }
        let url = Url::parse(endpoint).ok().filter(|_| net::is_url(endpoint));
        let mut url =
            url.ok_or_else(|| format!("{variable} is not a URL such as http://collector:4318"))?;
        if variable != TRACES_ENDPOINT {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        let own_trace = || TraceContext {
            trace: fastrand::u128(1..),
            parent: None,
        };
        Ok(Some(Self {
            url,
            headers: headers(env)?,
            resource: resource(env),
            context: parent.map_or_else(own_trace, |(context, _)| context),
        }))
    }

    pub fn request(&self, http: &reqwest::Client, spans: &[Span]) -> RequestBuilder {
        let resource = self.resource.iter();
        let resource = resource.map(|(key, value)| (key.as_str(), value.as_str().into()));
        http.post(self.url.clone())
            .headers(self.headers.clone())
            .json(&otlp::document(resource, self.context, spans))
    }
}

/// The variable for traces, or else the one for all signals; and its value.
fn setting<'a>(env: &'a Environment, name: &str) -> Option<(String, &'a str)> {
    ["TRACES_", ""].into_iter().find_map(|signal| {
        let variable = format!("OTEL_EXPORTER_OTLP_{signal}{name}");
        env.get(&variable).map(|value| (variable, value))
    })
}

/// `key=value,key=value`, percent-encoded. `None` for an entry of another form.
fn pairs(list: &str) -> impl Iterator<Item = Option<(String, String)>> {
    let decoded = |text: &str| {
        percent_decode_str(text.trim())
            .decode_utf8_lossy()
            .into_owned()
    };
    let entries = list.split(',').filter(|entry| !entry.trim().is_empty());
    entries.map(move |entry| {
        let (key, value) = entry.split_once('=')?;
        Some((decoded(key), decoded(value)))
    })
}

fn headers(env: &Environment) -> Result<HeaderMap, String> {
    let Some((variable, list)) = setting(env, "HEADERS") else {
        return Ok(HeaderMap::new());
    };
    let header = |pair: Option<(String, String)>| {
        let (name, value) = pair?;
        Some((
            HeaderName::try_from(name).ok()?,
            HeaderValue::try_from(value).ok()?,
        ))
    };
    let headers: Option<HeaderMap> = pairs(list).map(header).collect();
    headers.ok_or_else(|| {
        format!("{variable} is not a list of headers such as name=value,other=value")
    })
}

fn resource(env: &Environment) -> BTreeMap<String, String> {
    let defaults = [
        ("service.name", "tribunal"),
        ("service.version", env!("CARGO_PKG_VERSION")),
    ];
    let mut resource = BTreeMap::from(defaults.map(|(key, value)| (key.into(), value.into())));
    resource.extend(pairs(env.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()).flatten());
    resource.extend(
        env.get("OTEL_SERVICE_NAME")
            .map(|name| ("service.name".into(), name.into())),
    );
    resource
}

/// A W3C `traceparent`, and whether it is sampled. One that is not valid starts a new trace.
fn parent(text: &str) -> Option<(TraceContext, bool)> {
    let mut fields = text.split('-');
    let mut hex = |digits: usize| {
        let field = fields.next().filter(|field| field.len() == digits)?;
        let is_hex = field.bytes().all(|byte| byte.is_ascii_hexdigit());
        u128::from_str_radix(field, 16).ok().filter(|_| is_hex)
    };
    let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
    let context = TraceContext {
        trace,
        parent: u64::try_from(span).ok(),
    };
    (version != 0xff && trace != 0 && span != 0).then_some((context, flags & 1 == 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

    fn exporter(variables: &[(&str, &str)]) -> Result<Option<Exporter>, String> {
        let base = [(ENDPOINT, "http://127.0.0.1:4318")];
        Exporter::from_env(&base.iter().chain(variables).copied().collect())
    }

    fn working(variables: &[(&str, &str)]) -> Exporter {
        exporter(variables).unwrap().unwrap()
    }

    #[test]
    fn only_the_general_endpoint_gets_a_path() {
        let url = |variable| {
            working(&[(variable, "http://127.0.0.1/otlp/?a=1")])
                .url
                .to_string()
        };
        assert_eq!(url(ENDPOINT), "http://127.0.0.1/otlp/v1/traces?a=1");
        assert_eq!(url(TRACES_ENDPOINT), "http://127.0.0.1/otlp/?a=1");
    }

    #[test]
    fn each_switch_turns_traces_off() {
        let unsampled = format!("00-{}-{}-00", "a".repeat(32), "b".repeat(16));
        for switch in [
            (ENDPOINT, ""),
            ("OTEL_SDK_DISABLED", "TRUE"),
            ("OTEL_TRACES_EXPORTER", "none"),
            ("TRACEPARENT", &unsampled),
        ] {
            assert!(exporter(&[switch]).unwrap().is_none(), "{switch:?}");
        }
        working(&[
            ("OTEL_SDK_DISABLED", "false"),
            ("OTEL_TRACES_EXPORTER", "console, OTLP"),
        ]);
    }

    #[test]
    fn a_wrong_setting_is_named_and_not_quoted() {
        for (variable, value) in [
            (ENDPOINT, "localhost:4317"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer hunter22"),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=hunter%0A22"),
        ] {
            let problem = exporter(&[(variable, value)]).err().unwrap();
            assert!(
                problem.contains(variable) && !problem.contains(value),
                "{problem}"
            );
        }
    }

    #[test]
    fn the_more_specific_variable_wins() {
        let exporter = working(&[
            ("OTEL_EXPORTER_OTLP_HEADERS", "general=1"),
            (
                "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
                " Authorization = Basic%20YQ==,",
            ),
            (
                "OTEL_RESOURCE_ATTRIBUTES",
                "service.name=other,team=a%2Cb,stray",
            ),
            ("OTEL_SERVICE_NAME", "reviews"),
        ]);
        assert_eq!(exporter.headers.len(), 1);
        assert_eq!(exporter.headers["authorization"], "Basic YQ==");
        assert_eq!(exporter.resource["service.name"], "reviews");
        assert_eq!(exporter.resource["team"], "a,b");
    }

    #[test]
    fn a_broken_traceparent_starts_a_new_trace() {
        let of = |trace: &str| format!("00-{trace}-00000000000000ff-01");
        let context = |text: &str| working(&[("TRACEPARENT", text)]).context;
        assert_eq!(
            context(&of(&format!("{:032x}", 7))),
            TraceContext {
                trace: 7,
                parent: Some(255)
            }
        );
        for broken in [of(&"0".repeat(32)), of("abc"), of(&format!("+{:031x}", 7))] {
            assert_eq!(context(&broken).parent, None, "{broken}");
        }
    }
}
