//! `culvert send --dry-run`: what each step does to a message.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::shown;
use crate::{
    channel::{Channel, Context, Flow, Message, PROCESSORS, Process, Processor, StepError},
    cli::{Failure, terminal::line},
};

type Notes = Arc<Mutex<Vec<String>>>;

struct Watched(Processor, Notes);

#[async_trait]
impl Process for Watched {
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        let before = cx.clone();
        let result = self.0.run(cx).await;
        let parts = |cx: &Context| {
            [
                shown(cx.message().content()),
                cx.properties().as_json().into(),
                cx.message().metadata().as_json().into(),
            ]
        };
        let changes = ["content", "$properties", "$metadata"]
            .into_iter()
            .zip(parts(&before).into_iter().zip(parts(cx)));
        let changes: Vec<_> = changes
            .filter(|(_, (old, new))| old != new)
            .map(|(name, (_, new))| format!("{name} = {new}"))
            .collect();
        let did = match &result {
            Err(error) => format!("FAILED: {error}"),
            Ok(Flow::Drop) => "dropped it".into(),
            Ok(Flow::Keep) if changes.is_empty() => "passed it".into(),
            Ok(Flow::Keep) => changes.join(", "),
        };
        self.1.lock().push(format!("{}: {did}", self.0.name()));
        result
    }
}

/// Says whether every step would succeed.
pub async fn show(
    channel: &Channel,
    message: Message,
    answers: HashMap<String, Box<RawValue>>,
) -> Result<bool, Failure> {
    let watched = |processor: &Processor, notes: &Notes| {
        Processor::new(processor.name(), Watched(processor.clone(), notes.clone()))
    };
    let (own, mut of_destinations) = (Notes::default(), Vec::new());
    let mut copy = Channel::builder(channel.name()).decoder(channel.0.decoder.clone());
    for processor in &channel.0.processors {
        copy = copy.processor(watched(processor, &own));
    }
    for mut destination in channel.0.destinations.iter().cloned() {
        let notes = Notes::default();
        destination.processors =
            destination.processors.iter().map(|it| watched(it, &notes)).collect();
        of_destinations.push((destination.name.clone(), notes));
        copy = copy.destination(destination);
    }
    line(&format!("input: {}", shown(message.content())))?;
    let rehearsed = super::run(&copy.build()?, message, answers).await;
    own.lock().iter().try_for_each(|note| line(&format!("  {note}")))?;
    if let Some(failure) = rehearsed
        .results
        .get(PROCESSORS)
        .and_then(|it| it.failure.as_ref())
        .filter(|_| own.lock().is_empty())
    {
        line(&format!("  {}: FAILED: {}", failure.step, failure.error))?;
    }
    for (name, notes) in of_destinations {
        let Some(result) = rehearsed.results.get(&name) else { continue };
        line(&format!("  → {name}"))?;
        notes.lock().iter().try_for_each(|note| line(&format!("      {note}")))?;
        match (rehearsed.previews.get(&name), &result.context, &result.failure) {
            (Some(preview), Some(context), _) => {
                let target = [&preview.method, &preview.url]
                    .into_iter()
                    .flatten()
                    .fold(String::new(), |all, it| all + it + " ");
                let content = preview.content.as_ref().unwrap_or(context.message().content());
                line(&format!("      would send {target}{}", shown(content)))?;
            }
            (.., Some(failure)) if failure.step == name => {
                line(&format!("      FAILED: {}", failure.error))?
            }
            _ => {}
        }
    }
    Ok(rehearsed.results.values().all(|it| it.failure.is_none()))
}
