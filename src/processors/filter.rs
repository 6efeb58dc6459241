//! `filter`, and a destination's `when`: keeps the messages for which a jq condition is true.

use async_trait::async_trait;

use crate::{
    channel::{Context, Flow, Process, StepError},
    expr::Expression,
};

pub struct Filter(pub Expression);

#[async_trait]
impl Process for Filter {
    async fn process(&self, cx: &mut Context) -> Result<Flow, StepError> {
        self.0.test(cx).await.map(Flow::keep_if)
    }
}
