//! The one description of what a result depends on. It gives the key, the reason for a rebuild, and what to watch.

use crate::digest::Digest;
use crate::disk::Disk;
use crate::inputs::Inputs;
use crate::lock;
use crate::record::Record;
use crate::store::Store;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// Something that is known before a tool runs: its name in words, such as `the flags`, and its value.
pub type Fact = (&'static str, String);

/// All that a job's results depend on.
#[derive(Clone, Default)]
pub struct Manifest {
    /// What is known beforehand, in groups that jobs share. It makes the key.
    pub(crate) facts: Vec<Arc<Facts>>,
    /// What the tools saw, in groups that jobs share. It is compared with the file system after a look-up by key.
    pub inputs: Vec<Arc<Inputs>>,
}

pub(crate) struct Facts {
    list: Vec<Fact>,
    pub digest: Digest,
}

impl Facts {
    pub fn new(list: Vec<Fact>) -> Arc<Facts> {
        let mut record = Record::default();
        list.iter().for_each(|(name, value)| record.push(&[name, value]));
        Arc::new(Facts { list, digest: Digest::of(record.text()) })
    }
}

impl Manifest {
    /// The key that its results are stored under.
    pub fn key(&self) -> Digest {
        Digest::of_list(self.facts.iter().map(|facts| facts.digest.to_string()))
    }

    fn all_facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.iter().flat_map(|facts| &facts.list)
    }

    /// Adds its rows to a record.
    pub(crate) fn write(&self, record: &mut Record, stored: &StoredInputs) {
        self.all_facts().for_each(|(name, value)| record.push(&["fact", name, value]));
        self.inputs.iter().for_each(|inputs| record.push(&["inputs", &stored.put(inputs).to_string()]));
    }

    /// Why the results of an `earlier` manifest, as [`write`](Self::write) left it, did not serve.
    pub(crate) fn explain(&self, earlier: &Record, stored: &StoredInputs) -> String {
        let (mut changed_fact, mut changed_input) = (None, None);
        earlier.each(&mut |row| match *row {
            ["fact", name, old] if changed_fact.is_none() => {
                changed_fact = self.all_facts().find(|(known, new)| *known == name && new != old).map(|(_, new)| {
                    match Digest::parse(new).filter(|_| new.len() == 32) {
                        Some(_) => format!("{name} changed"),
                        None => format!("{name} changed from [{old}] to [{new}]"),
                    }
                });
            }
            ["inputs", digest] if changed_input.is_none() => {
                let inputs = Digest::parse(digest).and_then(|digest| stored.load(digest));
                changed_input = inputs.and_then(|inputs| inputs.find_change(&stored.disk, &|_| true));
            }
            _ => {}
        });
        let doubt = || self.inputs.iter().find_map(|inputs| inputs.doubt()).map(String::from);
        let reason = changed_input.map(|change| change.to_string()).or(changed_fact).or_else(doubt);
        reason.unwrap_or_else(|| "its result was not in the cache".to_owned())
    }
}

/// Groups of inputs in a store. One that many jobs share is written and checked once.
pub(crate) struct StoredInputs<'a> {
    pub store: &'a dyn Store,
    pub disk: Disk,
    /// By the group's address. Holding the group keeps another from getting that address.
    written: Mutex<HashMap<usize, (Arc<Inputs>, Digest)>>,
}

impl<'a> StoredInputs<'a> {
    pub fn new(store: &'a dyn Store, disk: Disk) -> Self {
        StoredInputs { store, disk, written: Mutex::default() }
    }

    pub fn put(&self, inputs: &Arc<Inputs>) -> Digest {
        let write = || (inputs.clone(), self.store.put_blob(inputs.to_record().text().as_bytes()));
        lock(&self.written).entry(Arc::as_ptr(inputs).addr()).or_insert_with(write).1
    }

    fn load(&self, digest: Digest) -> Option<Inputs> {
        Some(Inputs::from_record(&Record::parse(&String::from_utf8(self.store.blob(digest)?).ok()?)))
    }

    /// The group, if it is complete and the file system still agrees with it.
    pub fn unchanged(&self, digest: Digest, checked: &Checked) -> Option<Arc<Inputs>> {
        let holds = |inputs: &Inputs| inputs.doubt().is_none() && inputs.find_change(&self.disk, &|_| true).is_none();
        lock(checked).entry(digest).or_insert_with(|| self.load(digest).filter(holds).map(Arc::new)).clone()
    }
}

/// The answers of [`StoredInputs::unchanged`], for as long as the caller trusts them.
pub(crate) type Checked = Mutex<HashMap<Digest, Option<Arc<Inputs>>>>;
