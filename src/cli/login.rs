//! `tribunal login` and `tribunal logout`.

use anyhow::Result;
use clap::Args;

use super::context::{Context, print};
use crate::commands::login;
use crate::config::Company;
use crate::io::net;
use crate::sanitize::one_line;

#[derive(Args)]
pub struct Arguments {
    /// The address of your company's sign-in, which serves /.well-known/opencode
    url: String,
    /// Another host that may receive the token [env: TRIBUNAL_LOGIN_HOSTS]
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let (env, events) = (&context.env, context.log.events());
    let hosts = [arguments.allow_host, login::hosts_in_variable(env)].concat();
    let company = Company::new(&arguments.url, hosts)?;
    let url = company.url.clone();
    let signed_in = login::login(&net::client(env)?, env, company).await?;
    for reason in &signed_in.left_out {
        events.warn(reason);
    }
    if env.get("TRIBUNAL_CONFIG").is_some() {
        events.warn("TRIBUNAL_CONFIG is set, and takes the place of the sign-in. Unset it to use the company's models.");
    }
    let routes = signed_in.layers.config()?.routes;
    let mut models: Vec<String> = [routes.top, routes.standard, routes.light]
        .into_iter()
        .flatten()
        .collect();
    models.dedup();
    print(&format!(
        "Signed in to {url}. Reviews on this machine now use {}.\nRun `tribunal doctor` to try the models.\n",
        one_line(&models.join(", "))
    ));
    Ok(0)
}

pub fn logout(context: &Context) -> Result<u8> {
    print(match login::logout(&context.env)? {
        true => "Signed out. The saved token is deleted.\n",
        false => "There is no saved sign-in.\n",
    });
    Ok(0)
}
