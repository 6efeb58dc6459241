//! `transform`: replaces the content with a jq expression's result.

use async_trait::async_trait;

use crate::{
    channel::{Context, Flow, Process, StepError},
    expr::Expression,
};

pub struct Transform(pub Expression);

#[async_trait]
impl Process for Transform {
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        self.0.transform(cx).await.map(|()| Flow::Keep)
    }
}
