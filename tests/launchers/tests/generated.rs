//! What can be seen of the generated code without a GPU.

use launcher_tests::kernels::{basic, kinds};

#[test]
fn kernels_have_readable_names() {
    let mut names: Vec<_> = kinds::Module::KERNELS.iter().map(|kernel| kernel.name).collect();
    names.sort_unstable();
    let expected = "awkward_names before_hopper bit_fields by_pointer by_value choices echo_float echo_short from_hopper \
                    grid_constant hidden indirect integers outer_inner_nested overloaded_double overloaded_float records \
                    scaled_float_2 scaled_unsigned_int_3 small_floats untyped_memory use_variables vectors";
    assert_eq!(names.join(" "), expected);
}

#[test]
fn structs_have_the_layout_of_cxx() {
    assert_eq!((size_of::<kinds::Shape>(), align_of::<kinds::Shape>()), (64, 32));
    assert_eq!(std::mem::offset_of!(kinds::Shape, weight), 48);
    assert_eq!((size_of::<kinds::Packed>(), align_of::<kinds::Packed>()), (5, 1));
    assert_eq!((align_of::<kinds::float4>(), align_of::<kinds::int3>(), align_of::<kinds::double2>()), (16, 4, 16));
    assert_eq!(align_of::<kinds::Point>(), 4);
    assert_eq!((kinds::Mode::Subtract.0, kinds::Sign::Negative.0), (200, -1));
}

#[test]
fn a_struct_of_two_files_is_one_type() {
    assert_eq!(std::any::TypeId::of::<basic::Point>(), std::any::TypeId::of::<kinds::Point>());
}
