//! A CUDA release, such as 12.9.

use anyhow::{Error, Result, bail};
use cuda_build::Toolkit;
use std::{fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub major: u64,
    pub minor: u64,
}

impl Release {
    pub fn of(toolkit: &Toolkit) -> Self {
        Release { major: toolkit.version().major, minor: toolkit.version().minor }
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match cuda_build::tool::parse_release(text) {
            Some((major, minor, false)) => Ok(Release { major, minor }),
            Some((major, minor, true)) => {
                bail!("toolkits are chosen by release, without the update in `{text}`\nhelp: write {major}.{minor}")
            }
            _ => bail!("`{text}` is not a CUDA release\nhelp: give the major and minor version, such as 12.9 or 13.0"),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_two_numbers_however_it_is_typed() {
        for text in ["12.10", " v12.10\r", "CUDA-12.10", "+12.10"] {
            assert_eq!(text.parse::<Release>().unwrap(), Release { major: 12, minor: 10 });
        }
        for text in ["12", "12.9.1", "../12.9", "12.x", ""] {
            assert!(text.parse::<Release>().is_err(), "{text}");
        }
    }
}
