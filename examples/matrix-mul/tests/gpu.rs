#[test]
#[ignore = "needs a GPU"]
fn products_of_any_size_equal_the_cpus() {
    for (rows, inner, columns) in [(1, 1, 1), (32, 32, 32), (33, 65, 31), (7, 1000, 3), (300, 200, 500)] {
        let speed = matrix_mul::multiply_and_check(rows, inner, columns, 2).unwrap();
        assert!(speed > 0.0);
    }
}
