//! A job's last build: to order its actions by their durations, and to explain the next rebuild.

use crate::digest::Digest;
use crate::files;
use crate::job::Job;
use crate::manifest::{Manifest, StoredInputs};
use crate::record::Record;
use crate::store::Store;
use std::collections::HashMap;
use std::time::Duration;

pub struct History {
    key: Option<Digest>,
    record: Option<Record>,
    /// By the action's name.
    pub durations: HashMap<String, Duration>,
}

impl History {
    pub fn load(store: &dyn Store, job: &Job) -> History {
        let source = files::text(&files::absolute(&files::path(&job.source)));
        let key = job.history.as_ref().map(|name| Digest::of_list(["last build", name, &source, &job.variant]));
        let (record, mut durations) = (key.and_then(|key| store.record(key)), HashMap::new());
        record.as_ref().unwrap_or(&Record::default()).each(&mut |row| {
            if let ["duration", action, millis] = *row {
                durations.insert(action.to_owned(), Duration::from_millis(millis.parse().unwrap_or(0)));
            }
        });
        History { key, record, durations }
    }

    /// Records the build that has just ended, and says why the one before did not serve.
    pub fn replace(&self, manifest: &Manifest, stored: &StoredInputs) -> String {
        if let Some(key) = self.key {
            let mut record = Record::default();
            for (action, duration) in &self.durations {
                record.push(&["duration", action, &duration.as_millis().to_string()]);
            }
            manifest.write(&mut record, stored);
            stored.store.put_record(key, &record);
        }
        self.record.as_ref().map_or("first build".to_owned(), |earlier| manifest.explain(earlier, stored))
    }
}
