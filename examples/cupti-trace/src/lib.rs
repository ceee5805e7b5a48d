//! Traces GPU work with CUPTI: kernels and copies from activity records, and API calls from a callback.

use cuda_sys::cupti::*;
use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::Mutex;

/// A kernel or a copy.
#[derive(Debug)]
pub struct Activity {
    /// The kernel's name, or the copy's direction.
    pub name: String,
    /// Nanoseconds.
    pub start: u64,
    /// Nanoseconds.
    pub end: u64,
    /// Zero for a kernel.
    pub bytes: u64,
}

/// All that was seen.
#[derive(Debug, Default)]
pub struct Trace {
    /// What the GPU did.
    pub activities: Vec<Activity>,
    /// The runtime's calls, with their arguments.
    pub calls: Vec<String>,
    /// The activities that CUPTI dropped, or could not time.
    pub lost: usize,
}

static TRACE: Mutex<Trace> = Mutex::new(Trace { activities: Vec::new(), calls: Vec::new(), lost: 0 });

/// Records need eight-byte alignment.
type Buffer = [u64; 1 << 17];

unsafe extern "C" fn give_buffer(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let memory: Box<Buffer> = vec![0; 1 << 17].try_into().expect("the length is the type's");
    // SAFETY: CUPTI passes three places to write to.
    unsafe { (*buffer, *size, *most_records) = (Box::into_raw(memory).cast(), size_of::<Buffer>(), 0) };
}

unsafe extern "C" fn take_buffer(_: cuda_sys::driver::CUcontext, _: u32, buffer: *mut u8, _: usize, filled: usize) {
    let mut record = null_mut();
    // SAFETY: the buffer is one of ours, and a record's kind tells its type. Later versions of
    // these records only add fields after those read here.
    unsafe {
        while cuptiActivityGetNextRecord(buffer, filled, &mut record) == CUPTI_SUCCESS {
            let activity = match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    let kernel = &*record.cast::<CUpti_ActivityKernel8>();
                    Activity {
                        name: readable(CStr::from_ptr(kernel.name)),
                        start: kernel.start,
                        end: kernel.end,
                        bytes: 0,
                    }
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    let copy = &*record.cast::<CUpti_ActivityMemcpy5>();
                    let name = match u32::from(copy.copyKind) {
                        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD => "copy to the GPU",
                        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH => "copy from the GPU",
                        _ => "other copy",
                    };
                    Activity { name: name.into(), start: copy.start, end: copy.end, bytes: copy.bytes }
                }
                _ => continue,
            };
            // CUPTI leaves a time at zero if it had no memory to take it.
            let mut trace = TRACE.lock().unwrap();
            match activity.start == 0 || activity.end == 0 {
                true => trace.lost += 1,
                false => trace.activities.push(activity),
            }
        }
        drop(Box::from_raw(buffer.cast::<Buffer>()));
    }
}

fn readable(symbol: &CStr) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params();
    let name = cpp_demangle::Symbol::new(symbol.to_bytes())
        .ok()
        .and_then(|symbol| symbol.demangle_with_options(&options).ok());
    name.unwrap_or_else(|| symbol.to_string_lossy().into_owned())
}

#[allow(non_upper_case_globals)]
unsafe extern "C" fn on_call(_: *mut c_void, _: CUpti_CallbackDomain, id: CUpti_CallbackId, data: *const c_void) {
    // SAFETY: in the runtime's domain the data has this type, and the id tells its parameters' type.
    let call = unsafe {
        let data = &*data.cast::<CUpti_CallbackData>();
        match id {
            _ if data.callbackSite != CUPTI_API_ENTER => return,
            CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020 => {
                format!("cudaMalloc(size: {})", (*data.functionParams.cast::<cudaMalloc_v3020_params>()).size)
            }
            CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy_v3020 => {
                let copy = &*data.functionParams.cast::<cudaMemcpy_v3020_params>();
                format!("cudaMemcpy(count: {}, kind: {})", copy.count, copy.kind)
            }
            _ => return,
        }
    };
    TRACE.lock().unwrap().calls.push(call);
}

const KINDS: [CUpti_ActivityKind; 2] = [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY];

fn check(status: CUptiResult) -> Result<(), String> {
    if status == CUPTI_SUCCESS { Ok(()) } else { Err(format!("CUPTI error {status}")) }
}

/// Runs `work`, and gives what CUPTI saw of it. CUPTI allows one recording at a time.
pub fn record(work: impl FnOnce() -> Result<(), String>) -> Result<Trace, String> {
    let (mut subscriber, mut dropped) = (null_mut(), 0);
    // SAFETY: the callbacks have the types that CUPTI calls them with.
    unsafe {
        check(cuptiSubscribe(&mut subscriber, Some(on_call), null_mut()))?;
        let worked = check(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API))
            .and_then(|()| check(cuptiActivityRegisterCallbacks(Some(give_buffer), Some(take_buffer))))
            .and_then(|()| KINDS.iter().try_for_each(|kind| check(cuptiActivityEnable(*kind))))
            .and_then(|()| work());
        // The recording ends whatever came of it. A flush does not wait for the GPU.
        cuda_sys::runtime::cudaDeviceSynchronize();
        let ended = [
            cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED),
            cuptiActivityGetNumDroppedRecords(null_mut(), 0, &mut dropped),
            cuptiActivityDisable(KINDS[0]),
            cuptiActivityDisable(KINDS[1]),
            cuptiUnsubscribe(subscriber),
        ];
        let trace = std::mem::take(&mut *TRACE.lock().unwrap());
        worked.and(ended.into_iter().try_for_each(check)).map(|()| Trace { lost: trace.lost + dropped, ..trace })
    }
}

impl Trace {
    /// For each name: how often, how many bytes, and how many microseconds.
    pub fn totals(&self) -> std::collections::BTreeMap<&str, (u64, u64, f64)> {
        let mut totals = std::collections::BTreeMap::<_, (u64, u64, f64)>::new();
        for activity in &self.activities {
            let (count, bytes, time) = totals.entry(activity.name.as_str()).or_default();
            (*count, *bytes, *time) =
                (*count + 1, *bytes + activity.bytes, *time + microseconds(activity.end - activity.start));
        }
        totals
    }

    /// The trace-event JSON that Perfetto opens.
    pub fn to_json(&self) -> String {
        let origin = self.activities.iter().map(|activity| activity.start).min().unwrap_or(0);
        let event = |Activity { name, start, end, bytes }: &Activity| {
            let (at, length) = (microseconds(start - origin), microseconds(end - start));
            format!(
                r#"{{"name":{name:?},"ph":"X","pid":1,"tid":1,"ts":{at},"dur":{length},"args":{{"bytes":{bytes}}}}}"#
            )
        };
        format!("{{\"traceEvents\":[\n{}\n]}}\n", self.activities.iter().map(event).collect::<Vec<_>>().join(",\n"))
    }
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}
