//! Where the build cache is, and how large it may grow.

use crate::env::Env;
use crate::error::{Error, ErrorKind, Result};
use engine::{Digest, DiskStore};
use std::path::PathBuf;

/// Ours alone, wherever `CUDA_BUILD_CACHE` points. Every key holds the code that wrote it, so all releases share it.
const FOLDER: &str = "cuda-build-cache-1";
/// In `OUT_DIR`, for generated headers when there is no cache.
pub(crate) const OWN_HEADERS: &str = "cuda-build-headers";
pub(crate) const DEFAULT_CAP: u64 = 10 << 30;

/// Where the cache belongs, unless it is off or there is no home folder.
pub fn dir(env: &Env) -> Result<Option<PathBuf>> {
    // Not watched: the place of the cache cannot change a result.
    let base = match env.peek("CUDA_BUILD_CACHE") {
        Some(value) if ["off", "0", "false", "no"].iter().any(|word| value.eq_ignore_ascii_case(word)) => None,
        Some(value) if env.typed_path(value).is_relative() => {
            return Err(Error::new(
                ErrorKind::InvalidSetting,
                format!("CUDA_BUILD_CACHE is {value}, which would be another folder for each crate"),
            )
            .help("give an absolute path, or `off`"));
        }
        Some(value) => Some(env.typed_path(value)),
        None => env.user_dir("XDG_CACHE_HOME", ".cache"),
    };
    Ok(base.map(|base| base.join(FOLDER)))
}

/// Opens the cache, or a store that keeps nothing.
pub fn open(env: &Env) -> Result<DiskStore> {
    let cap = env.peek("CUDA_BUILD_CACHE_SIZE").map_or(Ok(DEFAULT_CAP), parse_size)?;
    Ok(DiskStore::open(dir(env)?, cap))
}

/// A folder with these headers, at a path that is the same for every build if possible.
pub fn header_folder(env: &Env, content: &[(String, Vec<u8>)]) -> Result<PathBuf> {
    let id = Digest::of_list(content.iter().map(|(name, bytes)| format!("{name}{}", Digest::of(bytes)))).short();
    let (store, name) = (open(env)?, format!("headers/{id}"));
    let fill = |dir: PathBuf| {
        content.iter().try_for_each(|(name, bytes)| store.update_file(&dir.join(name), bytes)).map(|()| dir)
    };
    match store.folder(&name).map(fill) {
        Some(Ok(dir)) => Ok(dir),
        _ => Ok(fill(env.out_dir()?.join(OWN_HEADERS).join(id))?),
    }
}

fn parse_size(text: &str) -> Result<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power =
        ["k", "m", "g", "t"].iter().position(|prefix| *prefix == unit.to_lowercase().trim_end_matches(['i', 'b']));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024f64.powi(power as i32 + 1)) as u64),
        _ => {
            Err(Error::new(ErrorKind::InvalidSetting, format!("CUDA_BUILD_CACHE_SIZE is {text}, which is not a size"))
                .help("give a number with a unit, such as 500M or 20G"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [("500M", 500 << 20), ("1.5 GiB", 3 << 29), ("20gb", 20 << 30), ("64k", 64 << 10)] {
            assert_eq!(parse_size(text).unwrap(), bytes);
        }
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..1000 {
            let (number, power) = (random.u64(1..5000), random.usize(..4));
            let unit = ["k", "M", "g", "T"][power].to_owned() + random.choice(["", "B", "iB", "b"]).unwrap();
            assert_eq!(
                parse_size(&format!("{number}{}{unit}", " ".repeat(power))).unwrap(),
                number << (10 * power + 10)
            );
            assert!(parse_size(&crate::noise(&mut random, &["1", ".", "é", " ", "-", "i", "b"])).is_err());
        }
        for text in ["10", "G", "-1G", "1,5G", "5 apples"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
