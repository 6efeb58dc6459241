//! Query parameters that choose messages, and pages of them.

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{App, Problem};
use crate::{
    channel::{MessageId, Name, Stage, Status, time},
    engine::Query,
    expr::Expression,
    setting::Span,
    store::{
        State,
        search::{Among, Filter, Page},
    },
};

const MAX_LIMIT: usize = 1000;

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

pub fn period(
    since: Option<String>,
    until: Option<String>,
) -> Result<(Option<Timestamp>, Option<Timestamp>), Problem> {
    let read = |name, text: Option<String>, in_day| {
        let read = |text: String| {
            moment(text.trim(), in_day).ok_or_else(|| {
                let forms = "2027-01-31T09:30:00Z (with Z or an offset), 2027-01-31 or 2h";
                Problem::bad_request(format!("{name}: {text:?} is not a time; write it as {forms}"))
            })
        };
        text.map(read).transpose()
    };
    Ok((read("since", since, civil::Time::MIN)?, read("until", until, civil::Time::MAX)?))
}

fn moment(text: &str, in_day: civil::Time) -> Option<Timestamp> {
    let date = || {
        civil::Date::strptime("%F", text)
            .ok()?
            .to_datetime(in_day)
            .to_zoned_datetime(TimeZone::UTC)
            .ok()
    };
    let age = || {
        time::now()
            .checked_sub(Span::try_from(text.trim_end_matches("ago").to_owned()).ok()?.0)
            .ok()
    };
    // An offset's `+` that was not escaped arrives as a space.
    let with_plus =
        || text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok());
    text.parse().ok().or_else(with_plus).or_else(|| Some(date()?.timestamp())).or_else(age)
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[serde(alias = "desc")]
    Newest,
    #[serde(alias = "asc")]
    Oldest,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// By arrival. Newest first by default.
    #[param(inline)]
    order: Option<Order>,
    /// 100 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    #[param(value_type = Option<String>)]
    cursor: Option<MessageId>,
}

impl Paging {
    pub fn read(&self) -> Result<Page, Problem> {
        match self.limit.unwrap_or(100) {
            limit @ 1..=MAX_LIMIT => Ok(Page {
                newest_first: self.order != Some(Order::Oldest),
                after: self.cursor,
                limit,
            }),
            _ => Err(Problem::bad_request(format!("limit: must be between 1 and {MAX_LIMIT}"))),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Listing<T> {
    items: Vec<T>,
    /// Give this as `cursor` for the next page. Null on the last. A search with `q` or `where` looks
    /// for about a second, so its page may be short, or empty, and still have one.
    next_cursor: Option<String>,
}

impl<T> Listing<T> {
    pub fn new(items: impl IntoIterator<Item = T>, next: Option<MessageId>) -> Self {
        Self { items: items.into_iter().collect(), next_cursor: next.map(String::from) }
    }
}
