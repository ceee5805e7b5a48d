//! The names of a build script's outputs.

use crate::error::{Error, ErrorKind, Result};
use engine::lock;
use std::sync::Mutex;

/// Runs `work`, which writes the file `{name}.{ending}`. A second call for that file would replace the first's result.
pub fn claiming(name: &str, ending: &str, work: &dyn Fn() -> Result<()>) -> Result<()> {
    static CLAIMED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
    if name.is_empty() || name.starts_with(['-', '.']) || !is_plain || name.ends_with(".a") {
        return Err(Error::new(ErrorKind::InvalidSetting, format!("{name:?} cannot name the output"))
            .help("use letters, digits, `_` and `-`, without `lib` or an ending: \"kernels\""));
    }
    let (file, mut claimed) = (format!("{name}.{ending}"), lock(&CLAIMED));
    if claimed.contains(&file) {
        return Err(Error::new(
            ErrorKind::InvalidSetting,
            format!("this build script already made an output named {name:?}"),
        )
        .help("give each call a name of its own, or put all the sources in one `Build`"));
    }
    claimed.push(file.clone());
    drop(claimed);
    // After a failure, a script may try again with other settings.
    work().inspect_err(|_| lock(&CLAIMED).retain(|known| *known != file))
}
