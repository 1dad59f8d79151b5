use lockstep_results::{Device, StepResults, scan_lit_output};

const ROWS: &str = "\
[opencl:cpu][opencl:0] Intel(R) OpenCL, Some CPU @ 2GHz OpenCL 3.0 (Build 0) [2026.1]
[ext_oneapi_level_zero:gpu:0] Intel(R) Level-Zero, Intel(R) Graphics [0xe20b] 20.1.0 [1.6.3]
[hip:gpu] AMD HIP BACKEND, AMD Radeon gfx1031 [HIP 6.1]
[build:step] not a device, at all [really]
";

const BLOCKS: &str = "
Platforms: 2
Platform [#1]:
    Name     : Intel(R) OpenCL
        Device [#0]:
        Type              : cpu
        Name              : Some CPU @ 2GHz
<LOADER>[INFO]: a line from standard error
        Driver            : 2026.1
        info::device::sub_group_sizes: 16 4 8
        Architecture: x86_64
Platform [#2]:
    Version  : CUDA 12.6
    Name     : NVIDIA CUDA BACKEND
        Type              : gpu
        Name              : NVIDIA A10
        Driver            : CUDA 12.6
        Architecture: unknown
default_selector()      : gpu, NVIDIA CUDA BACKEND, NVIDIA A10 8.6 [CUDA 12.6]
    Name : of something else
";

fn devices(log: &str) -> Vec<Device> {
    StepResults::assemble(scan_lit_output(log.as_bytes()).unwrap(), Vec::new()).devices
}

fn device(selector: &str, name: &str, driver: &str, architecture: Option<&str>, sizes: &[u32]) -> Device {
    let (selector, name, driver) = (selector.into(), name.into(), driver.into());
    Device { selector, name, driver, architecture: architecture.map(Into::into), sub_group_sizes: sizes.into() }
}

#[test]
fn each_device_is_listed_once_with_all_that_is_known() {
    let expected = [
        device("cuda:gpu", "NVIDIA A10", "CUDA 12.6", None, &[]),
        device("hip:gpu", "AMD Radeon", "HIP 6.1", None, &[]),
        device("level_zero:gpu", "Intel(R) Graphics [0xe20b]", "1.6.3", None, &[]),
        device("opencl:cpu", "Some CPU @ 2GHz", "2026.1", Some("x86_64"), &[4, 8, 16]),
    ];
    assert_eq!(devices(&[ROWS, BLOCKS, ROWS, BLOCKS].concat()), expected);
    assert_eq!(devices(ROWS)[2].name, expected[3].name);
}

#[test]
fn features_complete_the_listing() {
    let notes = ["Per-device features:", "\tlevel_zero:gpu: arch-intel_gpu_bmg_g21 sg-32 sg-8", "\tcuda:gpu: sg-32"];
    let found = devices(&(notes.map(|note| format!("lit: lit.cfg.py:1: note: {note}\n")).concat() + ROWS));
    assert_eq!(found[0], device("cuda:gpu", "", "", None, &[32]));
    let name = "Intel(R) Graphics [0xe20b]";
    assert_eq!(found[2], device("level_zero:gpu", name, "1.6.3", Some("intel_gpu_bmg_g21"), &[8, 32]));
}
