//! matrixMul, compiled by clang with a pass that makes it print each call and launch.

#[allow(dead_code)]
#[path = "../../matrix-mul/src/lib.rs"]
mod matrix_mul;

fn main() -> Result<(), String> {
    if matrix_mul::introduce() {
        matrix_mul::multiply_and_check(100, 200, 300, 2)?;
        println!("100x200 times 200x300: equal to the CPU's result");
    }
    Ok(())
}
