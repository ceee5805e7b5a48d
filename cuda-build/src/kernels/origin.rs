//! The PTX and the command that each cubin came from, for `cargo cuda kernels`. A cubin itself records no spills.

use crate::files;
use engine::{Action, Arg, Digest, Driver, Exit, Record, Tool};
use std::sync::Arc;

/// A fatbin may pad a cubin with zeros.
fn key(cubin: &[u8]) -> Digest {
    let length = cubin.iter().rposition(|byte| *byte != 0).unwrap_or(0);
    Digest::of(format!("origin {}", Digest::of(&cubin[..length])))
}

/// A driver for a `ptxas` action that does as `inner` does, or as the action itself, and then records the origin.
pub fn recording(action: &Action, inner: Option<Driver>) -> Option<Driver> {
    let ([ptx], [cubin], Tool::Program(program)) = (&action.inputs[..], &action.outputs[..], &action.tool) else {
        return inner;
    };
    let options = action.args.iter().filter_map(Arg::text).filter(|arg| *arg != "-o").map(String::from);
    let command: Vec<String> = [files::text(program)].into_iter().chain(options).collect();
    let (ptx, cubin) = (ptx.clone(), cubin.clone());
    Some(Arc::new(move |call, workers| {
        let exit = inner.as_ref().map_or_else(|| workers.run(call.action, None), |inner| inner(call, workers))?;
        if matches!(exit, Exit::Succeeded(_)) {
            let blob = workers.store.put_blob(&files::read(&call.dir.join(&ptx))?).to_string();
            let row: Vec<&str> = [&blob].into_iter().chain(&command).map(String::as_str).collect();
            workers.store.put_record(key(&files::read(&call.dir.join(&cubin))?), &Record::of(&row));
        }
        Ok(exit)
    }))
}

/// The PTX of a cubin, and the words of its `ptxas` without any file.
#[cfg(feature = "tool")]
pub fn find(store: &dyn engine::Store, cubin: &[u8]) -> Option<(Vec<u8>, Vec<String>)> {
    let row = store.record(key(cubin))?.rows().pop()?;
    Some((store.blob(Digest::parse(row.first()?)?)?, row[1..].to_vec()))
}
