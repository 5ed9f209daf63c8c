//! Contributes the operator's models, and the choice among them.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::{Contributions, Plugin, PluginContext};

pub struct Providers;

#[async_trait]
impl Plugin for Providers {
    async fn configure(
        &mut self,
        context: PluginContext<'_>,
        into: &mut Contributions,
    ) -> Result<()> {
        into.routes
            .send_replace(Arc::new(context.config.routes.clone()));
        Ok(())
    }
}
