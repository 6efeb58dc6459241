//! `culvert test`: cases of an input and what should come of it.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use base64::Engine;
use indexmap::IndexMap;
use serde::Deserialize;

use super::{Input, shown};
use crate::{
    channel::{Content, Delivery, DeliveryStatus, Fields, Format, PROCESSORS, Preview, Rehearsed},
    cli::{ConfigFile, Failure, input, terminal::line},
    config::{
        Config, ConfigError,
        yaml::{self, At, Environment, Json, Unset},
    },
    expr::diff,
    setting::read_text,
    signature::BASE64,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Files of cases [default: every *.test.yaml beside the config]
    files: Vec<PathBuf>,
    #[command(flatten)]
    config: ConfigFile,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    channel: Option<String>,
    #[serde(rename = "$kind")]
    given: Given,
    content_type: Option<String>,
    event_type: Option<String>,
    #[serde(default)]
    metadata: IndexMap<String, Json>,
    #[serde(default)]
    lookups: IndexMap<String, Json>,
    expect: Expected,
}

#[derive(Deserialize)]
enum Given {
    #[serde(rename = "input")]
    Value(Json),
    #[serde(rename = "input_file")]
    File(PathBuf),
    #[serde(rename = "input_base64")]
    Base64(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Expected {
    Destinations(IndexMap<String, ExpectedAt>),
    /// The filter's name, or `true`.
    Dropped(String),
    Failed(ExpectedFailure),
}

#[derive(Deserialize)]
struct ExpectedAt {
    /// What is sent.
    content: Option<Json>,
    /// The content after all processors, which differs where the destination makes a body of its own.
    message: Option<Json>,
    url: Option<String>,
    #[serde(default)]
    headers: IndexMap<String, String>,
    #[serde(default)]
    skipped: bool,
    failed: Option<ExpectedFailure>,
}

#[derive(Deserialize)]
struct ExpectedFailure {
    step: Option<String>,
    /// A part of it.
    error: Option<String>,
}

impl Arguments {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let config = super::load(&self.config.config)?;
        let (mut files, mut counts) = (self.files, [0, 0]);
        if files.is_empty() {
            let is_cases = |it: &PathBuf| {
                [".test.yaml", ".test.yml"]
                    .iter()
                    .any(|end| it.to_string_lossy().to_lowercase().ends_with(end))
            };
            files = std::fs::read_dir(&config.folder)?
                .flatten()
                .map(|it| it.path())
                .filter(is_cases)
                .collect();
            files.sort();
        }
        for file in &files {
            for At(place, case) in read(file)? {
                let (name, folder) = (case.name.clone(), file.parent().unwrap_or(Path::new("")));
                let faults =
                    case.run(&config, folder).await.unwrap_or_else(|error| vec![error.to_string()]);
                counts[usize::from(!faults.is_empty())] += 1;
                match faults.is_empty() {
                    true => line(&format!("ok    {name}"))?,
                    false => line(&format!("FAIL  {name} ({}:{})", file.display(), place.line))?,
                }
                faults.iter().try_for_each(|fault| line(&format!("        {fault}")))?;
            }
        }
        let [passed, failed] = counts;
        if passed + failed == 0 {
            return Err(
                "there are no cases; write some in culvert.test.yaml, beside the config".into()
            );
        }
        line(&format!("{passed} passed, {failed} failed"))?;
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn read(file: &Path) -> Result<Vec<At<Case>>, Failure> {
    let mut environment = Environment::new(&|_| None);
    environment.unset = Unset::Literal;
    let parsed = yaml::parse(&read_text(file)?, &mut environment).map_err(|it| vec![it]);
    let cases = parsed
        .and_then(|(root, problems)| yaml::every_problem(root, problems, |root, _| root.read()));
    Ok(cases.map_err(|errors| ConfigError::new(file, errors))?)
}

impl Case {
    /// How the outcome differs from what is expected.
    async fn run(self, config: &Config, folder: &Path) -> Result<Vec<String>, Failure> {
        let served = super::channel(config, self.channel.as_deref())?;
        let (channel, content_type) = (&served.hosted.channel, self.content_type.as_deref());
        let format =
            if content_type.is_some_and(|it| it.contains("urlencoded")) && served.takes_forms() {
                Format::Form
            } else {
                channel.0.format
            };
        let content = match self.given {
            Given::Value(Json(json)) => {
                Content::new(format, "", content_type).rewritten(json.get().to_owned().into())?
            }
            Given::File(path) => {
                Content::new(format, input::read(&folder.join(path))?, content_type)
            }
            Given::Base64(text) => Content::new(format, BASE64.decode(text.trim())?, content_type),
        };
        let mut message =
            Input { content, event_type: self.event_type.clone(), headers: Default::default() }
                .message(served)
                .await;
        if self.metadata.contains_key("envelope_error") {
            // It counts only as the first entry.
            message.metadata = Fields::default();
        }
        self.event_type.iter().try_for_each(|it| message.metadata.set("event_type", it))?;
        self.metadata
            .into_iter()
            .try_for_each(|(name, Json(value))| message.metadata.set(&name, value))?;
        let answers = self.lookups.into_iter().map(|(name, Json(answer))| (name, answer)).collect();
        let Rehearsed { mut results, previews } = super::run(channel, message, answers).await;
        let run = results.shift_remove(PROCESSORS).unwrap_or_default();
        let all = || {
            results.values().chain(Some(&run).filter(|it| it.status != DeliveryStatus::Delivered))
        };
        let instead = |expected: &str| {
            let mut outcomes = results
                .iter()
                .map(|(name, it)| format!("{name} {}", outcome(it)))
                .collect::<Vec<_>>();
            outcomes.extend(results.is_empty().then(|| format!("it {}", outcome(&run))));
            vec![format!("expected {expected}, but {}", outcomes.join("; "))]
        };
        Ok(match self.expect {
            Expected::Dropped(by) => {
                let is_named = by == "true" || all().any(|it| it.filter.as_deref() == Some(&by));
                let dropped = is_named && all().all(|it| it.status == DeliveryStatus::Skipped);
                if dropped {
                    Vec::new()
                } else {
                    instead(&if by == "true" { "a drop".into() } else { format!("a drop by {by}") })
                }
            }
            Expected::Failed(failure) if all().any(|it| failure.matches(it)) => Vec::new(),
            Expected::Failed(failure) => instead(&failure.described()),
            Expected::Destinations(_) if results.is_empty() => {
                instead("it to reach the destinations")
            }
            Expected::Destinations(expected) => {
                let unexpected = results
                    .iter()
                    .filter(|(name, it)| it.failure.is_some() && !expected.contains_key(&***name));
                let mut faults: Vec<_> =
                    unexpected.map(|(name, it)| format!("{name} {}", outcome(it))).collect();
                for (name, expected) in expected {
                    let result = results
                        .get(&*name)
                        .ok_or_else(|| format!("the channel has no destination {name:?}"))?;
                    let found = expected.faults(result, previews.get(&*name)).await?;
                    faults.extend(found.into_iter().map(|fault| format!("{name}: {fault}")));
                }
                faults
            }
        })
    }
}

fn outcome(result: &Delivery) -> String {
    match (&result.failure, &result.filter) {
        (Some(failure), _) => format!("failed at {}: {}", failure.step, failure.error),
        (_, Some(filter)) => format!("was dropped by {filter}"),
        _ => "would be sent it".into(),
    }
}

impl ExpectedFailure {
    fn matches(&self, result: &Delivery) -> bool {
        result.failure.as_ref().is_some_and(|it| {
            self.step.as_deref().is_none_or(|step| *step == *it.step)
                && self.error.as_ref().is_none_or(|part| it.error.contains(part))
        })
    }

    fn described(&self) -> String {
        let step = self.step.as_ref().map(|it| format!(" at {it}")).unwrap_or_default();
        format!(
            "a failure{step}{}",
            self.error.as_ref().map(|it| format!(" that says {it:?}")).unwrap_or_default()
        )
    }
}

impl ExpectedAt {
    async fn faults(
        self,
        result: &Delivery,
        preview: Option<&Preview>,
    ) -> Result<Vec<String>, Failure> {
        let unless = |holds: bool, expected: &str| {
            Ok(Vec::from_iter(
                (!holds).then(|| format!("expected {expected}, but it {}", outcome(result))),
            ))
        };
        let (preview, context) = match (&self.failed, preview.zip(result.context.as_ref())) {
            (Some(failure), _) => return unless(failure.matches(result), &failure.described()),
            _ if self.skipped => return unless(result.status == DeliveryStatus::Skipped, "a skip"),
            (_, None) => return unless(false, "a send"),
            (_, Some(sent)) => sent,
        };
        let mut faults = Vec::new();
        let mut compare = |what: &str, expected: Option<&str>, got: Option<&str>| {
            let [left, right] = [expected, got].map(|it| it.unwrap_or("nothing"));
            faults
                .extend((expected != got).then(|| format!("{what}: expected {left}, got {right}")));
        };
        self.url.iter().for_each(|url| compare("url", Some(url), preview.url.as_deref()));
        for (name, value) in &self.headers {
            let sent = preview.headers.iter().find(|(it, _)| it.eq_ignore_ascii_case(name));
            compare(name, Some(value), sent.map(|(_, it)| it.as_str()));
        }
        let message = context.message().content();
        for (expected, sent) in
            [(self.content, preview.content.as_ref().unwrap_or(message)), (self.message, message)]
        {
            let Some(Json(expected)) = expected else { continue };
            for it in
                diff(&Content::json(&expected)?, &Content::new(Format::Json, shown(sent), None))
                    .await?
            {
                compare(
                    &it.path,
                    it.before.as_ref().map(|it| it.get()),
                    it.after.as_ref().map(|it| it.get()),
                );
            }
        }
        Ok(faults)
    }
}
