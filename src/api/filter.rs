//! Query parameters that choose messages.

use serde::Deserialize;
use utoipa::IntoParams;

use super::{App, Problem, period::period};
use crate::{
    channel::{MessageId, Name, Stage, Status},
    engine::Query,
    expr::Expression,
    store::{
        State,
        search::{Among, Filter},
    },
};

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LetterFilter {
    #[param(example = "orders")]
    channel: Option<String>,
    /// Letters that failed at this destination. A replay or clear then touches only that delivery.
    destination: Option<String>,
    #[param(inline)]
    stage: Option<Stage>,
    /// The `cause` of a failure.
    cause: Option<String>,
    /// The business key, or the sender's id.
    key: Option<String>,
    #[param(value_type = Option<String>)]
    id: Option<MessageId>,
    /// Failed at or after this: an RFC 3339 time, a date (UTC), or an age such as `2h`.
    since: Option<String>,
    /// Failed at or before this. A date includes its whole day.
    until: Option<String>,
    /// Text in the body or in an error, in any letter case.
    q: Option<String>,
    /// A jq condition on the original content or its latest edit, such as `.total > 100`.
    r#where: Option<String>,
    /// Look in the trash instead.
    trash: Option<bool>,
}

impl LetterFilter {
    pub fn read(self, app: &App) -> Result<Query, Problem> {
        let (since, until) = period(self.since, self.until)?;
        let Self { channel, destination, stage, cause, key, id, .. } = self;
        let (channel, destination) = (channel.map(Name::from), destination.map(Name::from));
        let filter = Filter {
            channel,
            destination,
            stage,
            cause,
            key,
            id,
            since,
            until,
            recoveries_below: None,
        };
        let state = if self.trash == Some(true) { State::Cleared } else { State::Dead };
        with_search(Query::new(filter, Among::Letters(state)), self.q, self.r#where, app)
    }

    /// For a bulk change, which must say so if it means everything.
    pub fn read_for_change(mut self, all: Option<bool>, app: &App) -> Result<Query, Problem> {
        if self.trash.take() == Some(true) {
            return Err(Problem::bad_request(
                "trash: only for looking; restore and purge find the trash themselves",
            ));
        }
        check_not_everything(self == Self::default(), all)?;
        self.read(app)
    }
}

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MessageFilter {
    #[param(example = "orders")]
    channel: Option<String>,
    /// The business key, or the sender's id.
    key: Option<String>,
    #[param(value_type = Option<String>)]
    id: Option<MessageId>,
    #[param(inline)]
    status: Option<Status>,
    /// Arrived at or after this: an RFC 3339 time, a date (UTC), or an age such as `2h`.
    since: Option<String>,
    /// Arrived at or before this.
    until: Option<String>,
    /// Text in the body or in an error, in any letter case.
    q: Option<String>,
    /// A jq condition on the original content or its latest edit.
    r#where: Option<String>,
}

impl MessageFilter {
    pub fn read(self, app: &App) -> Result<Query, Problem> {
        let (since, until) = period(self.since, self.until)?;
        let filter = Filter {
            channel: self.channel.map(Name::from),
            key: self.key,
            id: self.id,
            since,
            until,
            ..Filter::default()
        };
        with_search(Query::new(filter, Among::Messages(self.status)), self.q, self.r#where, app)
    }

    /// For running messages again, which only finished ones can be.
    pub fn read_finished(self, all: Option<bool>, app: &App) -> Result<Query, Problem> {
        check_not_everything(self == Self::default(), all)?;
        match self.status {
            None => Ok(Query { among: Among::Finished, ..self.read(app)? }),
            Some(Status::Delivered | Status::Dropped) => self.read(app),
            Some(_) => Err(Problem::bad_request(
                "status: only delivered and dropped messages can be run again",
            )),
        }
    }
}

fn check_not_everything(no_filter: bool, all: Option<bool>) -> Result<(), Problem> {
    if no_filter && all != Some(true) {
        return Err(Problem::bad_request("give a filter, or all=true to mean every one"));
    }
    Ok(())
}

fn with_search(
    query: Query,
    text: Option<String>,
    jq: Option<String>,
    app: &App,
) -> Result<Query, Problem> {
    let program = jq
        .map(|source| source.parse())
        .transpose()
        .map_err(|why| Problem::bad_request(format!("where: {why}")))?;
    if program.as_ref().is_some_and(crate::expr::Program::assigns) {
        return Err(Problem::bad_request(
            "where: `=` assigns, and so matches everything; compare with `==`",
        ));
    }
    let predicate = program.map(|program| Expression::new(program, app.limits.expression));
    Ok(Query { text: text.map(|text| text.to_lowercase()), predicate, ..query })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct All {
    /// Must be true if no filter is given.
    pub all: Option<bool>,
}
