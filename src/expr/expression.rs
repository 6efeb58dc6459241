//! Runs a program on a message: briefly in place, and if that is not enough, on its own thread.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::value::RawValue;

use super::{
    Limits, Program, decode,
    heavy::Share,
    meter::{self, Exceeded, Tier},
    value::{Value, write},
};
use crate::channel::{Context, Extract, StepError, View};

/// A program with the limits that it runs under.
#[derive(Clone, Debug)]
pub struct Expression {
    program: Program,
    limits: Limits,
    threads: Share,
}

/// Turns the program's value into what the caller needs, still under the meter.
pub(super) trait Finish<T>: Fn(Value) -> Result<T, String> + Send + Sync + 'static {}

impl<T, F: Fn(Value) -> Result<T, String> + Send + Sync + 'static> Finish<T> for F {}

impl Expression {
    pub fn new(program: Program, limits: Limits) -> Self {
        Self { program, limits, threads: Share::default() }
    }

    pub(super) fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
    }

    /// So that one odd item of a list does not end a walk over the rest.
    pub(super) fn tolerant(self) -> Self {
        Self { limits: Limits { tolerant: true, ..self.limits }, ..self }
    }

    /// For a search: true if the result is anything but false, null or an error.
    pub async fn matches(&self, content: &Context) -> bool {
        let holds = self.evaluate(content, |value| Ok(jaq_core::ValT::as_bool(&value))).await;
        holds.is_ok_and(|(holds, _)| holds)
    }

    /// Runs a condition.
    pub async fn test(&self, cx: &mut Context) -> Result<bool, StepError> {
        let (verdict, view) = self
            .evaluate(cx, |value| match value {
                Value::Bool(verdict) => Ok(verdict),
                other => Err(format!("the expression gave {other}; it must give true or false")),
            })
            .await?;
        cx.view = Some(view);
        Ok(verdict)
    }

    /// Replaces the content with the result.
    pub async fn transform(&self, cx: &mut Context) -> Result<(), StepError> {
        let ((json, value), _) =
            self.evaluate(cx, |value| Ok((write::strictly(&value)?, value))).await?;
        cx.set_json(json.into());
        cx.view = Some(Arc::new(value));
        Ok(())
    }

    /// The result as JSON.
    pub async fn json(&self, cx: &mut Context) -> Result<Box<RawValue>, StepError> {
        let (json, view) = self.evaluate(cx, |value| write::strictly(&value)).await?;
        cx.view = Some(view);
        Ok(serde_json::from_slice(&json)?)
    }

    /// The result as text: a string as it is, and anything else but null as JSON.
    pub async fn text(&self, cx: &Context) -> Result<String, StepError> {
        let finish = |value| match value {
            Value::Null => Err("the expression gave null".to_owned()),
            Value::Str(text) => Ok(String::from_utf8_lossy(&text).into_owned()),
            other => Ok(String::from_utf8_lossy(&write::strictly(&other)?).into_owned()),
        };
        Ok(self.evaluate(cx, finish).await?.0)
    }

    pub(super) async fn evaluate<T: Send + 'static>(
        &self,
        cx: &Context,
        finish: impl Finish<T>,
    ) -> Result<(T, View), StepError> {
        let small =
            cx.view.is_some() || cx.message().content().bytes().len() <= decode::QUICK_BYTES;
        let tier = if self.program.chains_closures() { Tier::Chaining } else { Tier::Full };
        let result =
            match (small && tier == Tier::Full).then(|| self.attempt(cx, Tier::Quick, &finish)) {
                Some(Ok(result)) => result,
                // Expressions have no side effects, so starting again loses only the little spent.
                _ => {
                    let (this, cx) = (self.clone(), cx.clone());
                    let full = Box::pin(self.threads.run(move || this.attempt(&cx, tier, &finish)))
                        .await?;
                    full.unwrap_or_else(|exceeded| Err(exceeded.explain(&self.limits)))
                }
            };
        result.map_err(StepError::permanent)
    }

    fn attempt<T>(
        &self,
        cx: &Context,
        tier: Tier,
        finish: &impl Finish<T>,
    ) -> Result<Result<(T, View), String>, Exceeded> {
        let view = match &cx.view {
            Some(view) => view.clone(),
            None => match decode::parse(cx.message().content(), tier, &self.limits)? {
                Ok(value) => Arc::new(value),
                Err(error) => return Ok(Err(error)),
            },
        };
        let input = view.downcast_ref::<Value>().cloned().unwrap_or_default();
        meter::run(tier, &self.limits, || Ok((finish(self.program.run(&input, cx)?)?, view)))
    }
}

#[async_trait]
impl Extract for Expression {
    async fn extract(&self, cx: &Context) -> Result<String, StepError> {
        self.text(cx).await
    }
}
