//! Reasons to refuse a compiler without running it: the toolkit's limits, and a plugin's LLVM.

use super::{Family, Host};
use crate::files;
use crate::options::Options;
use crate::settings::Compiler;
use crate::toolkit::Toolkit;

/// A reason, in words.
pub enum Objection {
    Plugin(String),
    Version(String),
}

pub fn objection(toolkit: &Toolkit, options: &Options, host: &Host) -> Option<Objection> {
    for (plugin, _) in &options.plugins {
        match llvm_of(&String::from_utf8_lossy(&std::fs::read(plugin).ok()?)) {
            _ if host.family != Family::Clang => {
                return Some(Objection::Plugin("only clang can load a pass plugin".into()));
            }
            Some(llvm) if llvm != host.version.0 => {
                return Some(Objection::Plugin(format!(
                    "the plugin {} was built for LLVM {llvm}",
                    files::name(plugin)
                )));
            }
            _ => {}
        }
    }
    let unchecked = options.compiler == Compiler::Clang || options.allows_any_compiler();
    let newest = newest(toolkit, host.family).filter(|_| !unchecked)?;
    match host.family {
        Family::Msvc if host.version.0 * 100 + host.version.1 > newest => {
            Some(Objection::Version(format!("this toolkit accepts MSVC up to {}.{}", newest / 100, newest % 100)))
        }
        Family::Gcc | Family::Clang if host.version.0 > newest => {
            Some(Objection::Version(format!("this toolkit accepts {} up to {newest}", host.family)))
        }
        _ => None,
    }
}

/// The newest major version that the toolkit accepts; for MSVC, the newest `_MSC_VER`.
pub fn newest(toolkit: &Toolkit, family: Family) -> Option<u64> {
    let header = toolkit.include_dirs().iter().find_map(|dir| files::read_text(&dir.join("crt/host_config.h")).ok());
    read_limit(&header?, family)
}

/// Each limit is the condition of the `#if` before the `#error` that names the family.
fn read_limit(header: &str, family: Family) -> Option<u64> {
    let (complaint, name) = match family {
        Family::Gcc => ("unsupported GNU version", "__GNUC__ >"),
        Family::Clang => ("unsupported clang version", "__clang_major__ >"),
        Family::Msvc => ("unsupported Microsoft Visual Studio version", "_MSC_VER >"),
    };
    let (_, bound) = header.split_once(complaint)?.0.rsplit_once("#if")?.1.split_once(name)?;
    files::numbers(bound).first()?.checked_sub(u64::from(bound.starts_with('=')))
}

/// The LLVM that a plugin links to, if it links to one.
fn llvm_of(plugin: &str) -> Option<u64> {
    let after = |name| {
        plugin.split(name).skip(1).find_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
    };
    after("libLLVM-").or_else(|| after("libLLVM.so."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_has_its_own_limit() {
        let header = "#if __GNUC__ > 31\n#error unsupported GNU version\n#if (__clang_major__ >= 9)\n#error unsupported other clang version\n\
                      #if (__clang_major__ >= 41) || (__clang_major__ < 3)\n#error unsupported clang version\n\
                      #if _MSC_VER < 1910 || _MSC_VER >= 1950\n#error unsupported Microsoft Visual Studio version\n";
        assert_eq!(
            [Family::Gcc, Family::Clang, Family::Msvc].map(|family| read_limit(header, family)),
            [Some(31), Some(40), Some(1949)]
        );
        assert_eq!(read_limit("a header of another shape", Family::Gcc), None);
    }
}
