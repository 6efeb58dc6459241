//! Query parameters that choose messages, and pages of them.

use jiff::{Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Problem;
use crate::{
    channel::{MessageId, Name, Stage, time},
    setting::Span,
    store::search::{Filter, Page},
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
}

impl LetterFilter {
    pub fn read(self) -> Result<Filter, Problem> {
        let (since, until) = period(self.since, self.until)?;
        let Self { channel, destination, stage, cause, key, id, .. } = self;
        let (channel, destination) = (channel.map(Name::from), destination.map(Name::from));
        Ok(Filter { channel, destination, stage, cause, key, id, since, until })
    }

    /// For a bulk change, which must say so if it means everything.
    pub fn read_for_change(self, all: &All) -> Result<Filter, Problem> {
        if self == Self::default() && all.all != Some(true) {
            return Err(Problem::bad_request(
                "give a filter, or all=true to change every dead letter",
            ));
        }
        self.read()
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct All {
    /// Must be true if no filter is given.
    all: Option<bool>,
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
    /// Asks for one more than is shown, to know whether another page follows.
    pub fn read(&self) -> Result<Page, Problem> {
        match self.limit.unwrap_or(100) {
            limit @ 1..=MAX_LIMIT => Ok(Page {
                newest_first: self.order != Some(Order::Oldest),
                after: self.cursor,
                limit: limit + 1,
            }),
            _ => Err(Problem::bad_request(format!("limit: must be between 1 and {MAX_LIMIT}"))),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Listing<T> {
    items: Vec<T>,
    /// Give this as `cursor` for the next page. Null on the last.
    next_cursor: Option<String>,
}

impl<T> Listing<T> {
    pub fn new<F>(
        mut found: Vec<F>,
        page: Page,
        id: fn(&F) -> MessageId,
        show: impl Fn(&F) -> T,
    ) -> Self {
        let more = found.len() == page.limit && found.pop().is_some();
        let next_cursor = found.last().filter(|_| more).map(|last| id(last).to_string());
        Self { items: found.iter().map(show).collect(), next_cursor }
    }
}
