//! What became of each source in recent builds, for `cargo cuda cache`.

use crate::files;
use engine::{DiskStore, Job, Record};

const LOG: &str = "journal";

/// One source in one build.
pub struct Event {
    /// Seconds since 1970.
    pub time: u64,
    /// The source's absolute path.
    pub source: String,
    /// The name of its variant, or empty.
    pub variant: String,
    /// Why it was compiled; nothing if it came from the cache.
    pub rebuilt: Option<String>,
}

impl Event {
    pub(crate) fn now(job: &Job, rebuilt: Option<String>) -> Event {
        let time = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        Event {
            time,
            source: files::text(&files::absolute(job.source.as_ref())),
            variant: job.variant.clone(),
            rebuilt,
        }
    }
}

pub(crate) fn append(store: &DiskStore, events: &[Event]) {
    let mut rows = Record::default();
    for event in events {
        rows.push(&[
            &event.time.to_string(),
            &event.source,
            &event.variant,
            event.rebuilt.as_deref().unwrap_or_default(),
        ]);
    }
    store.append_to_log(LOG, &rows);
}

/// The recent events, oldest first.
#[cfg(feature = "tool")]
pub fn read(store: &DiskStore) -> Vec<Event> {
    let event = |row: Vec<String>| {
        let [time, source, variant, reason] = row.try_into().ok()?;
        Some(Event {
            time: time.parse().ok()?,
            source,
            variant,
            rebuilt: Some(reason).filter(|reason| !reason.is_empty()),
        })
    };
    store.log(LOG).rows().into_iter().filter_map(event).collect()
}
