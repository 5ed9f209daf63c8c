//! The option `--bot-user`, of the commands that read earlier reviews.

use clap::Args;

#[derive(Args)]
pub struct BotUsers {
    /// Trust this user's reviews, in addition to those of the token's user and gitlab.bot_users; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub bot_user: Vec<String>,
}
