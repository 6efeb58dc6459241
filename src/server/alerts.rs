//! Turns trouble into messages on the channel that the config names.
//!
//! An alert goes out when a condition begins, and not again until it has ended.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::live::Live;
use crate::{
    api::App,
    channel::{
        Content, Context, Fields, Message, Name, StepError,
        intake::{Incoming, Intake, SenderId},
        time,
    },
    config::Config,
    engine::Query,
    store::{
        State,
        search::{Among, Filter},
    },
};

const INTERVAL: Duration = Duration::from_secs(1);
/// A run of refusals is over after this long without one.
const QUIET: Duration = Duration::from_secs(300);
/// A cause that began longer than this before the start has had its alert.
const RESTART_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Rules {
    channel: Name,
    /// The channels that alerts pass through, which no alert is about.
    own: HashSet<String>,
    backlog_age: Duration,
    refusals: u64,
}

impl Rules {
    pub fn of(config: &Config) -> Option<Self> {
        let settings = config.alerts.as_ref()?;
        let (mut own, mut reached) = (HashSet::new(), vec![settings.channel.1.clone()]);
        while let Some(name) = reached.pop() {
            let channel = config.channels.iter().find(|it| it.hosted.channel.name() == name);
            reached.extend(
                channel
                    .filter(|_| own.insert(name))
                    .into_iter()
                    .flat_map(|it| it.hands_on_to.clone()),
            );
        }
        Some(Self {
            channel: settings.channel.1.as_str().into(),
            own,
            backlog_age: settings.backlog_age.map_or(Duration::from_secs(900), |it| it.0),
            refusals: settings.refusals.unwrap_or(10).into(),
        })
    }
}

/// The alerts whose conditions hold, by what each is about.
type Conditions = BTreeMap<String, Condition>;

struct Condition {
    alert: Value,
    since: Timestamp,
    /// Every node sees it, so only one tells.
    shared: bool,
}

pub async fn run(app: Arc<App>, live: Arc<Live>) {
    let mut watch = Watch {
        app,
        told: Conditions::new(),
        refused_before: HashMap::new(),
        started: time::now(),
    };
    while live.stopping.run_until_cancelled(tokio::time::sleep(INTERVAL)).await.is_some() {
        let Some(rules) = live.alerts.lock().clone() else { continue };
        if let Some(Err(error)) = live.stopping.run_until_cancelled(watch.look(&rules)).await {
            tracing::debug!(%error, "cannot raise alerts");
        }
    }
}

struct Watch {
    app: Arc<App>,
    told: Conditions,
    /// Each count when its last run ended.
    refused_before: HashMap<String, u64>,
    started: Timestamp,
}

impl Watch {
    async fn look(&mut self, rules: &Rules) -> Result<(), StepError> {
        let mut holding = self.conditions(rules).await?;
        holding.retain(|_, it| {
            !it.alert["channel"].as_str().is_some_and(|name| rules.own.contains(name))
        });
        for about in
            Vec::from_iter(self.told.keys().filter(|it| !holding.contains_key(*it)).cloned())
        {
            let Condition { alert, since, .. } = &self.told[&about];
            if alert["type"] == "breaker_opened" {
                let (channel, destination) = (
                    alert["channel"].as_str().unwrap_or_default(),
                    alert["destination"].as_str().unwrap_or_default(),
                );
                let text = format!("{channel}/{destination} is no longer down");
                let closed = json!({"type": "breaker_closed", "channel": channel, "destination": destination, "text": text});
                self.raise(rules, &format!("{about} closed"), &closed, *since).await?;
            }
            self.told.remove(&about);
        }
        for (about, condition) in holding {
            let is_old = condition.alert["type"] == "new_cause"
                && condition.since < self.started - RESTART_TIME;
            if !self.told.contains_key(&about)
                && !is_old
                && (!condition.shared || self.app.engine.is_first())
            {
                self.raise(rules, &about, &condition.alert, condition.since).await?;
            }
            self.told.entry(about).or_insert(condition);
        }
        Ok(())
    }

    async fn conditions(&mut self, rules: &Rules) -> Result<Conditions, StepError> {
        let (app, now, mut holding) = (&self.app, time::now(), Conditions::new());
        let mut add = |about: String, since, shared, alert| {
            holding.insert(about, Condition { alert, since, shared })
        };
        let (causes, _) = app
            .engine
            .causes(&Query::new(Filter::default(), Among::Letters(State::Dead)), None)
            .await?;
        for report in causes.iter().filter(|it| it.cause.dead > 0) {
            let (channel, cause, step, error) =
                (&report.channel, &report.cause, &report.failure.step, &report.failure.error);
            let text = format!("{channel}: dead letters at {step}: {error}");
            let alert = json!({"type": "new_cause", "channel": channel, "step": step, "cause": cause.id, "error": error, "text": text});
            add(format!("cause {}", cause.id), cause.first_at, true, alert);
        }
        for state in app.engine.channels().await? {
            let channel = &state.name;
            if let Some(since) =
                state.oldest_pending.filter(|it| time::after(*it, rules.backlog_age) < now)
            {
                // A message that is dead at one destination may still wait at another.
                let waiting = state.destinations.iter().map(|(_, it)| it.counts.pending);
                let (count, age) = (
                    waiting.fold(state.own.counts.pending, i64::max),
                    humantime::format_duration(rules.backlog_age),
                );
                let text = format!("{channel}: {count} waiting, the oldest for more than {age}");
                add(
                    format!("backlog {channel}"),
                    since,
                    true,
                    json!({"type": "old_backlog", "channel": channel, "count": count, "text": text}),
                );
            }
            for (destination, (since, error)) in
                state.destinations.iter().filter_map(|(name, it)| Some((name, it.outage.as_ref()?)))
            {
                let text = format!("{channel}/{destination} is down: {error}");
                let alert = json!({"type": "breaker_opened", "channel": channel, "destination": destination, "error": error, "text": text});
                add(format!("breaker {channel}/{destination}"), *since, false, alert);
            }
        }
        for (channel, inlet) in app.inlets.read().iter() {
            for tally in inlet.refusals.tallies() {
                let about = format!("refusals {channel} {}", tally.cause.name());
                let before = self.refused_before.entry(about.clone()).or_default();
                if time::after(tally.last_at, QUIET) < now {
                    *before = tally.count;
                }
                let count = tally.count.saturating_sub(*before);
                // The detail can quote a stranger, and so stays out of the text that a chat would render.
                let text = format!("{channel}: {count} pushes refused ({})", tally.cause.name());
                let alert = json!({"type": "refusals", "channel": channel, "cause": tally.cause, "error": tally.detail, "count": count, "text": text});
                (count >= rules.refusals.max(1)).then(|| add(about, tally.last_at, false, alert));
            }
        }
        Ok(holding)
    }

    async fn raise(
        &self,
        rules: &Rules,
        about: &str,
        alert: &Value,
        since: Timestamp,
    ) -> Result<(), StepError> {
        let (engine, mut alert) = (&self.app.engine, alert.clone());
        alert["since"] = json!(since);
        let context = Context::new(Message::on(
            rules.channel.clone(),
            Content::json(&alert)?,
            Fields::default(),
        ));
        let memory = engine.reserve(&rules.channel, context.size())?;
        let sender_id = Some(SenderId::new(&format!("{about} {since}")));
        engine.accept(vec![Incoming { context, sender_id, wait: None, memory }]).await?;
        Ok(())
    }
}
