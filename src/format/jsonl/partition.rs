//! Adding the columns of a file's folders to its JSON records.
//!
//! They are written into the record's text, so that every type sees them, also a `RawValue`.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::parse;
use crate::storage::partition::PartitionColumn;

/// The members to add to each object of one file.
#[derive(Clone)]
pub(crate) struct Members {
    all: Vec<Member>,
    max_depth: usize,
}

#[derive(Clone)]
struct Member {
    name: String,
    /// The name in quotes, and the whole member.
    key: String,
    text: String,
}

impl Members {
    /// The columns, spelled as `T` takes them.
    pub fn new<T: DeserializeOwned>(columns: &[PartitionColumn], max_depth: usize) -> Self {
        Self { all: columns.iter().filter_map(Member::new::<T>).collect(), max_depth }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// A record that is no object stays as it is, and one with a field of the same name keeps its own.
    pub fn add_to(&self, record: &mut Bytes) {
        let is_object = !self.all.is_empty() && record.trim_ascii_start().starts_with(b"{");
        let Some(open) = record.trim_ascii_end().strip_suffix(b"}").filter(|_| is_object) else {
            return;
        };
        let is_mentioned =
            |member: &Member| memchr::memmem::find(open, member.key.as_bytes()).is_some();
        let own: BTreeMap<String, IgnoredAny> = match self.all.iter().any(is_mentioned) {
            true => parse(record, self.max_depth).unwrap_or_default(),
            false => BTreeMap::new(),
        };
        let (mut longer, mut is_empty) = (open.to_vec(), open.trim_ascii() == b"{");
        for member in self.all.iter().filter(|member| !own.contains_key(&member.name)) {
            longer.extend((!std::mem::take(&mut is_empty)).then_some(b','));
            longer.extend(member.text.as_bytes());
        }
        longer.push(b'}');
        *record = longer.into();
    }
}

impl Member {
    /// A folder does not say whether `2024` is a number or text, so `T` is tried on each spelling. A
    /// type that allows no unknown field goes without the column.
    fn new<T: DeserializeOwned>(column: &PartitionColumn) -> Option<Self> {
        let key = json!(column.name).to_string();
        let text = json!(column.value);
        let scalar = column.value.as_ref().and_then(|value| serde_json::from_str(value).ok());
        let scalar = scalar.filter(|value: &Value| value.is_number() || value.is_boolean());
        let spellings = if column.is_integer { [scalar, Some(text)] } else { [Some(text), scalar] };
        let members =
            Vec::from_iter(spellings.iter().flatten().map(|value| format!("{key}:{value}")));
        let is_refused = |member: &str, why| {
            serde_json::from_str::<T>(&format!("{{{member}}}"))
                .is_err_and(|error| error.to_string().starts_with(why))
        };
        let fitting = members.iter().find(|member| !is_refused(member, "invalid type"));
        let text = fitting.unwrap_or(&members[0]).clone();
        (!is_refused(&text, "unknown field")).then(|| Self { name: column.name.clone(), key, text })
    }
}
