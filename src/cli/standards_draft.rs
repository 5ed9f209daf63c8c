//! `tribunal standards draft`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::Args;

use super::context::{Context, checkout_root, print, save_draft};
use crate::commands::draft::standards::{self, DraftedRfc, SourceDocument};
use crate::domain::{REPOSITORY_CONFIG, SetupError, clean_text, counted};
use crate::io::atomic;
use crate::review::plugins::standards::sources::REPOSITORY_STANDARDS;
use crate::sanitize::one_line;
use crate::view::render;

#[derive(Args)]
pub struct Arguments {
    /// Markdown documents; each becomes one standards file
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Replace existing standards files
    #[arg(long, conflicts_with = "stdout")]
    force: bool,
    /// Print the drafts as one JSON array, and write no file
    #[arg(long)]
    stdout: bool,
}

fn destination(root: &Path, document: &SourceDocument) -> PathBuf {
    root.join(REPOSITORY_STANDARDS)
        .join(format!("{}.json", document.name))
}

/// Before any money is spent.
fn check_destinations(
    root: &Path,
    documents: &[Arc<SourceDocument>],
    arguments: &Arguments,
) -> Result<(), SetupError> {
    for (at, document) in documents.iter().enumerate() {
        if let Some(other) = documents[..at]
            .iter()
            .find(|other| other.name == document.name)
        {
            return Err(SetupError(format!(
                "{} and {} would both become the RFC \"{}\". Rename one of them.",
                other.path.display(),
                document.path.display(),
                document.name
            )));
        }
        let path = destination(root, document);
        if arguments.stdout {
            continue;
        } else if path.exists() && !arguments.force {
            return Err(SetupError(format!(
                "{} exists. Add --force to replace it, or --stdout to print a draft.",
                path.display()
            )));
        }
        atomic::check_writable(&path)?;
    }
    Ok(())
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("a draft has only text keys") + "\n"
}

fn save(rfc: &DraftedRfc, path: &Path, force: bool) -> Result<()> {
    save_draft(path, &json(rfc), force)?;
    let rules = counted(rfc.statements.len(), "rule");
    print(&(one_line(&format!("Wrote {} ({rules}).", path.display())) + "\n"));
    Ok(())
}

pub async fn run(context: &Context, arguments: Arguments) -> Result<u8> {
    let run = context.run().await?;
    let read = |path: &PathBuf| SourceDocument::read(path, &run.redactor).map(Arc::new);
    let documents = arguments
        .files
        .iter()
        .map(read)
        .collect::<Result<Vec<_>, _>>()?;
    let root = checkout_root().unwrap_or_default();
    check_destinations(&root, &documents, &arguments)?;
    let run = run.for_checkout(&std::env::current_dir()?).await;
    let settings = std::fs::read(root.join(REPOSITORY_CONFIG)).ok();
    let config = run.config(settings.as_deref().map(clean_text))?.config;
    let (results, spend) = standards::draft(&run, &config, &documents).await?;
    context.log.finish();

    let (mut drafts, mut exit_code) = (Vec::new(), 0);
    for (document, result) in documents.iter().zip(results) {
        let source = document.path.display();
        let kept = result.and_then(|rfc| {
            if rfc.statements.is_empty() {
                run.events
                    .warn(format!("The model found no rule in {source}."));
                return Ok(());
            }
            if !arguments.stdout {
                save(&rfc, &destination(&root, document), arguments.force)?;
            }
            drafts.push(rfc);
            Ok(())
        });
        if let Err(error) = kept {
            context.log.error(&format!("{source}: {error:#}"));
            exit_code = exit_code.max(if SetupError::caused(&error) { 2 } else { 3 });
        }
    }
    if arguments.stdout {
        print(&json(&drafts));
    } else if !drafts.is_empty() {
        print(&format!(
            "A model wrote these rules ({}), and none is in force yet. Compare each rule with its quote, \
             then change \"stage\" from \"draft\" to \"approved\".\n",
            render::dollars(spend.cost_usd())
        ));
    }
    Ok(exit_code)
}
