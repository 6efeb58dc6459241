//! `culvert send`.

use std::{collections::HashMap, path::PathBuf, process::ExitCode, time::Duration};

use hyper::{HeaderMap, Request, header::HeaderName};
use serde_json::value::RawValue;

use super::{
    Failure,
    client::{Client, Remote},
    input,
    json::Json,
    terminal::{line, note},
    trial::{self, Input},
};
use crate::{
    channel::{Content, Format},
    config::{Feed, Served},
    net::Endpoint,
    push::Draft,
    server::local::PUSH_ADDRESS_FILE,
};

#[derive(clap::Args)]
pub struct Arguments {
    channel: String,
    /// One message, or JSON Lines
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Send nothing, and show what each step would do. Needs no server
    #[arg(long)]
    dry_run: bool,
    /// Take each line as a message, whatever the channel's format
    #[arg(long)]
    lines: bool,
    /// For a sender that gives the type apart from the body, such as GitHub's `push`
    #[arg(long, value_name = "TYPE")]
    event_type: Option<String>,
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// What a lookup answers in a dry run
    #[arg(long = "lookup", value_name = "NAME=JSON", requires = "dry_run")]
    lookups: Vec<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Arguments {
    pub async fn run(self) -> Result<ExitCode, Failure> {
        let config = trial::load(&self.remote.config)?;
        let served = trial::channel(&config, Some(&self.channel))?;
        let inputs = self.inputs(served)?;
        if !self.dry_run {
            return post(served, inputs, self.remote).await;
        }
        let mut answers = HashMap::new();
        for given in &self.lookups {
            let (name, json) = given.split_once('=').ok_or("write --lookup NAME=JSON")?;
            let answer = RawValue::from_string(json.into())
                .map_err(|error| format!("--lookup {name}: {error}"))?;
            answers.insert(name.to_owned(), answer);
        }
        let mut all_pass = true;
        for (_, input) in inputs {
            all_pass &= trial::steps::show(
                &served.hosted.channel,
                input.message(served).await,
                answers.clone(),
            )
            .await?;
        }
        Ok(if all_pass { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn inputs(&self, served: &Served) -> Result<Vec<(usize, Input)>, Failure> {
        let mut headers = HeaderMap::new();
        for header in &self.headers {
            let (name, value) = header.split_once(':').ok_or("write --header 'NAME: VALUE'")?;
            headers.append(name.trim().parse::<HeaderName>()?, value.trim().parse()?);
        }
        let bytes = input::read(&self.file)?;
        let is_form = served.takes_forms() && bytes.first().is_some_and(u8::is_ascii_alphabetic);
        let format = if is_form { Format::Form } else { served.hosted.channel.0.format };
        let whole = Content::new(
            format,
            bytes,
            headers.get("content-type").and_then(|it| it.to_str().ok()),
        );
        let input = |content| Input {
            content,
            event_type: self.event_type.clone(),
            headers: headers.clone(),
        };
        Ok(input::messages(whole, self.lines)?
            .into_iter()
            .map(|(number, it)| (number, input(it)))
            .collect())
    }
}

/// One at a time, so that they are accepted in order.
async fn post(
    served: &Served,
    inputs: Vec<(usize, Input)>,
    remote: Remote,
) -> Result<ExitCode, Failure> {
    let (channel, url) = (served.hosted.channel.name(), remote.find_url(PUSH_ADDRESS_FILE));
    let signed = |input: &Input| {
        let Feed::Push(source) = &served.feed else { return Err("the channel takes no pushes") };
        let mut draft = input.draft(format!("{url}/push/{channel}"));
        source.imitate(&mut draft).map(|()| draft)
    };
    let admin = match inputs.first().map(|(_, it)| signed(it)) {
        Some(Err(why)) => {
            note(&format!("{why}; using the admin API instead"));
            Some(remote.client()?)
        }
        _ => None,
    };
    let endpoint = Endpoint::new(
        admin.as_ref().map_or(&url, |it| &it.url).clone().try_into()?,
        &Default::default(),
        Duration::from_secs(120),
        1 << 20,
    )?;
    for (number, input) in &inputs {
        let answer = match &admin {
            Some(client) => push(&endpoint, unsigned(client, channel, input)?).await,
            None => push(&endpoint, signed(input)?).await,
        };
        let place = if inputs.len() > 1 {
            format!("line {number}, and none after it was sent: ")
        } else {
            String::new()
        };
        line(&answer.map_err(|error| format!("{place}{error}"))?)?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn push(endpoint: &Endpoint, draft: Draft) -> Result<String, Failure> {
    let mut request = Request::post(draft.url).body(draft.body)?;
    *request.headers_mut() = draft.headers;
    let unreached = |error| {
        format!(
            "{}: {error}; is the server running? Name another with --url",
            endpoint.url.origin()
        )
    };
    let answer = endpoint.call(request).await.map_err(unreached)?;
    let json = serde_json::from_slice(answer.body()).map(Json);
    match (answer.status().as_u16(), json) {
        (200, Ok(json)) => Ok(json.line()),
        (200, _) => Ok(r#"{"status":"accepted"}"#.into()),
        (401, _) => Err("the server refused the proof (HTTP 401); set the source's ${VARIABLES} here as they are there".into()),
        (status, json) => Err(format!("{} (HTTP {status})", json.map(|it| it.text("detail")).unwrap_or_default()).into()),
    }
}

fn unsigned(client: &Client, channel: &str, input: &Input) -> Result<Draft, Failure> {
    let labels = serde_urlencoded::to_string([("event_type", &input.event_type)])?;
    let mut draft =
        input.draft(format!("{}/api/v1/channels/{channel}/messages?{labels}", client.url));
    draft.set("authorization", &format!("Bearer {}", client.token));
    Ok(draft)
}
