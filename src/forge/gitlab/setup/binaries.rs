//! Decides where jobs download the binary, and pins its checksum.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ::gitlab::api::common::path_escaped;
use ::gitlab::api::{BodyError, Endpoint};
use anyhow::{Context, Result, bail};
use http::Method;
use serde::Deserialize;

use super::include::Include;
use super::{SetupTarget, VERSION};
use crate::domain::SetupError;
use crate::forge::gitlab::GitLab;
use crate::forge::gitlab::endpoint::Custom;
use crate::forge::setup::{JobSource, SetupPlan};
use crate::io::checksum;

#[derive(Deserialize)]
struct Publisher {
    id: u64,
    visibility: Option<String>,
}

#[derive(Deserialize)]
struct Package {
    id: u64,
    name: String,
    version: Option<String>,
}

#[derive(Deserialize)]
struct PackageFile {
    id: u64,
    file_name: String,
    file_sha256: Option<String>,
}

struct Upload {
    path: String,
    content: Vec<u8>,
}

impl Endpoint for Upload {
    fn method(&self) -> Method {
        Method::PUT
    }

    fn endpoint(&self) -> Cow<'static, str> {
        self.path.clone().into()
    }

    fn body(&self) -> Result<Option<(&'static str, Vec<u8>)>, BodyError> {
        Ok(Some(("application/octet-stream", self.content.clone())))
    }
}

pub(super) async fn plan(
    target: &SetupTarget,
    source: &JobSource,
    plan: &mut SetupPlan,
) -> Result<Include> {
    let (mut include, name) = (Include::new(source), &source.publisher);
    let release = match source.self_contained {
        true => None,
        false => open_release(&target.gitlab, name).await?,
    };
    if release.is_none() && !source.self_contained {
        plan.notes.push(format!(
            "The project {name} is missing, is private, or has no release {VERSION}, so the job's definition is copied into this project. If Tribunal is in another project, name it with --from."
        ));
        include.publisher = None;
    }
    if source.download_url.is_none() {
        let (project, checksums) = match release {
            Some(release) => release,
            None => (target.project.id, own_copy(target, plan).await?),
        };
        // An ID survives a move of the project, and a proxy that decodes %2F.
        include
            .inputs
            .insert("project".into(), project.to_string().into());
        include
            .inputs
            .insert("sha256".into(), checksums.join(" ").into());
    }
    Ok(include)
}

/// The publisher's ID and the checksums of its binaries, if everyone may read them. A pipeline reads a
/// component with the rights of whoever started it, so a private one would leave others with no pipeline at all.
async fn open_release(gitlab: &GitLab, publisher: &str) -> Result<Option<(u64, Vec<String>)>> {
    let endpoint = Custom::get(format!("projects/{}", path_escaped(publisher)));
    let found = gitlab.find::<Publisher>(&endpoint).await?;
    let Some(Publisher { id, .. }) =
        found.filter(|each| each.visibility.as_deref() != Some("private"))
    else {
        return Ok(None);
    };
    let checksums = checksums(gitlab, id).await?;
    Ok((!checksums.is_empty()).then_some((id, checksums)))
}

/// Uploads the running binary, unless the project already has binaries of this version.
async fn own_copy(target: &SetupTarget, plan: &mut SetupPlan) -> Result<Vec<String>> {
    let known = checksums(&target.gitlab, target.project.id).await?;
    if !known.is_empty() {
        return Ok(known);
    }
    let processor = match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => "x64",
        ("linux", "aarch64") => "arm64",
        _ => bail!(SetupError::new(
            "Jobs need a binary for Linux, which this is not. Run this command on Linux, or give --download-url a directory that holds a release's files."
        )),
    };
    let content = std::env::current_exe()
        .and_then(std::fs::read)
        .context("cannot read this program's own file")?;
    let sha256 = checksum::sha256(content.as_slice())?;
    let path = target.path(&format!(
        "packages/generic/tribunal/{VERSION}/tribunal-linux-{processor}"
    ));
    let gitlab = target.gitlab.clone();
    plan.add(
        format!("Upload this program to the project's package registry, as tribunal {VERSION}. It runs on Linux {processor} runners."),
        async move {
            gitlab.send(&Upload { path, content }).await.map_err(|failure| failure.about("upload a package"))?;
            Ok(None)
        },
    );
    Ok(vec![sha256])
}

/// From the API, because a download of `SHA256SUMS` may redirect to another host.
async fn checksums(gitlab: &GitLab, project: u64) -> Result<Vec<String>> {
    let query = format!("package_type=generic&package_name=tribunal&package_version={VERSION}");
    let endpoint = Custom::get(format!("projects/{project}/packages?{query}"));
    let packages: Vec<Package> = gitlab.list(&endpoint, None).await.map_err(|failure| {
        let problem = failure.about("list packages");
        SetupError(format!("The package registry of project {project} cannot be read: {problem}. Turn it on, or give --self-contained and --download-url."))
    })?;
    let is_ours =
        |each: &&Package| each.name == "tribunal" && each.version.as_deref() == Some(VERSION);
    let Some(Package { id, .. }) = packages.iter().find(is_ours) else {
        return Ok(Vec::new());
    };
    let endpoint = Custom::get(format!("projects/{project}/packages/{id}/package_files"));
    let mut files: Vec<PackageFile> = gitlab.list(&endpoint, None).await?;
    // Of several uploads under one name, GitLab serves the last.
    files.sort_by_key(|file| file.id);
    let binaries = files
        .into_iter()
        .filter(|file| file.file_name.starts_with("tribunal-linux-"));
    let latest: BTreeMap<_, _> = binaries
        .map(|file| (file.file_name, file.file_sha256))
        .collect();
    Ok(latest.into_values().flatten().collect())
}
