//! `since` and `until`, as people type them.

use jiff::{Timestamp, civil, tz::TimeZone};

use super::Problem;
use crate::{channel::time, setting::Span};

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
