//! Multiplies random matrices on the GPU, and checks the product against the CPU's.

use std::ffi::{CStr, c_char, c_int};

unsafe extern "C" {
    safe fn matrix_mul_introduce() -> bool;
    fn matrix_mul(
        a: *const f32,
        b: *const f32,
        c: *mut f32,
        rows: c_int,
        inner: c_int,
        columns: c_int,
        repeats: c_int,
        milliseconds: *mut f32,
    ) -> *const c_char;
}

/// Prints what was built and where it will run. False if there is no GPU.
pub fn introduce() -> bool {
    matrix_mul_introduce()
}

/// Launches the kernel `repeats + 1` times, checks its result, and gives its speed in GFLOP/s.
pub fn multiply_and_check(rows: u16, inner: u16, columns: u16, repeats: u16) -> Result<f64, String> {
    let (m, k, n) = (usize::from(rows), usize::from(inner), usize::from(columns));
    let random = |count| (0..count).map(|_| fastrand::f32() * 2.0 - 1.0).collect::<Vec<_>>();
    let (a, b, mut c) = (random(m * k), random(k * n), vec![f32::NAN; m * n]);
    let mut milliseconds = 0.0;
    // SAFETY: the slices have the sizes that are passed, and a message is a static C string.
    unsafe {
        let error = matrix_mul(
            a.as_ptr(),
            b.as_ptr(),
            c.as_mut_ptr(),
            rows.into(),
            inner.into(),
            columns.into(),
            repeats.into(),
            &mut milliseconds,
        );
        if !error.is_null() {
            return Err(CStr::from_ptr(error).to_string_lossy().into_owned());
        }
    }
    for (index, found) in c.iter().enumerate() {
        let (row, column) = (index / n, index % n);
        let expected: f64 = (0..k).map(|i| f64::from(a[row * k + i]) * f64::from(b[i * n + column])).sum();
        let close = (f64::from(*found) - expected).abs() <= 1e-6 * k as f64;
        if !close {
            return Err(format!("element ({row}, {column}) is {found}, and should be {expected}"));
        }
    }
    Ok(2.0 * (m * k * n) as f64 * f64::from(repeats) / f64::from(milliseconds) / 1e6)
}

/// The whole example.
pub fn demonstrate() -> Result<(), String> {
    if introduce() {
        let speed = multiply_and_check(512, 384, 640, 100)?;
        println!("512x384 times 384x640: equal to the CPU's result, {speed:.0} GFLOP/s");
    }
    Ok(())
}
