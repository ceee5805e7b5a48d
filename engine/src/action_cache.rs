//! Single actions in the store, by their command and the content of their inputs.

use crate::action::{Call, Reuse};
use crate::digest::Digest;
use crate::hooks::{Fingerprint, Hooks};
use crate::inputs::Inputs;
use crate::job::Recipe;
use crate::job_cache::{digests, list};
use crate::manifest::{Checked, StoredInputs};
use crate::record::Record;
use std::sync::Arc;

/// The place of one call in the store.
pub struct Entry<'a> {
    call: &'a Call<'a>,
    hooks: &'a dyn Hooks,
    stored: &'a StoredInputs<'a>,
    key: Digest,
    /// The exact digests of the inputs, for messages that hold for this layout alone.
    layout: String,
}

/// What a call left.
pub struct Product {
    pub messages: String,
    /// The files that it read from outside the job's folder.
    pub read: Vec<String>,
    /// The content of each output, with its digest if that is known.
    pub outputs: Vec<(Vec<u8>, Option<Digest>)>,
}

impl<'a> Entry<'a> {
    /// Nothing, if the action is never reused.
    pub fn of(call: &'a Call, recipe: &'a Recipe, inputs: &[Fingerprint], stored: &'a StoredInputs) -> Option<Self> {
        let exact: Vec<Digest> = inputs.iter().map(|input| input.exact).collect();
        let content = match call.action.reuse {
            Reuse::Never => return None,
            Reuse::SameInputs => exact.clone(),
            Reuse::AnyLayout => inputs.iter().map(|input| input.without_layout).collect(),
        };
        let command = call.action.describe(call.source, call.id);
        let key = Digest::of_list([recipe.tools.digest.to_string(), command, list(&content)]);
        Some(Entry { call, hooks: &*recipe.hooks, stored, key, layout: list(&exact) })
    }

    pub fn load(&self) -> Option<Product> {
        let row = self.stored.store.record(self.key)?.rows().pop()?;
        let [inputs, outputs, layout, messages, read @ ..] = &row[..] else { return None };
        let checked = Checked::default();
        digests(inputs).try_for_each(|digest| self.stored.unchanged(digest, &checked).map(drop))?;
        let messages = match layout.as_str() {
            "any" => self.hooks.attach_messages(self.call, messages)?,
            layout => (layout == self.layout).then(|| messages.clone())?,
        };
        let blob = |digest| Some((self.stored.store.blob(digest)?, Some(digest)));
        let outputs: Vec<_> = digests(outputs).map(blob).collect::<Option<_>>()?;
        (outputs.len() == self.call.action.outputs.len()).then(|| Product { messages, read: read.to_vec(), outputs })
    }

    /// `inputs` are the observations of what the call read. Fills in the digests of its outputs.
    pub fn save(&self, product: &mut Product, inputs: &[Arc<Inputs>]) {
        let store = self.stored.store;
        let outputs: Vec<Digest> =
            product.outputs.iter_mut().map(|(bytes, digest)| *digest.insert(store.put_blob(bytes))).collect();
        let inputs: Vec<Digest> = inputs.iter().map(|inputs| self.stored.put(inputs)).collect();
        let ignores_layout = self.call.action.reuse == Reuse::AnyLayout;
        let detached = if ignores_layout { self.hooks.detach_messages(self.call, &product.messages) } else { None };
        let (inputs, outputs) = (list(&inputs), list(&outputs));
        let mut row = match &detached {
            Some(messages) => vec![&*inputs, &outputs, "any", messages],
            None => vec![&*inputs, &outputs, &self.layout, &product.messages],
        };
        row.extend(product.read.iter().map(String::as_str));
        store.put_record(self.key, &Record::of(&row));
    }
}
