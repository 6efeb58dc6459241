//! Finds every problem of a file, by taking each culprit out and reading what is left.

use super::{Error, Node, Place, Value};

const MAX_PROBLEMS: usize = 100;

/// `read` is told whether the tree is still whole. `known` are the problems that parsing found.
pub fn every_problem<T>(
    mut root: Node,
    mut known: Vec<Error>,
    read: impl Fn(&Node, bool) -> Result<T, Error>,
) -> Result<T, Vec<Error>> {
    // What has lost a part is no longer to blame for lacking it.
    let mut spoiled = Vec::new();
    for place in known.iter().filter_map(|it| it.place) {
        root.remove(place, &mut spoiled);
    }
    while known.len() < MAX_PROBLEMS {
        let error = match read(&root, known.is_empty()) {
            Ok(value) if known.is_empty() => return Ok(value),
            Ok(_) => break,
            Err(error) => error,
        };
        let place = error.place;
        if place.is_none_or(|it| !spoiled.contains(&it)) {
            known.push(error);
        }
        if !place.is_some_and(|place| root.remove(place, &mut spoiled)) {
            break;
        }
    }
    known.sort_by_key(|it| it.place);
    Err(known)
}

impl Node {
    /// Removes the innermost entry or item at `place`, wherever aliases repeat it, and says whether there was one.
    fn remove(&mut self, place: Place, spoiled: &mut Vec<Place>) -> bool {
        let mut found = false;
        let mut stays = |key: Option<&Node>, value: &mut Node| {
            let inside = value.remove(place, spoiled);
            let itself =
                !inside && (value.place == place || key.is_some_and(|it| it.place == place));
            found |= inside || itself;
            !itself
        };
        match &mut self.value {
            Value::List(items) => items.retain_mut(|item| stays(None, item)),
            Value::Map(entries) => entries.retain_mut(|(key, value)| stays(Some(key), value)),
            _ => {}
        }
        spoiled.extend(found.then_some(self.place));
        found
    }
}
