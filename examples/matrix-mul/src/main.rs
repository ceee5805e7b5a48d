fn main() -> Result<(), String> {
    matrix_mul::demonstrate()
}
