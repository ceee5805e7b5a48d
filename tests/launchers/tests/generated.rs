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

#[test]
fn variants_share_a_struct_unless_its_layout_differs() {
    use launcher_tests::kernels::{sized_2, sized_3};
    assert_eq!(std::any::TypeId::of::<sized_2::Point>(), std::any::TypeId::of::<sized_3::Point>());
    assert_eq!((size_of::<sized_2::Tile>(), size_of::<sized_3::Tile>()), (8, 12));
    assert_eq!((sized_2::Stride::Whole.0, sized_3::Stride::Whole.0), (2, 3));
}

#[test]
fn a_template_gives_the_kernel_for_its_arguments() {
    use launcher_tests::kernels::templates::{Module, OpsConvertTypes, Rounding, ScaleTypes};
    let name = |index: Option<usize>| index.map(|index| Module::KERNELS[index].name);
    assert_eq!([4, 3].map(|n| name(<f32 as ScaleTypes>::kernel(n))), [Some("scale_float_4"), None]);
    let converted = name(<f32 as OpsConvertTypes<i32>>::kernel((Rounding::Down, true)));
    assert_eq!((converted, Rounding::Up.0), (Some("ops_convert_float_int_ops_Rounding_0_true"), 5));
}

#[test]
#[cfg(cuda_module = "kernels::hopper")]
fn a_limited_module_has_a_cfg_if_it_was_built() {
    assert_eq!(launcher_tests::kernels::hopper::ARCHS, ["sm_90"]);
    assert_eq!([cfg!(cuda_module = "hopper"), cfg!(cuda_module = "future")], [true, false]);
}
