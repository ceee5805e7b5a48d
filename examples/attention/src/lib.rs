//! One kernel template, built for two sizes of head and three element types, and called from generic Rust.

use cudarc::driver::{CudaSlice, CudaStream, DeviceRepr, LaunchConfig, ValidAsZeroBits};
use std::error::Error;
use std::sync::Arc;

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}
pub use kernels::attention_d32::Mask;
use kernels::{attention_d32 as d32, attention_d64 as d64};

/// The element types that build.rs names.
pub trait Element: d32::AttendTypes + d64::AttendTypes + DeviceRepr + ValidAsZeroBits {}
impl<T: d32::AttendTypes + d64::AttendTypes + DeviceRepr + ValidAsZeroBits> Element for T {}

pub struct Attention {
    stream: Arc<CudaStream>,
    d32: d32::Module,
    d64: d64::Module,
}

impl Attention {
    pub fn load(stream: Arc<CudaStream>) -> Result<Self, Box<dyn Error>> {
        Ok(Attention { d32: d32::Module::load(stream.context())?, d64: d64::Module::load(stream.context())?, stream })
    }

    /// The queries, keys and values each have rows of `head` numbers.
    pub fn run<T: Element>(
        &self,
        head: u32,
        mask: Mask,
        [q, k, v]: [&CudaSlice<T>; 3],
    ) -> Result<CudaSlice<T>, Box<dyn Error>> {
        if q.len() != k.len() || q.len() != v.len() || !q.len().is_multiple_of(head as usize) {
            return Err("the inputs must have the same number of whole rows".into());
        }
        let (stream, length) = (&self.stream, u32::try_from(q.len())? / head.max(1));
        let config = LaunchConfig { grid_dim: (length, 1, 1), block_dim: (head, 1, 1), shared_mem_bytes: length * 4 };
        let (params, mut out) =
            (d32::Params { length, scale: (head as f32).sqrt().recip() }, stream.alloc_zeros(q.len())?);
        // SAFETY: each buffer has `length` rows, and each thread writes a number of its own.
        match head {
            32 => unsafe { self.d32.attend(stream, config, mask, q, k, v, &mut out, params)? },
            64 => unsafe { self.d64.attend(stream, config, mask, q, k, v, &mut out, params)? },
            _ => return Err("a head must have 32 or 64 numbers".into()),
        }
        Ok(out)
    }
}
