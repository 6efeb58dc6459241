//! How channels hand messages on to each other.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::{
    channels::ChannelSettings,
    yaml::{At, Error},
};

type Channels = IndexMap<String, At<ChannelSettings>>;

/// The channels that `name` hands on to, with the destinations that do.
fn targets<'a>(
    channels: &'a Channels,
    name: &str,
) -> impl Iterator<Item = (super::yaml::Place, &'a str)> {
    let destinations = channels.get(name).into_iter().flat_map(|it| it.1.destinations.values());
    destinations.filter_map(|At(place, it)| Some((*place, it.hands_on_to()?)))
}

pub fn check_cycles(channels: &Channels) -> Result<(), Error> {
    for start in channels.keys() {
        let (mut seen, mut paths) = (HashSet::new(), vec![vec![start.as_str()]]);
        while let Some(path) = paths.pop() {
            for (place, target) in targets(channels, path.last().unwrap_or(&"")) {
                let longer = [&path[..], &[target]].concat();
                if target == start {
                    return Err(
                        place.error(format!("these channels form a cycle: {}", longer.join(" → ")))
                    );
                }
                paths.extend(seen.insert(target).then_some(longer));
            }
        }
    }
    Ok(())
}

/// Every target exists, and every channel gets messages from somewhere.
pub fn check_ends(
    channels: &Channels,
    exists: impl Fn(&str) -> bool,
    alerts: Option<&At<String>>,
    whole: bool,
) -> Result<(), Error> {
    let handed_on = channels.keys().flat_map(|name| targets(channels, name));
    let fed: Vec<_> =
        handed_on.chain(alerts.map(|At(place, name)| (*place, name.as_str()))).collect();
    if let Some((place, name)) = fed.iter().find(|(_, name)| !exists(name)) {
        return Err(place.error(format!("there is no channel {name:?}")));
    }
    let unfed = channels
        .iter()
        .find(|(name, it)| whole && it.1.source.is_none() && fed.iter().all(|(_, it)| it != name));
    unfed.map_or(Ok(()), |(_, At(place, _))| {
        Err(place.error("`source` is missing, and no channel hands on to this one"))
    })
}

/// Gives each channel the `redact` paths of those that hand on to it.
pub fn inherit_redaction(channels: &mut Channels) {
    let mut changed = Vec::from_iter(channels.keys().cloned());
    while let Some(name) = changed.pop() {
        let paths = channels[&name].1.redact.clone();
        for target in Vec::from_iter(targets(channels, &name).map(|(_, it)| it.to_owned())) {
            let Some(At(_, channel)) = channels.get_mut(&target) else { continue };
            let new =
                Vec::from_iter(paths.iter().filter(|it| !channel.redact.contains(it)).cloned());
            changed.extend((!new.is_empty()).then_some(target));
            channel.redact.extend(new);
        }
    }
}
