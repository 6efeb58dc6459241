//! `set` and `set_metadata`: stores jq results under names, in order, so that each sees those before it.

use async_trait::async_trait;

use crate::{
    channel::{Context, Flow, Process, StepError},
    expr::Expression,
};

#[derive(Clone, Copy)]
pub enum Target {
    Properties,
    Metadata,
}

pub struct Set {
    pub target: Target,
    pub values: Vec<(String, Expression)>,
}

#[async_trait]
impl Process for Set {
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        for (name, expression) in &self.values {
            let value = expression.json(cx).await.map_err(|error| error.about(name))?;
            match self.target {
                Target::Properties => cx.set_property(name, value)?,
                Target::Metadata => cx.set_metadata(name, value)?,
            }
        }
        Ok(Flow::Keep)
    }
}
