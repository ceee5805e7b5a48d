//! Whole jobs in the store. A key holds several variants, which differ in their inputs.

use crate::digest::Digest;
use crate::error::Result;
use crate::files;
use crate::job::{Job, Outcome};
use crate::manifest::{Checked, Manifest, StoredInputs};
use crate::record::Record;

/// The variants kept under one key, such as those of several branches.
const VARIANTS: usize = 8;

/// Puts the job's results in place, if a variant's inputs still hold.
pub fn restore(job: &Job, manifest: &Manifest, stored: &StoredInputs, checked: &Checked) -> Result<Option<Outcome>> {
    let variants = stored.store.record(manifest.key()).filter(|_| job.recipe.doubt.is_none()).unwrap_or_default();
    'variants: for variant in variants.rows() {
        let [inputs, results, messages @ ..] = &variant[..] else { continue };
        let inputs: Option<Vec<_>> = digests(inputs).map(|digest| stored.unchanged(digest, checked)).collect();
        let Some(inputs) = inputs.filter(|_| digests(results).count() == job.results.len()) else { continue };
        for (digest, (_, destination)) in digests(results).zip(&job.results) {
            let Some(bytes) = stored.store.blob(digest) else { continue 'variants };
            files::update(destination, &bytes)?;
        }
        let manifest = Manifest { inputs, ..manifest.clone() };
        return Ok(Some(Outcome {
            messages: messages.to_vec(),
            results: digests(results).collect(),
            manifest,
            rebuilt: None,
        }));
    }
    Ok(None)
}

pub fn save(outcome: &Outcome, stored: &StoredInputs) {
    let key = outcome.manifest.key();
    let inputs: Vec<Digest> = outcome.manifest.inputs.iter().map(|inputs| stored.put(inputs)).collect();
    let (inputs, results) = (list(&inputs), list(&outcome.results));
    let mut newest = vec![inputs.as_str(), results.as_str()];
    newest.extend(outcome.messages.iter().map(String::as_str));
    let (mut variants, mut count) = (Record::of(&newest), 1);
    stored.store.record(key).unwrap_or_default().each(&mut |older| {
        if older[0] != inputs && count < VARIANTS {
            variants.push(older);
            count += 1;
        }
    });
    stored.store.put_record(key, &variants);
}

/// Digests as one field.
pub fn list(digests: &[Digest]) -> String {
    digests.iter().map(|digest| format!("{digest} ")).collect()
}

/// The inverse of [`list`].
pub fn digests(field: &str) -> impl Iterator<Item = Digest> {
    field.split(' ').filter_map(Digest::parse)
}
